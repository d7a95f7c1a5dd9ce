import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from firstword.losses import feature_kd, inter_sample_relation, logit_kd, temporal_relation
from firstword.losses.relation import future_free_relations


def features(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def pooled_by_loop(clip, steps):
    return [
        clip[math.floor(i * len(clip) / steps) : math.ceil((i + 1) * len(clip) / steps)].mean(0) for i in range(steps)
    ]


def cosines_by_loop(vectors):
    units = [vector / (vector.norm() + 1e-6) for vector in vectors]
    return [[float(a @ b) for b in units] for a in units]


@given(batch=st.integers(1, 3), frames=st.tuples(st.integers(1, 30), st.integers(1, 30)), steps=st.integers(1, 12))
def test_both_relation_losses_equal_loops_over_the_formulas(batch, frames, steps):
    student, teacher = features(batch, frames[0], 5), features(batch, frames[1], 7, seed=1)
    lower = whole = 0.0
    for own, taught in zip(student, teacher, strict=True):
        g_s, g_t = (cosines_by_loop(pooled_by_loop(clip, steps)) for clip in (own, taught))
        for i in range(steps):
            for j in range(steps):
                whole += (g_s[i][j] - g_t[i][j]) ** 2 / steps**2 / batch
                lower += (i >= j) * (g_s[i][j] - g_t[i][j]) ** 2 / (steps * (steps + 1) / 2) / batch
    assert float(temporal_relation(student, teacher, steps)) == pytest.approx(lower, abs=1e-9)
    assert float(temporal_relation(student, teacher, steps, causal=False)) == pytest.approx(whole, abs=1e-9)


def test_the_mask_changes_only_a_constant():
    student, teacher = features(4, 50, 8), features(4, 9, 6, seed=1)
    rel, bi = temporal_relation(student, teacher), temporal_relation(student, teacher, causal=False)
    assert float(bi) == pytest.approx(25 / 24 * float(rel))
    assert float(rel + 0.3 * bi) == pytest.approx(1.3125 * float(rel))


def test_the_baselines_equal_loops_over_their_formulas():
    student, teacher, project = features(3, 10, 4), features(3, 7, 6, seed=1), torch.nn.Linear(4, 6).double()
    squares = [
        (project(own) - taught).square().mean()
        for clips in zip(student, teacher, strict=True)
        for own, taught in zip(*(pooled_by_loop(clip, 5) for clip in clips), strict=True)
    ]
    torch.testing.assert_close(feature_kd(student, teacher, project, 5), sum(squares) / 15)

    g_s, g_t = (cosines_by_loop([clip.mean(0) for clip in clips]) for clips in (student, teacher))
    expected = sum((g_s[a][b] - g_t[a][b]) ** 2 for a in range(3) for b in range(3)) / 9
    assert float(inter_sample_relation(student, teacher)) == pytest.approx(expected)

    own, taught = features(3, 5) * 4, features(3, 5, seed=1) * 4
    q, p = ([[math.exp(z / 4) / sum(math.exp(y / 4) for y in row) for z in row] for row in x] for x in (own, taught))
    expected = 16 * sum(p[b][c] * math.log(p[b][c] / q[b][c]) for b in range(3) for c in range(5)) / 3
    assert float(logit_kd(own, taught)) == pytest.approx(expected, rel=1e-5)


def test_a_row_of_the_future_free_target_depends_on_no_later_audio():
    def encode(samples):  # every frame hears the whole clip
        frames = samples.unflatten(1, (-1, 4))
        return frames + frames.mean(1, keepdim=True)

    samples = features(2, 48)
    changed = torch.cat([samples[:, :24], features(2, 24, seed=1)], 1)
    target, other = (future_free_relations(encode, audio, 6) for audio in (samples, changed))
    assert torch.equal(target[:, :3, :3], other[:, :3, :3])
    assert not torch.allclose(target[:, 3, :3], other[:, 3, :3])
    row = cosines_by_loop(pooled_by_loop(encode(samples[:, :32])[1], 4))[3]
    assert target[1, 3, :4].tolist() == target[1, :4, 3].tolist() == pytest.approx(row)


def test_silence_has_a_finite_gradient_and_the_teacher_gets_none():
    student, teacher = torch.zeros(2, 9, 4, requires_grad=True), features(2, 9, 3).float().requires_grad_()
    (temporal_relation(student, teacher, 4) + inter_sample_relation(student, teacher)).backward()
    assert student.grad.isfinite().all()
    assert teacher.grad is None


def test_wrong_shapes_are_named():
    with pytest.raises(ValueError, match="expected shapes"):
        temporal_relation(features(2, 9, 4), features(3, 9, 4))
