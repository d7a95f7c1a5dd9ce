import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firstword.asr.teachers.retime import frames_needed, retime


def spelled(path):
    return [token for token, _ in itertools.groupby(path) if token]


@settings(max_examples=1000)
@given(
    path=st.lists(st.sampled_from([0, 0, 0, 1, 2]) | st.sampled_from([1, 2]), min_size=1, max_size=30),
    teacher_ms=st.sampled_from([10, 20, 30, 40, 60, 80, 160]),
    spare=st.integers(-1, 2),
)
def test_no_token_is_lost_or_doubled(path, teacher_ms, spare):
    best, frames = np.array(path), max(len(path) * teacher_ms // 40 + spare, 1)
    source = retime(best, teacher_ms, 40, frames)
    if frames_needed(spelled(path)) > frames:
        assert source is None
    else:
        assert len(source) == frames
        assert spelled(best[source]) == spelled(path)


@given(path=st.lists(st.integers(0, 2), min_size=1, max_size=20))
def test_a_teacher_at_the_students_rate_keeps_every_frame(path):
    assert retime(np.array(path), 40, 40, len(path)).tolist() == list(range(len(path)))


def test_a_slower_teachers_spikes_keep_their_start_and_their_number_of_frames():
    best = np.array([0, 1, 2, 2, 0, 2])
    assert "".join(map(str, best[retime(best, 80, 40, 12)])) == "001022000020"


@pytest.mark.parametrize(
    ("teacher", "student"),
    [("000010000200", "001020"), ("001200000000", "012000"), ("001010000000", "010100"), ("000000000012", "000012")],
)
def test_a_faster_teachers_tokens_move_only_to_make_room(teacher, student):
    best = np.array(list(map(int, teacher)))
    assert "".join(map(str, best[retime(best, 20, 40, 6)])) == student
