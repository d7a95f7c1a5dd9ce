import math

import pytest

from firstword.runtime import cores


@pytest.mark.parametrize(
    ("files", "quota"),
    [
        ({}, math.inf),
        ({"cpu.max": "max 100000"}, math.inf),
        ({"cpu.max": "50000 100000"}, 0.5),
        ({"system/cpu.max": "70000 100000", "system/ours/cpu.max": "300000 100000"}, 0.7),
        ({"cpu/cpu.cfs_quota_us": "25000", "cpu/cpu.cfs_period_us": "100000"}, 0.25),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
    ],
)
def test_the_tightest_quota_of_a_container_or_a_service_counts(tmp_path, monkeypatch, files, quota):
    for name, text in (files | {"own": "0::/system/ours\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cores, "_GROUPS", tmp_path)
    monkeypatch.setattr(cores, "_OWN_GROUPS", tmp_path / "own")
    assert cores.cpu_quota() == quota
    assert cores.count_cores() == 1 or quota > 1
