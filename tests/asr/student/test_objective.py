from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from helpers import MINIATURE, noise, random_network

from firstword.asr.recipe_files import load_recipe
from firstword.asr.student.augmentation import Pacing, StudentAugment, edit_features, vary_samples
from firstword.asr.student.batches import TOO_SHORT, UNKNOWN_TOKENS, Labeller, collate
from firstword.asr.student.objective import Objective
from firstword.asr.student.sampling import Example
from firstword.asr.student.task import RecognitionTask
from firstword.asr.teachers.cache import TeacherOutputs
from firstword.asr.tokens import CharacterTokenizer
from firstword.data.index import Entry
from firstword.data.utterance import Clip, Utterance

TOKENIZER = CharacterTokenizer.learn(["ab"])
RECIPE = load_recipe("small", [*MINIATURE, "distill.weight=2", "loss.letter_weight=3"])


class SpikeAtFrameThree:
    tokenizer, frame_samples = TOKENIZER, 640

    def log_probs(self, samples):
        logits = torch.tensor([[5.0, 0, 0, 0]]).repeat(-(-len(samples) // 640), 1)
        logits[3, 2] = 9
        return logits.log_softmax(1)


LABELLER = Labeller(TOKENIZER, TeacherOutputs(SpikeAtFrameThree()))


def example(samples, text, lead=0, tail=0):
    padded = np.pad(samples, (lead * 640, tail * 640))
    return Example(Utterance("a", Path("a"), text), Clip(samples, ""), padded, lead)


def test_a_clip_too_short_for_its_label_is_skipped_and_counted(tmp_path):
    seconds = {}
    for frames in 3, 4:
        soundfile.write(tmp_path / f"{frames}.wav", noise(frames * 640), 16000)
        seconds[Utterance(str(frames), tmp_path / f"{frames}.wav", "aab")] = frames * 0.04
    entries = [Entry(*pair) for pair in seconds.items()]
    task = RecognitionTask(load_recipe("small", [*MINIATURE, "augment.speeds=[1]"]), entries, seconds, TOKENIZER)
    _, _, (batch,) = next(task.batches(0, 0))
    assert batch.label_lengths.tolist() == [3]
    assert task.left_out.counts == {TOO_SHORT: 1}


@pytest.mark.parametrize(("samples", "text"), [(noise(4 * 640), "aab"), (noise(3000), ""), (np.zeros(3000, "f"), "ab")])
def test_a_tight_fit_an_empty_label_and_silence_have_finite_gradients(samples, text):
    objective = Objective(random_network(classes=4), RECIPE, TOKENIZER.tokens, streaming=True)
    losses = objective(collate([LABELLER.row(example(samples, text))]))
    losses["loss"].backward()
    assert 0 < losses["loss"] < 100
    assert all(parameter.grad.isfinite().all() for parameter in objective.parameters())
    weights = {"ctc": 0.3, "attention": 0.7, "distill": 2, "letters": 3}
    torch.testing.assert_close(losses["loss"], sum(weight * losses[name] for name, weight in weights.items()))


@pytest.mark.parametrize("streaming", [True, False])
def test_a_quiet_clips_loss_does_not_depend_on_loud_neighbours(streaming):
    network = random_network(classes=4, dropout=0, convolution="causal" if streaming else "centred")
    objective = Objective(network, RECIPE, TOKENIZER.tokens, streaming).train()
    clips = [example(noise(5001, level=1e-3), "ab"), example(noise(30000, level=0.9), "abba" * 3)]
    items = [LABELLER.row(clip) for clip in clips]

    def total(items):
        batch = collate(items)
        return torch.stack(list(objective(batch).values())) * batch.frames.sum()

    torch.testing.assert_close(total(items), total(items[:1]) + total(items[1:]), rtol=1e-4, atol=0)


def test_added_silence_moves_the_teachers_targets_with_the_audio():
    item = LABELLER.row(example(noise(6 * 640), None, lead=2, tail=1))
    assert item.targets.best().tolist() == [0, 0, 0, 0, 0, 2, 0, 0, 0]
    assert item.label == [2]


def test_joined_clips_keep_their_targets_in_place():
    rows = [LABELLER.row(example(noise(5 * 640 - 9, seed), None)) for seed in range(3)]
    joined, odd = LABELLER.in_pairs(rows, gap_frames=1)
    assert joined.targets.best().tolist() == [0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 2, 0]
    np.testing.assert_array_equal(joined.samples[7 * 640 :], rows[1].samples)
    assert joined.edit.source.tolist() == list(range(48))
    assert odd is rows[2]


@pytest.mark.parametrize(("texts", "tokens"), [(["a", "b a"], "a▁b▁a"), (["你好", "你"], "你好你"), (["a", ""], "a")])
def test_joined_labels_get_a_space_only_where_words_would_run_together(texts, tokens):
    tokenizer = CharacterTokenizer.learn(["a b 你好"])
    labeller = Labeller(tokenizer, None)
    (joined,) = labeller.in_pairs([labeller.row(example(noise(4000), text)) for text in texts], gap_frames=0)
    assert "".join(tokenizer.tokens[token] for token in joined.label) == tokens


def test_a_transcript_outside_the_vocabulary_is_not_trained_on():
    assert LABELLER.row(example(noise(4000), "ab 42")) == UNKNOWN_TOKENS


def test_dynamic_chunks_are_half_full_context_and_half_1_to_25_frames():
    torch.manual_seed(0)
    objective = Objective(random_network(), load_recipe("small", ["streaming.dynamic_chunks=true"]), [], streaming=True)
    drawn = [objective._next_chunking() for _ in range(2000)]
    assert drawn.count(None) == pytest.approx(1000, abs=100)
    assert {chunking.chunk_frames for chunking in drawn if chunking} == set(range(1, 26))
    assert objective.eval()._next_chunking() == (1, 64, 0, False)


def test_substitution_copies_only_from_the_past_and_masks_keep_their_limits():
    edits = [edit_features(300, StudentAugment(), np.random.default_rng(seed)) for seed in range(100)]
    assert all((edit.source <= np.arange(300)).all() and edit.source.min() >= 0 for edit in edits)
    assert 45 < max((edit.source != np.arange(300)).sum() for edit in edits) <= 90
    assert 50 < max((~edit.kept_frames).sum() for edit in edits) <= 100
    assert 10 < max((~edit.kept_bins).sum() for edit in edits) <= 20


def test_trimtail_cuts_the_students_audio_and_its_targets_but_not_the_label():
    augment, clip = StudentAugment(trim_tail_ms=200, gain_db=0, hiss_share=0), example(noise(20 * 640), "ab")
    varied = [vary_samples(clip.samples, Pacing(1, 0, 5, None), augment, np.random.default_rng(n)) for n in range(50)]
    assert 15 * 640 <= min(map(len, varied)) < 16 * 640 < 19 * 640 < max(map(len, varied)) < 20 * 640
    row = LABELLER.row(clip._replace(samples=min(varied, key=len)))
    assert (row.frames, len(row.targets.ids), row.label) == (16, 16, [2, 3])


def test_peak_first_joins_a_students_loss_at_the_ctc_terms_weight():
    recipe, batch = (
        load_recipe("small", ["loss.peak_first_weight=5"]),
        collate([LABELLER.row(example(noise(9000), "ab"))]),
    )
    losses = Objective(random_network(classes=4), recipe, TOKENIZER.tokens, streaming=True)(batch)
    weights = {"ctc": 0.3, "attention": 0.7, "distill": 0.2, "peak_first": 1.5}
    assert losses["peak_first"] > 0
    torch.testing.assert_close(losses["loss"], sum(weight * losses[name] for name, weight in weights.items()))


def test_some_clips_are_very_quiet_and_some_have_a_telephones_band():
    varied = [
        vary_samples(noise(3200), Pacing(1, 0, 0, None), StudentAugment(), np.random.default_rng(n)) for n in range(400)
    ]
    spectra = np.abs(np.fft.rfft(varied)) ** 2
    assert np.mean(spectra[:, 1000:].sum(1) < 0.05 * spectra.sum(1)) == pytest.approx(0.1, abs=0.04)
    assert np.mean(np.std(varied, 1) < 0.01) == pytest.approx(0.075, abs=0.035)
