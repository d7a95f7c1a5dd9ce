import math
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from firstword.losses import delayed_kd


def plain_loop(student, teacher, lengths, max_delay, min_delay, direction):
    def kl(p, q):
        return sum(p[c].exp() * (p[c] - q[c]) for c in range(len(p)))

    terms = []
    for b, length in enumerate(lengths):
        for t in range(length):
            later = [student[b, t + k] for k in range(min_delay, max_delay + 1) if t + k < length]
            pairs = [(teacher[b, t], frame) for frame in later or [student[b, length - 1]]]
            terms.append(min(kl(*pair) if direction == "teacher_student" else kl(*pair[::-1]) for pair in pairs))
    return sum(terms) / len(terms)


@given(
    lengths=st.lists(st.integers(1, 6), min_size=1, max_size=3),
    delays=st.tuples(st.integers(0, 7), st.integers(0, 7)).map(sorted),
    direction=st.sampled_from(["teacher_student", "student_teacher"]),
    seed=st.integers(0, 99),
)
def test_the_loss_and_its_gradient_equal_a_plain_loop(lengths, delays, direction, seed):
    torch.manual_seed(seed)
    student, teacher = (3 * torch.randn(2, len(lengths), 6, 4, dtype=torch.float64)).log_softmax(-1).unbind()
    student = student.clone().requires_grad_()
    got = delayed_kd(student, teacher, torch.tensor(lengths), delays[1], delays[0], direction)
    expected = plain_loop(student, teacher, lengths, delays[1], delays[0], direction)
    torch.testing.assert_close(got, expected)
    torch.testing.assert_close(torch.autograd.grad(got, student), torch.autograd.grad(expected, student))


def spike_at(frame):
    probabilities = torch.tensor([[0.99, 0.01]]).repeat(8, 1)
    probabilities[frame] = torch.tensor([0.01, 0.99])
    return probabilities.log()[None]


def test_a_late_spike_is_free_only_inside_the_buffer_and_an_early_one_never():
    assert delayed_kd(spike_at(4), spike_at(2), [8], max_delay=2) == 0
    assert delayed_kd(spike_at(4), spike_at(2), [8], max_delay=1) > 0.5
    assert delayed_kd(spike_at(1), spike_at(2), [8], max_delay=2) > 0.5
    assert delayed_kd(spike_at(2), spike_at(2), [8], max_delay=2, min_delay=1) > 0.5


def test_padding_takes_no_part_even_if_it_is_nan():
    student, teacher = spike_at(3), spike_at(0)
    expected = delayed_kd(student[:, :5], teacher[:, :5], [5])
    student[:, 5:] = teacher[:, 5:] = math.nan
    loss = delayed_kd(student.requires_grad_(), teacher.requires_grad_(), [5])
    loss.backward()
    assert loss == expected
    assert student.grad.isfinite().all()
    assert teacher.grad is None


def test_a_teacher_with_zero_probabilities_gives_a_finite_loss():
    certain = torch.tensor([[[0.0, -math.inf]]])
    assert delayed_kd(torch.tensor([[[0.5, 0.5]]]).log(), certain, [1]).item() == pytest.approx(math.log(2))


@pytest.mark.parametrize("bad", [{"min_delay": 3}, {"direction": "both"}, {"lengths": [9]}, {"lengths": [1, 1]}])
def test_bad_arguments_are_refused(bad):
    with pytest.raises(ValueError, match=r"expected|must be|reach"):
        delayed_kd(spike_at(0), spike_at(0), **{"lengths": [8]} | bad)


def test_the_losses_need_only_pytorch():
    code = "import sys, firstword.losses; print({'onnxruntime', 'av', 'lhotse', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
