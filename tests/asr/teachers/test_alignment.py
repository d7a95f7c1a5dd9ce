import itertools

import numpy as np
import pytest
from helpers import noise
from hypothesis import given
from hypothesis import strategies as st

import firstword
from firstword import FirstwordError
from firstword.asr.align import align_corpora
from firstword.asr.evaluation.results import evaluate
from firstword.asr.evaluation.tables import delay_caption
from firstword.asr.teachers.alignment import best_path, timed_words
from firstword.asr.teachers.retime import frames_needed, spikes
from firstword.data.corpus import read_corpus
from firstword.data.ctm import alignments_for
from firstword.demo import ALIGNMENTS, TEST


@given(label=st.lists(st.integers(1, 2), max_size=3), spare=st.integers(0, 2), seed=st.integers(0, 99))
def test_the_path_is_the_best_of_all_that_spell_the_label(label, spare, seed):
    frames = max(frames_needed(label) + spare, 1)
    log_probs = np.log(np.random.default_rng(seed).dirichlet([1, 1, 1], frames))
    paths = (path for path in itertools.product(range(3), repeat=frames) if spikes(np.array(path))[0].tolist() == label)
    best = max(paths, key=lambda path: log_probs[range(frames), path].sum())
    assert tuple(label[state // 2] if state % 2 else 0 for state in best_path(log_probs, label)) == best


def test_a_word_ends_at_the_next_or_at_a_pause():
    samples, best = noise(32000, level=1e-4), np.zeros(50, int)
    samples[3200:16000] += noise(12800)
    best[[6, 17]] = 1, 2
    first, second = timed_words(samples, np.eye(3)[best] * 9 - 9, [1, 2], ["<blk>", "▁a", "▁b"], 640)
    assert (first.text, first.end_s, second.end_s) == ("a", second.start_s, 1.0)
    assert timed_words(samples, np.zeros((2, 3)), [1, 1], ["<blk>", "▁a", "▁b"], 640) is None


def test_its_ctm_has_every_word_and_delays_that_rest_on_it_say_so(bundle, demo_run, tmp_path):
    utterances, ctm = read_corpus(TEST, "test"), tmp_path / "a.ctm"
    assert align_corpora([TEST], str(demo_run), ctm) == len(utterances)
    ours, true = ([word.word for words in alignments_for(utterances, f) for word in words] for f in (ctm, ALIGNMENTS))
    assert ours == true
    results = evaluate(firstword.load(bundle), utterances[:8], ctm, rescore=False)
    assert results.summary()["delay_against"] == "teacher alignments"
    assert "estimated by `firstword align`" in delay_caption(results)
    ctm.write_text("a 1 0 1 mine")
    with pytest.raises(FirstwordError, match="not written by `firstword align`"):
        align_corpora([TEST], str(demo_run), ctm)


def test_word_ends_are_near_a_forced_aligners(speech, tmp_path):
    chapter = min(speech.glob("LibriSpeech/dev-clean-2/*/*"))
    (some := tmp_path / "some").mkdir()
    for file in [*chapter.glob("*.txt"), *sorted(chapter.glob("*.flac"))[:6]]:
        (some / file.name).symlink_to(file)
    align_corpora([some], "facebook/wav2vec2-base-960h", tmp_path / "a.ctm")
    utterances = read_corpus(some, "test")
    ours, theirs = (alignments_for(utterances, f) for f in (tmp_path / "a.ctm", speech / "alignments/dev-clean-2.ctm"))
    errors = [a.end_s - b.end_s for pair in zip(ours, theirs, strict=True) for a, b in zip(*pair, strict=False)]
    assert len(errors) > 30
    assert np.median(np.abs(errors)) <= 0.04
