from hypothesis import given
from hypothesis import strategies as st

from firstword.runtime.kws.trigger import Trigger


def fired(scores, threshold=0.5):
    """(step, keyword) for each detection, with a refractory time of 25 steps."""
    trigger = Trigger(threshold, 25)
    return [(step, found) for step, row in enumerate(scores) if (found := trigger.advance(step, row)) is not None]


def test_a_score_held_high_for_five_seconds_fires_once():
    assert fired([[0.0]] * 3 + [[0.9]] * 250 + [[0.0]] * 50) == [(3, 0)]


def test_a_five_frame_burst_and_a_rise_in_the_last_frame_fire_once_each():
    assert fired([[0.9]] * 5 + [[0.1]] * 60 + [[0.9]]) == [(0, 0), (65, 0)]


def test_a_dip_inside_the_refractory_time_is_no_new_word_but_one_after_it_is():
    assert fired([[0.9]] * 5 + [[0.1]] + [[0.9]] * 30 + [[0.1]] + [[0.9]]) == [(0, 0), (37, 0)]


def test_another_keyword_needs_no_dip():
    assert fired([[0.9, 0.1]] * 30 + [[0.1, 0.9]] * 30) == [(0, 0), (30, 1)]


@given(st.lists(st.tuples(st.sampled_from([0.0, 0.4, 0.6]), st.sampled_from([0.0, 0.3, 0.7])), max_size=200))
def test_steps_under_the_threshold_can_be_left_out(scores):
    trigger = Trigger(0.5, 25)
    high = [(step, trigger.advance(step, row)) for step, row in enumerate(scores) if max(row) >= 0.5]
    assert [pair for pair in high if pair[1] is not None] == fired(scores)
