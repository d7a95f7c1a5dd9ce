import itertools

import torch
from helpers import random_network

from firstword.asr.models.attention import sinusoids

DECODER = random_network(classes=3).decoder
ENCODED = torch.randn(1, 9, 32, generator=torch.Generator().manual_seed(0))


@torch.no_grad()
def test_a_token_cannot_see_itself_so_each_step_is_a_distribution():
    labels = torch.tensor(list(itertools.product(range(3), repeat=3)))
    each = DECODER.left_to_right(labels, ENCODED, None).gather(2, labels[..., None])
    torch.testing.assert_close(each.sum((1, 2)).exp().sum(), torch.tensor(1.0))


@torch.no_grad()
def test_the_second_direction_reads_the_label_backwards_and_padding_counts_for_nothing():
    encoded = torch.cat([ENCODED, 100 * torch.ones(1, 4, 32)], 1)
    scores = DECODER(encoded, torch.tensor([9]), torch.tensor([[1, 1, 2, 0, 0, 0]]), torch.tensor([3]))
    for score, decoder, order in zip(scores, DECODER.children(), ([1, 1, 2, 0], [2, 1, 1, 0]), strict=True):
        expected = decoder(torch.tensor([order]), ENCODED + sinusoids(torch.arange(9), 32), None)[
            0, range(4), order
        ].sum()
        torch.testing.assert_close(score[0], expected)
