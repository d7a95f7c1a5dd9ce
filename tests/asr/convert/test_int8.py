import pytest
import torch
from helpers import noise
from torch import nn

from firstword.asr.convert.adapters import adapt
from firstword.asr.convert.families import open_checkpoint
from firstword.asr.convert.int8 import Int8Linear, multiply_in_int8
from firstword.asr.models.attention import Chunking
from firstword.asr.models.parakeet import StreamingParakeet


def error(got, expected):
    return ((got - expected).norm() / expected.norm()).item()


@pytest.mark.parametrize(("bits", "tolerance"), [(8, 0.012), (6, 0.03)])
def test_a_product_and_its_gradient_are_near_float32s_and_the_same_on_any_threads(bits, tolerance):
    torch.manual_seed(0)
    layer = nn.Linear(150, 300).requires_grad_(False)
    network = nn.ModuleDict({"encoder": nn.Sequential(layer)})
    multiply_in_int8([network], bits)
    frames, gradient = torch.randn(3, 67, 150, requires_grad=True), torch.randn(3, 67, 300)

    def both_ways(module):
        out = module(frames)
        return out, *torch.autograd.grad(out, frames, gradient)

    before, results = torch.get_num_threads(), []
    for threads in 1, 2:
        torch.set_num_threads(threads)
        results.append(both_ways(network["encoder"]))
    torch.set_num_threads(before)
    for one, two, exact in zip(*results, both_ways(layer), strict=True):
        assert 0 < error(one, exact) < tolerance
        assert torch.equal(one, two)
    assert network["encoder"](frames[:, :0]).shape == (3, 0, 300)


def test_teacher_and_student_share_the_rounded_matrices_and_the_adapters_learn_the_same(tdt):
    teacher = open_checkpoint(str(tdt)).network
    student = StreamingParakeet.of(teacher, Chunking(2, 8, 2))
    adapt(student, 4)

    def gradient():
        student.zero_grad()
        student(student.features(torch.tensor(noise(16000))[None])).frames.square().sum().backward()
        return torch.cat([each.grad.flatten() for each in student.encoder.parameters()])

    exact, saved = gradient(), set(student.state_dict())
    multiply_in_int8([teacher, student], 8)
    assert 0 < error(gradient(), exact) < 0.05
    assert set(student.state_dict()) == saved
    ours, theirs = (
        {layer._matrices for layer in each.modules() if isinstance(layer, Int8Linear)} for each in (student, teacher)
    )
    assert theirs - ours == {teacher.transducer.durations._matrices}
    assert not any(isinstance(layer, nn.Linear) for layer in teacher.modules())
