"""The real `parakeet`, held to English. These never download or build it: they run where a first use has, as in CI."""

import numpy as np
import pytest
import torch
from audio_kinds import ENCODED, encode, write_kinds
from helpers import finals, noise, play, text_of, words_of
from huggingface_hub import try_to_load_from_cache
from parakeets import masked
from skips import NO_BASE_WEIGHTS, NOT_BUILT

import firstword
from firstword.asr.convert.families import open_checkpoint
from firstword.asr.convert.merging import converted_network
from firstword.asr.evaluation.scoring import word_errors
from firstword.asr.export.bundle import write_bundle
from firstword.asr.export.graphs import chunking_of
from firstword.data.corpus import read_corpus
from firstword.data.ctm import read_ctm
from firstword.first_use import cached_folder, is_built
from firstword.loading import BUILT_IN
from firstword.runtime import bundle
from firstword.runtime.asr.text import Speller
from firstword.runtime.audio import load_audio
from firstword.runtime.building.adapters_file import read_adapters
from firstword.runtime.building.template import read_template

TEMPLATE = BUILT_IN / "parakeet"
pytestmark = pytest.mark.skipif(not is_built(TEMPLATE, cached_folder(TEMPLATE)), reason=NOT_BUILT)
LOSSY = ("8 bits.wav", "16 bits, 8 kHz.wav", "mu-law.wav")


@pytest.fixture(scope="module")
def en():
    return firstword.load("en", threads=torch.get_num_threads())


@pytest.fixture(scope="module")
def sentences(speech):
    """(text, samples, the sample at which the last word ends)."""
    ends = read_ctm(speech / "alignments/dev-clean-2.ctm")
    aligned = [each for each in read_corpus(speech / "LibriSpeech/dev-clean-2", "dev") if each.id in ends][::40]
    return [(each.text.lower(), each.load().samples, round(ends[each.id][-1].end_s * 16000)) for each in aligned]


def texts_of(model, clips):
    streams = [model.stream(second_pass=False, plain=True) for _ in clips]
    return [text_of(a + b) for a, b in zip(model.accept_many(streams, clips), model.finish_many(streams), strict=True)]


def test_audio_that_stops_with_its_last_word_gives_it_at_every_remainder_of_the_chunk(en, sentences):
    """The last word is compared with what the same audio gives when its own ending follows."""
    cases = [
        (samples[max(end - 32000 - 320 * n, 0) :], len(samples) - end)
        for _, samples, end in sentences[:5]
        for n in range(8)
    ]
    whole = texts_of(en, [np.pad(clip, (0, 8000)) for clip, _ in cases])
    cut = texts_of(en, [clip[: len(clip) - after] for clip, after in cases])
    assert all(whole)
    assert sum(a.split()[-1:] != b.split()[-1:] for a, b in zip(whole, cut, strict=True)) <= 2
    assert cut == texts_of(en, [np.pad(clip[: len(clip) - after], (0, 32000)) for clip, after in cases])


@pytest.mark.parametrize("in_float32", [False, pytest.param(True, marks=pytest.mark.long)])
def test_real_chunks_give_the_masked_pass(en, sentences, tmp_path, in_float32):
    """Over four times the left context. The bundle has no float32 graph, so one is exported here."""
    base = read_template(TEMPLATE).base
    if not try_to_load_from_cache(base.repo, base.file, revision=base.revision):
        pytest.skip(NO_BASE_WEIGHTS)
    adapters = read_adapters(en.folder / bundle.ADAPTERS)
    network = converted_network(open_checkpoint(base.repo).network, chunking_of(en.manifest), adapters)

    def text(frames):
        kept = network.chunking.readings(torch.as_tensor(frames)[None])[0][0]
        return Speller(en.manifest.tokens).text(network.transducer.greedy(kept).tokens.tolist())

    audio = np.concatenate([samples for _, samples, _ in sentences])[: 140 * 2560]
    expected = masked(network, audio).numpy()
    assert len(text(expected).split()) > 35
    assert word_errors([text(expected)], [text(en.engine.run_clips(audio[None])[0][0])]).rate < 0.1
    if in_float32:
        write_bundle(tmp_path, network, en.manifest, float32=True)
        exact = firstword.load(tmp_path, precision="float32").engine.run_clips(audio[None])[0][0]
        np.testing.assert_allclose(exact, expected, atol=5e-3 * np.abs(expected).max())
        assert text(exact) == text(expected)


def test_en_writes_capitals_and_punctuation_unless_plain_and_no_other_language(en, sentences):
    text, samples, _ = min(sentences, key=lambda each: abs(len(each[1]) - 64000))
    written, plain = (text_of(en.transcribe(samples, plain=plain)) for plain in (False, True))
    assert written[0].isupper() and written[-1] in ".?!" and plain.islower() and plain[-1].isalpha()
    assert word_errors([text], [written]).rate == word_errors([text], [plain]).rate < 0.15
    with pytest.raises(firstword.FirstwordError, match="held to the language en"):
        en.stream(language="de")
    assert text_of(en.transcribe(samples, language="en-GB")) == written


def test_a_quiet_clip_depends_on_neither_loud_neighbours_nor_audio_past_the_lookahead(en, sentences):
    quiet, loud = np.resize(sentences[0][1], 20 * 2560) / 100, noise(20 * 2560, level=0.3)
    alone = en.engine.run_clips(quiet[None])[0][0]
    together = en.engine.run_clips(np.stack([loud, quiet, np.concatenate([quiet[: 11 * 2560], loud[11 * 2560 :]])]))[0]
    np.testing.assert_allclose(together[1], alone, atol=1e-4)
    unchanged = 9 * 6  # frames: 11 chunks of audio fill 9 windows, each a chunk and its look-ahead
    assert np.array_equal(together[2, :unchanged], together[1, :unchanged])
    assert not np.array_equal(together[2, unchanged : unchanged + 2], together[1, unchanged : unchanged + 2])


@pytest.mark.parametrize("minutes", [1, pytest.param(10, marks=pytest.mark.long)])
def test_zeros_dc_and_faint_noise_give_nothing_and_speech_is_then_heard(en, sentences, minutes):
    streams, minute = [en.stream() for _ in range(3)], 60 * 16000
    for seed in range(minutes):
        quiet = [np.zeros(minute, np.float32), np.full(minute, 0.05, np.float32), noise(minute, seed, 0.001)]
        assert en.accept_many(streams, quiet) == [[], [], []]
    speech = sentences[0][1]
    during = en.accept_many(streams, [speech + background[: len(speech)] for background in quiet])
    heard = [text_of(a + b) for a, b in zip(during, en.finish_many(streams), strict=True)]
    assert word_errors([text_of(play(en, speech))] * 3, heard).rate < 0.15


def test_a_stream_that_starts_with_its_first_sound_has_the_first_word(en, sentences):
    """The final text is the offline model's, which can itself lose a word whose soft start is cut away."""
    for text, samples, _ in sentences[:4]:
        clip = samples[np.argmax(np.abs(samples) > 0.05 * np.abs(samples).max()) :][:32000]
        final = finals(play(en, clip, plain=True))[0]
        assert final.live_words[0].text == text.split()[0]
        assert final.words[0].text == en.transcribe(clip, plain=True)[0].words[0].text


@pytest.mark.parametrize("how", ["file", "final", "live"])
def test_quiet_speech_after_a_bang_is_heard(en, sentences, how):
    text, samples, _ = min(sentences, key=lambda each: abs(len(each[1]) - 64000))
    audio = np.append(noise(3200, level=0.3), 0.01 * samples / np.abs(samples).max())
    heard = en.transcribe(audio) if how == "file" else play(en, audio, second_pass=how == "final")
    assert word_errors([text], [text_of(heard)]).rate < 0.15


def test_speech_between_digital_silences_is_heard(en, sentences):
    text, samples, _ = min(sentences, key=lambda each: abs(len(each[1]) - 64000))
    audio = np.pad(samples, (24000, 32000))
    assert word_errors([text] * 2, [text_of(play(en, audio)), text_of(en.transcribe(audio))]).rate < 0.15


def test_a_short_endpoint_cuts_no_word_in_two(en, sentences):
    for _, samples, _ in sentences[:3]:
        short, usual = (text_of(play(en, samples, second_pass=False, plain=True, endpoint_s=each)) for each in (0.1, 9))
        assert short == usual


def test_a_talker_20_db_down_does_not_hold_an_utterance_open(en, sentences):
    text, samples, end = min(sentences, key=lambda each: abs(len(each[1]) - 64000))
    other = max((each for _, each, _ in sentences), key=len)[: len(samples) + 64000]
    audio = np.pad(samples, (0, 64000))
    audio[16000:] += 0.1 * other[: len(audio) - 16000] * samples.std() / other.std()
    first = finals(play(en, audio))[0]
    assert first.time < end / 16000 + 1.7 and word_errors([text], [first.text]).rate < 0.25


def test_the_final_text_of_telephone_audio_is_the_offline_models(en, sentences, tmp_path):
    encode(tmp_path / "a.wav", sentences[1][1], *ENCODED["mu-law.wav"])
    heard = text_of(play(en, load_audio(tmp_path / "a.wav")))
    assert word_errors([text_of(en.transcribe(tmp_path / "a.wav"))], [heard]).rate < 0.06


def test_each_kind_of_file_gives_the_clean_ones_words(en, sentences, tmp_path):
    heard = [(words_of(play(en, samples, second_pass=False, plain=True)), samples) for _, samples, _ in sentences[:8]]
    words, samples = max(heard, key=lambda pair: min(word.confidence for word in pair[0]))
    text = " ".join(word.text for word in words)
    files = [file for file in write_kinds(tmp_path, 0.7 * samples / np.abs(samples).max()) if file.name not in LOSSY]
    assert dict(zip(files, texts_of(en, list(map(load_audio, files))), strict=True)) == dict.fromkeys(files, text)


@pytest.mark.long
def test_files_of_8_bits_or_8_khz_cost_few_errors(en, sentences, tmp_path):
    """They lose part of the sound, so single words change, for better and for worse."""
    texts, clips = [text for text, _, _ in sentences], [0.7 * each / np.abs(each).max() for _, each, _ in sentences]
    clean = word_errors(texts, texts_of(en, clips)).rate
    for name in LOSSY:
        saved = []
        for clip in clips:
            encode(tmp_path / name, clip, *ENCODED[name])
            saved.append(load_audio(tmp_path / name))
        assert word_errors(texts, texts_of(en, saved)).rate < clean + 0.04, name
