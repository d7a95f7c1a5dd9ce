"""Words here are tones, so that where a word is, and which, can be read off the audio."""

import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from helpers import noise

from firstword.data.acoustics import coloured_noises
from firstword.data.negatives import read_negatives
from firstword.data.utterance import Utterance
from firstword.kws.data.mixing import ClipAugment, Mixer, MixSettings
from firstword.kws.data.recordings import Recording
from firstword.kws.data.speech import Speech
from firstword.kws.data.stream import StreamPlan

HERTZ = {"low": 500, "high": 2000, "other": 4000}
KEYWORDS = ["low", "high"]
CLEAN = ClipAugment(room_share=0, microphone_db=0, noise_share=0, context_share=0, speed=0.2)


@pytest.fixture
def recordings(tmp_path):
    def tone(word, index):
        samples = np.pad(np.sin(np.arange(8000) * 2 * np.pi * HERTZ[word] / 16000) * 2**0.5, 3000)
        return Recording(Utterance(f"{word}{index}", tmp_path, word), samples.astype(np.float16), 3000, 11000)

    return [tone(word, index) for word, count in {"low": 4, "high": 4, "other": 30}.items() for index in range(count)]


@pytest.fixture
def negatives(tmp_path):
    for name in "abc":
        soundfile.write(tmp_path / f"{name}.flac", noise(48000) * (np.arange(48000) % 6000 > 600), 16000)
    return read_negatives([tmp_path], "train")


def pitch(samples):
    return np.abs(np.fft.rfft(samples)).argmax() * 16000 / len(samples)


def test_a_keywords_label_and_place_follow_it_through_a_change_of_speed(recordings, negatives):
    mixer = Mixer(recordings, KEYWORDS, Speech(negatives, {}, "a"), [], 22400, MixSettings(), CLEAN)
    clips = [mixer.draw(np.random.default_rng(seed), [100]) for seed in range(300)]
    assert {clip.label for clip in clips} == {0, 1, 2, 3}
    assert all(clip.samples.shape == (22400,) and np.abs(clip.samples).max() <= 1 for clip in clips)
    speeds = []
    for samples, label, start, end in (clip for clip in clips if clip.label > 1):
        loud = np.flatnonzero(np.convolve(samples**2, np.ones(64), "same") > 8 * np.mean(samples[start:end] ** 2))
        assert (loud[0], loud[-1]) == pytest.approx((start, end), abs=200)
        speeds.append(pitch(samples[start:end]) / HERTZ[KEYWORDS[label - 2]])
        assert speeds[-1] == pytest.approx(8000 / (end - start), rel=0.03)
    assert min(speeds) < 0.9 < 1.1 < max(speeds)


@pytest.mark.parametrize(("names", "joined"), [(["low", "high"], True), (["lights on", "lights off"], False)])
def test_two_keywords_are_not_spliced_where_that_would_make_one(recordings, negatives, names, joined):
    renamed = [
        replace(each, clip=replace(each.clip, text=names[KEYWORDS.index(each.clip.text)])) for each in recordings[:8]
    ]
    only = MixSettings(**dict.fromkeys(MixSettings.model_fields, 1e-9) | {"spliced": 1})
    mixer = Mixer(renamed, names, Speech(negatives, {}, "a"), [], 22400, only, CLEAN.model_copy(update={"speed": 0}))
    spectra = (np.abs(np.fft.rfft(mixer.draw(np.random.default_rng(seed)).samples)) for seed in range(40))
    assert any(spectrum[[700, 2800]].min() > 50 * spectrum.mean() for spectrum in spectra) == joined


def test_the_stream_is_seeded_balanced_spaced_and_true_to_its_labels(recordings, negatives):
    def scenes(seed):
        return list(
            StreamPlan(recordings, KEYWORDS, negatives, coloured_noises(np.random.default_rng(0)), (10, 10), seed)
        )

    audio = np.concatenate([scene.samples for scene in scenes(0)])
    assert np.array_equal(audio, np.concatenate([scene.samples for scene in scenes(0)]))
    assert not np.array_equal(audio[:1000], scenes(1)[0].samples[:1000])

    said = [each for scene in scenes(0) for each in scene.said]
    words = [each for each in said if each.is_word]
    assert Counter(each.clip.text for each in said) == {"low": 20, "high": 20, "other": 80, None: 3}
    assert min(b.start_s - a.start_s for a, b in itertools.pairwise(words)) >= 1.5
    ratios = []
    for word in words:
        start, end = round(word.start_s * 16000), round(word.end_s * 16000)
        assert pitch(audio[start:end]) == pytest.approx(HERTZ[word.clip.text], abs=5)
        ratios.append(np.var(audio[start:end]) / np.var(audio[start - 8000 : start]) - 1)
    assert 10 * np.log10(np.median(ratios)) == pytest.approx(10, abs=0.5)
    assert sum(scene.distinct_s for scene in scenes(0)) == pytest.approx(9 + 38 * 1.7, rel=0.05)


def test_any_stretch_of_the_stream_can_be_heard_again(recordings, negatives):
    plan = StreamPlan(recordings, KEYWORDS, negatives, coloured_noises(np.random.default_rng(0)), (10, 30))
    audio = np.concatenate([scene.samples for scene in plan])
    for start_s in range(-2, len(audio) // 16000 + 3, 7):
        again = plan.between(start_s, start_s + 9)
        np.testing.assert_allclose(again, audio[max(start_s, 0) * 16000 : (start_s + 9) * 16000], atol=1e-6)


def test_a_negative_that_cannot_be_decoded_is_left_out_of_the_stream(recordings, negatives, tmp_path, capsys):
    (tmp_path / "b.flac").unlink()
    plan = StreamPlan(recordings, KEYWORDS, negatives, [np.ones(9, np.float16)], (10, 10))
    assert sorted(each.clip.id for scene in plan for each in scene.said if not each.is_word) == ["a", "c"]
    assert "left out 1 of 3" in capsys.readouterr().err
