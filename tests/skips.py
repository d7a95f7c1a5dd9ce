"""A pytest plugin. With --strict-skips, which CI gives, a test that skips for a reason not listed here fails."""

import pytest

NO_SPEECH = "real speech is not part of the repository; FIRSTWORD_TEST_SPEECH names the folder of archives"
NOT_BUILT = "the tests do not download parakeet; `firstword bench parakeet` builds it"
NO_BASE_WEIGHTS = "the base weights of parakeet are no longer in the cache"

ALLOWED = {
    NO_SPEECH: "the corpora are too large for the repository, and a fork's CI has none",
    NO_BASE_WEIGHTS: "a built parakeet does not need them, so its owner may have deleted them",
}


def pytest_addoption(parser):
    parser.addoption("--strict-skips", action="store_true", help="fail a test that skips for an unlisted reason")


def _judged(report, config):
    if report.skipped and config.getoption("strict_skips"):
        reason = getattr(report, "wasxfail", None)
        reason = report.longrepr[2].removeprefix("Skipped: ") if reason is None else reason
        if reason not in ALLOWED:
            report.outcome, report.longrepr = "failed", f"skipped for a reason that tests/skips.py lacks: {reason}"
            vars(report).pop("wasxfail", None)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _judged((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _judged((yield), collector.config)
