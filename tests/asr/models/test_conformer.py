import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import masked_pass, noise, random_network
from hypothesis import given, settings
from hypothesis import strategies as st

from firstword.asr.models.attention import Chunking
from firstword.asr.models.conformer import Dropout
from firstword.asr.models.frontend import FRAME_SAMPLES, RIGHT_SAMPLES
from firstword.asr.models.network import Network
from firstword.asr.recipe_files import load_recipe
from firstword.runtime.networks import NetworkConfig

NETWORK = random_network()


@settings(max_examples=25)
@given(
    chunk=st.integers(1, 4), left_chunks=st.integers(1, 4), steps=st.lists(st.integers(1, 3), min_size=1, max_size=8)
)
@torch.no_grad()
def test_chunks_with_state_equal_the_masked_pass(chunk, left_chunks, steps):
    chunking, encoder = Chunking(chunk, chunk * left_chunks), NETWORK.encoder
    frames = torch.randn(2, chunk * sum(steps), 32, generator=torch.Generator().manual_seed(0))
    state, pieces = encoder.initial_state(2, chunking.left_frames), []
    shapes = [tensor.shape for tensor in state.blocks[0]]
    for piece in frames.split([chunk * count for count in steps], 1):
        encoded, added = encoder(piece, chunking, state=state)
        state = state.after(added)
        pieces.append(encoded)
    torch.testing.assert_close(torch.cat(pieces, 1), encoder(frames, chunking)[0], atol=1e-4, rtol=1e-4)
    assert [tensor.shape for tensor in state.blocks[0]] == shapes


@pytest.mark.parametrize("chunk", [1, 4])
def test_audio_past_the_declared_lookahead_changes_nothing_and_audio_inside_it_does(chunk):
    samples, chunking, frames = noise(16000), Chunking(chunk, 8), 12
    edge = frames * FRAME_SAMPLES + RIGHT_SAMPLES

    def change(start):
        changed = np.concatenate([samples[:start], noise(16000 - start, seed=1, level=0.5)])
        return np.abs(masked_pass(NETWORK, changed, chunking) - masked_pass(NETWORK, samples, chunking))[:frames].max()

    assert change(edge) == 0
    assert change(edge - 160) > 1e-3


@pytest.mark.parametrize(("convolution", "chunking"), [("centred", None), ("causal", Chunking(4, 8))])
@torch.no_grad()
def test_padding_changes_no_real_frame(convolution, chunking):
    encoder, frames = random_network(convolution=convolution).encoder, torch.randn(2, 20, 32)
    padded = encoder(frames, chunking, torch.tensor([20, 9]))[0]
    torch.testing.assert_close(padded[1:, :9], encoder(frames[1:, :9], chunking)[0], atol=1e-5, rtol=1e-5)


def test_u2pp_has_the_papers_size():
    recipe = load_recipe("u2pp")
    network = Network(NetworkConfig(classes=4233, encoder=recipe.encoder, decoder=recipe.decoder))
    parameters = sum(p.numel() for name, p in network.named_parameters() if not name.startswith("decoder."))
    assert round(parameters / 1e6, 1) == 34.5
    assert recipe.streaming.chunking == Chunking(1, 64)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.2)(torch.ones(301, 333))
    assert (dropped == 0).float().mean() == pytest.approx(0.2, abs=0.005)
    assert dropped.mean() == pytest.approx(1, abs=0.01)


def test_a_long_depthwise_kernel_in_bfloat16_does_not_hang_at_any_width():
    code = """
import itertools, torch
from firstword.depthwise import Depthwise
torch.set_num_threads(2)
for width, batch, frames in itertools.product([16, 32, 96, 144, 160], [1, 2, 3, 7], [8, 56, 104]):
    with torch.autocast("cpu"):
        assert Depthwise(width, 15)(torch.zeros(batch, frames + 14, width)).shape == (batch, frames, width)"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
