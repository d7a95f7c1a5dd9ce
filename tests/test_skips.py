import os
import subprocess
import sys
from pathlib import Path

from skips import NO_SPEECH

TESTS = f"""
import pytest
def test_listed(): pytest.skip({NO_SPEECH!r})
def test_unlisted(): pytest.skip("no reason")
@pytest.mark.skipif(True, reason="this CPU")
def test_marked(): pass
@pytest.mark.xfail
def test_expected_to_fail(): assert False
"""


def test_only_listed_skips_pass_in_ci(tmp_path):
    (tmp_path / "test_a.py").write_text(TESTS)
    (tmp_path / "test_b.py").write_text("import pytest; pytest.importorskip('no_such_package')")
    alone = {"PYTHONPATH": str(Path(__file__).parent), "PYTEST_ADDOPTS": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    def summary(*options):
        command = [sys.executable, "-m", "pytest", "-q", "-p", "skips", "--continue-on-collection-errors", *options]
        return subprocess.run(command, cwd=tmp_path, env=os.environ | alone, capture_output=True, text=True).stdout

    assert "4 skipped, 1 xfailed" in summary()
    assert "2 failed, 1 skipped, 2 errors" in summary("--strict-skips")
    assert "--strict-skips" in (Path(__file__).parents[1] / ".ci/run").read_text()
