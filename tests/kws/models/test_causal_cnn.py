import pytest
import torch
from helpers import random_student

from firstword.kws.models.causal_cnn import make_student
from firstword.kws.recipe import load_kws_recipe


def size_of(recipe, past_ms):
    student = make_student(load_kws_recipe(recipe).student, 12, past_ms)
    return sum(parameter.numel() for parameter in student.parameters()), student.macs_per_second


def test_the_plain_student_has_the_papers_size_and_the_default_is_within_it():
    assert size_of("plain", 1200) == pytest.approx((150_000, 5_200_000), rel=0.02)
    for past_ms in 700, 2500:
        parameters, macs = size_of("spotter", past_ms)
        assert (parameters <= 150_000, macs <= 5_200_000) == (True, True)


@pytest.mark.parametrize("kind", ["residual", "plain"])
@pytest.mark.parametrize("past_ms", [700, 1300, 2500])
def test_a_student_hears_as_far_back_as_it_says_and_nothing_ahead(kind, past_ms):
    student, mels = random_student(kind, past_ms).double(), torch.randn(1, 200, 2, 64).double().requires_grad_()
    student(mels)[1][0, 181].square().cumsum(0).sum().backward()
    heard = mels.grad.abs().sum((0, 2, 3)).nonzero()
    assert heard.max() <= 181
    assert 181 - heard.min() == student.past_steps >= past_ms / 20
