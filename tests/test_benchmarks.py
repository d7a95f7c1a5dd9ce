import runpy
import sys
from unittest.mock import MagicMock

import pytest
from helpers import ROOT

PEERS = "pymicro_wakeword", "pyopen_wakeword", "pyroomacoustics", "scipy", "piper"
"""Packages that only a benchmark needs, and that the tests do not install."""


@pytest.mark.parametrize("script", sorted(ROOT.glob("benchmarks/*.py")), ids=lambda script: script.name)
def test_a_benchmark_imports_and_reads_its_arguments(script, monkeypatch, capsys):
    for package in PEERS:
        monkeypatch.setitem(sys.modules, package, MagicMock())
    monkeypatch.syspath_prepend(script.parent)
    monkeypatch.setattr(sys, "argv", [script.name, "--help"])
    with pytest.raises(SystemExit) as ended:
        runpy.run_path(str(script), run_name="__main__")
    assert (ended.value.code, "usage:" in capsys.readouterr().out) == (0, True)
