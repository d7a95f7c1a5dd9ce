import numpy as np
import pytest
import torch
import transformers
from helpers import noise
from hypothesis import given, settings
from hypothesis import strategies as st
from parakeets import adapted, masked, save_parakeet, streaming

from firstword.asr.convert.adapters import adapt
from firstword.asr.convert.families import open_checkpoint
from firstword.asr.models.attention import Chunking
from firstword.asr.models.parakeet import StreamingParakeet
from firstword.asr.models.running_norm import RunningNorm
from firstword.asr.teachers.retime import spikes
from firstword.export.parity import probe_audio

CHUNKINGS = [Chunking(2, 8, 2), Chunking(1, 4, 0), Chunking(1, 3, 3), Chunking(6, 6, 1)]
REVISING = Chunking(2, 8, 4, revises=True)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"mels": 128, "attention_bias": False, "convolution_bias": False, "scale_input": False},
        {"subsampling_factor": 4, "conv_kernel_size": 15},
    ],
)
@torch.no_grad()
def test_with_full_context_our_conformer_gives_transformers_output(tmp_path, changes):
    theirs, ours = save_parakeet(tmp_path, **changes), open_checkpoint(str(tmp_path))
    for samples in 32000, 20001, 17919:
        audio = probe_audio(1, samples)[0]
        inputs = transformers.AutoFeatureExtractor.from_pretrained(tmp_path)(
            audio, sampling_rate=16000, return_tensors="pt"
        )
        frames = int(theirs._get_subsampling_output_length(inputs.attention_mask.sum()))
        expected = theirs(**inputs).logits[0, :frames].log_softmax(-1).roll(1, -1)  # our blank comes first
        assert expected.std(0).min() > 0.05
        torch.testing.assert_close(ours.log_probs(audio), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("head", ["TDT", "RNNT"])
@torch.no_grad()
def test_with_full_context_our_transducer_writes_transformers_tokens_at_its_frames(tmp_path, head):
    theirs, ours = save_parakeet(tmp_path, head=head), open_checkpoint(str(tmp_path))
    written = []
    for samples in 64000, 40001, 57919:
        audio = probe_audio(1, samples)[0]
        extractor = transformers.AutoFeatureExtractor.from_pretrained(tmp_path)
        result = theirs.generate(**extractor(audio, sampling_rate=16000, return_tensors="pt"), max_new_tokens=999)
        steps = zip(result.sequences[0, 1:].tolist(), result.durations[0].cumsum(0).tolist(), strict=False)
        expected = [(token + 1, frame) for token, frame in steps if token != theirs.config.blank_token_id]
        path = ours.path(audio)
        assert list(zip(path.tokens.tolist(), path.frames.tolist(), strict=True)) == expected
        assert spikes(ours.log_probs(audio).argmax(1).numpy())[0].tolist() == path.tokens.tolist()
        written += path.tokens.tolist()
    assert len(written) > 10 and len(set(written)) > 2


def test_each_reading_of_a_revising_output_is_the_audio_with_a_chunk_less_of_lookahead():
    times = torch.arange(8 + 4.0)[None, :, None]
    readings = REVISING.readings(REVISING.output(REVISING.spread(times)))
    assert [each.flatten().tolist() for each in readings] == [list(range(at, at + 8)) for at in (0, 2, 4)]


@torch.no_grad()
def test_a_student_whose_window_holds_the_whole_clip_starts_as_its_teacher(parakeet):
    offline = open_checkpoint(str(parakeet)).network
    student, frames = StreamingParakeet.of(offline, Chunking(12, 12)), torch.randn(2, 12, 32)
    adapt(student, 4)
    torch.testing.assert_close(student.encoder(frames, student.chunking)[0], offline.encoder(frames)[0])


@pytest.mark.parametrize("chunking", [*CHUNKINGS, REVISING])
@torch.no_grad()
def test_chunks_with_their_state_give_the_masked_pass(parakeet, chunking):
    encoder, (chunk, left, ahead, _) = streaming(parakeet, chunking).encoder, chunking
    frames = torch.randn(2, 36 + ahead, 32)
    state, outputs = encoder.initial_state(2, left), []
    for start in range(0, 36, chunk):
        output, added = encoder(frames[:, start : start + chunk + ahead], chunking, state=state)
        state = state.after(added)
        outputs.append(output)
    torch.testing.assert_close(torch.cat(outputs, 1), encoder(frames, chunking)[0], atol=1e-4, rtol=0)


@pytest.mark.parametrize("chunking", CHUNKINGS)
def test_audio_past_the_lookahead_changes_nothing_and_audio_within_it_does(parakeet, chunking):
    network, audio = streaming(parakeet, chunking), noise(24 * 1280)
    edge = (12 + chunking.lookahead_frames) * 1280
    before = masked(network, audio)
    later, within = (np.concatenate([audio[:cut], noise(len(audio) - cut, 1, 0.5)]) for cut in (edge, edge - 200))
    assert torch.equal(masked(network, later)[:12], before[:12])
    assert not torch.allclose(masked(network, within)[:12], before[:12], atol=1e-4)


@pytest.mark.parametrize("rank", [4, None])
def test_merging_keeps_the_output_and_leaves_the_checkpoint_on_disk_alone(parakeet, rank):
    stored, network = (parakeet / "model.safetensors").read_bytes(), adapted(parakeet, CHUNKINGS[0], rank)
    before = masked(network, noise(16000))
    network = streaming(parakeet, CHUNKINGS[0], rank)
    torch.testing.assert_close(masked(network, noise(16000)), before, atol=1e-4, rtol=0)
    assert set(network.state_dict()) <= set(StreamingParakeet(network.config, network.chunking).state_dict())
    assert (parakeet / "model.safetensors").read_bytes() == stored


def test_only_the_changes_are_trained_and_saved(parakeet):
    low_rank, full = (adapted(parakeet, CHUNKINGS[0], rank) for rank in (2, None))
    plain = StreamingParakeet(full.config, full.chunking)
    count = [sum(p.numel() for p in network.parameters()) for network in (low_rank, full, plain)]
    assert 5 * count[0] < count[1] == count[2]
    low_rank(low_rank.features(torch.tensor(noise(16000))[None])).frames[..., 0].sum().backward()
    assert all(parameter.grad.any() for parameter in low_rank.parameters())
    assert sum(tensor.numel() for tensor in low_rank.state_dict().values()) == count[0] + 256 * 80 + 4 * 80


@settings(max_examples=20)
@given(cuts=st.lists(st.integers(1, 299), max_size=5, unique=True), decibels=st.floats(-40, 10))
def test_the_running_norm_depends_on_neither_block_size_nor_gain(cuts, decibels):
    norm, generator = RunningNorm(8), torch.Generator().manual_seed(0)
    energies = (2 * torch.randn(2, 300, 8, generator=generator) - 4).exp()
    state, parts = None, []
    for block in (energies * 10 ** (decibels / 10)).tensor_split(sorted(cuts), 1):
        features, states = norm(block, state)
        state = states[:, -1]
        parts.append(features)
    torch.testing.assert_close(torch.cat(parts, 1), norm(energies)[0], atol=1e-3, rtol=0)


def test_digital_silence_before_a_sound_does_not_change_its_features():
    norm, energies = RunningNorm(8), torch.rand(1, 50, 8)
    after_silence = norm(torch.cat([torch.zeros(1, 3000, 8), energies], 1))[0]
    assert after_silence.isfinite().all()
    torch.testing.assert_close(after_silence[:, 3000:], norm(energies)[0], atol=1e-4, rtol=0)


def test_within_a_second_of_a_bang_quiet_speech_is_no_fainter_than_if_there_had_been_none():
    """The bands' means then lie low for a while, which makes it a little louder. That does not deafen the model."""
    norm, speech = RunningNorm(8), torch.rand(1, 200, 8, generator=torch.Generator().manual_seed(0)) * 1e-3
    after_bang = norm(torch.cat([torch.full((1, 50, 8), 10.0), speech], 1))[0][:, 50:]
    deviations = (after_bang - norm(speech)[0]).mean(2)[0]
    assert deviations[0] < -5 and deviations[60:].min() > -0.5 and deviations[150:].max() < 1
