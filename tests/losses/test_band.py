import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pad_sequence

from firstword.losses import band_cells, delayed_token_kd, transducer_band


@st.composite
def utterances(draw):
    """(frames, earliest, latest), around a teacher's path."""
    frames = draw(st.integers(1, 6))
    places = torch.tensor(sorted(draw(st.lists(st.integers(0, frames - 1), max_size=4))), dtype=torch.long)
    waits = torch.tensor([draw(st.integers(0, 3)) for _ in places], dtype=torch.long)
    return frames, places - draw(st.integers(0, 1)), places + waits


def sum_over_paths(blank, token, frames, earliest, latest):
    """A path is the frame at which it writes each token, where `frames` stands for not yet."""
    total = []
    for places in itertools.combinations_with_replacement(range(frames + 1), len(latest)):
        if all(
            at <= last and (first <= at or at == frames)
            for at, first, last in zip(places, earliest, latest, strict=True)
        ):
            blanks = sum(blank[t, sum(at <= t for at in places)] for t in range(frames))
            total.append(blanks + sum(token[at, u] for u, at in enumerate(places) if at < frames))
    return -torch.stack(total).logsumexp(0)


@given(st.lists(utterances(), min_size=1, max_size=3), st.integers(0, 999))
def test_a_batchs_band_loss_and_its_gradient_are_a_plain_sum_over_each_ones_paths(batch, seed):
    frames, earliest, latest = zip(*batch, strict=True)
    bands = pad_sequence(earliest, batch_first=True), pad_sequence(latest, batch_first=True)
    counts = torch.tensor(frames), torch.tensor([len(each) for each in latest])
    cells = band_cells(*bands, *counts)
    lattice = (-8 * torch.rand(*cells.shape, 2, generator=torch.Generator().manual_seed(seed))).requires_grad_()
    only_cells = torch.where(cells[..., None], lattice, torch.nan)

    got = transducer_band(only_cells[..., 0], only_cells[..., :-1, 1], *bands, *counts)
    expected = torch.stack(
        [sum_over_paths(own[..., 0], own[..., 1], *each) for own, each in zip(lattice, batch, strict=True)]
    )
    torch.testing.assert_close(got, expected, atol=1e-4, rtol=1e-5)
    gradients = (torch.autograd.grad(loss.sum(), lattice)[0] for loss in (got, expected))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)


def test_the_band_has_few_cells_and_other_shapes_are_refused():
    places, counts = torch.arange(2, 98, 3)[None], (torch.tensor([100]), torch.tensor([32]))
    assert band_cells(places - 1, places + 2, *counts).sum() == 100 + 32 * (2 + 2)
    with pytest.raises(ValueError, match="expected shapes"):
        transducer_band(torch.zeros(1, 100, 32), torch.zeros(1, 100, 32), places - 1, places + 2, *counts)


def test_a_token_is_matched_at_its_best_delay_and_only_that_one_learns():
    teacher = torch.tensor([[0.1, 0.9, 0.0]]).log().requires_grad_()
    student = torch.tensor([[[0.8, 0.1, 0.1], [0.2, 0.7, 0.1], [0.5, 0.4, 0.1]]]).log().requires_grad_()
    loss = delayed_token_kd(student, teacher)
    assert loss.item() == pytest.approx(0.1 * torch.tensor(0.1 / 0.2).log() + 0.9 * torch.tensor(0.9 / 0.7).log())
    loss.backward()
    assert student.grad[0].any(1).tolist() == [False, True, False] and teacher.grad is None
