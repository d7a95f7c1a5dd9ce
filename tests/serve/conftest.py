import logging

import numpy as np
import pytest
from helpers import play, text_of
from serving import as_heard, pcm, running


@pytest.fixture(scope="package")
def server(model, spotter):
    with running({"speech": model, "wake": spotter}, max_streams=64) as client:
        yield client


@pytest.fixture(scope="package")
def talk(model, clips):
    """(PCM, what `transcribe` makes of it): two sentences with an endpoint between them."""
    data = pcm(np.concatenate([clips[0][1], np.zeros(32000), clips[1][1]]))
    text = text_of(play(model, as_heard(data)))
    assert len(text.split()) > 4
    return data, text


@pytest.fixture(scope="package")
def wake_word(spoken):
    return spoken[0][0], pcm(np.pad(spoken[0][1], 8000))


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(autouse=True)
def _nothing_is_logged(caplog):
    yield
    assert [record for record in caplog.get_records("call") if record.levelno >= logging.WARNING] == []
