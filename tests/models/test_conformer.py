import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import masked_pass, noise, random_network
from hypothesis import given, settings
from hypothesis import strategies as st

from firstword.models.attention import Chunking, lay_out
from firstword.models.config import EncoderConfig, NetworkConfig
from firstword.models.conformer import Block, Dropout
from firstword.models.frontend import FRAME_SAMPLES, RIGHT_SAMPLES
from firstword.models.network import Network
from firstword.training.recipe_files import load_recipe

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
    with torch.device("meta"):
        network = Network(NetworkConfig(classes=4233, encoder=recipe.encoder, decoder=recipe.decoder))
    parameters = sum(p.numel() for name, p in network.named_parameters() if not name.startswith("decoder."))
    assert round(parameters / 1e6, 1) == 34.5
    assert recipe.streaming.chunking == Chunking(1, 64)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.2)(torch.ones(301, 333))
    assert (dropped == 0).float().mean() == pytest.approx(0.2, abs=0.005)
    assert dropped.mean() == pytest.approx(1, abs=0.01)


@torch.no_grad()
def test_a_block_with_parakeets_weights_gives_parakeets_output():
    from transformers import ParakeetEncoder, ParakeetEncoderConfig

    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 48, "num_hidden_layers": 1}
    encoder = ParakeetEncoder(ParakeetEncoderConfig(**sizes, conv_kernel_size=9)).eval()
    for parameter in encoder.parameters():
        parameter.normal_(0, 0.3)
    theirs, config = encoder.layers[0], {"width": 32, "heads": 2, "feed_forward": 48, "kernel": 9}
    ours = Block(EncoderConfig(**config, convolution="centred", convolution_norm="frozen_batch")).eval()
    attention, convolution = theirs.self_attn, theirs.conv
    for target, source in [
        *((ours.before.norm, theirs.norm_feed_forward1), (ours.after.norm, theirs.norm_feed_forward2)),
        *((ours.before.expand, theirs.feed_forward1.linear1), (ours.before.output, theirs.feed_forward1.linear2)),
        *((ours.after.expand, theirs.feed_forward2.linear1), (ours.after.output, theirs.feed_forward2.linear2)),
        *((ours.attention_norm, theirs.norm_self_att), (ours.convolution_norm, theirs.norm_conv)),
        *((ours.attention.output, attention.o_proj), (ours.attention.positions.project, attention.relative_k_proj)),
        *((ours.convolution.expand, convolution.pointwise_conv1), (ours.norm, theirs.norm_out)),
        (ours.convolution.depthwise, convolution.depthwise_conv),
        *((ours.convolution.output, convolution.pointwise_conv2), (ours.convolution.norm, convolution.norm)),
    ]:
        target.load_state_dict({name: value.squeeze() for name, value in source.named_parameters()})
    for name, parameter in ours.attention.query_key_value.named_parameters():
        parameter.copy_(torch.cat([getattr(getattr(attention, f"{x}_proj"), name) for x in "qkv"]))
    ours.attention.content_bias.copy_(attention.bias_u[:, None])
    ours.attention.positions.bias.copy_(attention.bias_v[:, None])

    frames = torch.randn(2, 15, 32)
    expected = theirs(frames, position_embeddings=encoder.encode_positions(frames))
    torch.testing.assert_close(
        ours(frames, lay_out(frames, None, None, None), None, None)[0], expected, atol=1e-4, rtol=0
    )


def test_a_long_depthwise_kernel_in_bfloat16_does_not_hang_at_any_width():
    code = """
import itertools, torch
from firstword.models.conformer import Depthwise
torch.set_num_threads(2)
for width, batch, frames in itertools.product([16, 32, 96, 144, 160], [1, 2, 3, 7], [8, 56, 104]):
    with torch.autocast("cpu"):
        assert Depthwise(width, 15)(torch.zeros(batch, frames + 14, width)).shape == (batch, frames, width)"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
