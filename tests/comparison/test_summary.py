import numpy as np
import pytest

from firstword.comparison.output import Section, markdown
from firstword.comparison.recognition import RecognitionStudy
from firstword.comparison.study import Measurements
from firstword.comparison.summary import summarise
from firstword.evaluation.intervals import paired_difference

LENGTHS = np.full(400, 10)
HARD = np.random.default_rng(0).integers(0, 8, 400)


def test_pairing_removes_what_both_get_wrong_and_leaves_the_seeds_own_luck():
    extra = np.arange(400) % 4 == 0
    mean, low, high = paired_difference((HARD + extra)[None], HARD[None], LENGTHS)
    half = 1.96 * extra.std() / 10 / 400**0.5
    assert (mean, low, high) == pytest.approx((0.025, 0.025 - half, 0.025 + half), abs=0.0006)
    _, low, high = paired_difference(np.stack([HARD, HARD + 1, HARD - 1]), HARD[None], LENGTHS)
    assert low < -0.05 < 0.05 < high


def test_a_row_is_a_mean_a_spread_and_a_difference_and_its_title_stays_text():
    def runs(*errors):
        return [
            Measurements(figures={"live": n / 10, "rescored": None}, counts={"live": [n]}, lengths=[10]) for n in errors
        ]

    base = runs(1)
    rows = {"a": summarise("base", base, base), "b": summarise("<b>|[x](y)", runs(2, 4), base)}
    lines = markdown({"test": Section("", "base", rows)}, RecognitionStudy).splitlines()
    assert "| base | 1 | 10.0 |  |" in lines
    assert r"| \<b\>\|\[x\](y) | 2 | 30.0 ± 14.1 | +20.0 (+10.0 to +30.0) |" in lines
