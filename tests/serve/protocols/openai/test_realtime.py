import base64
import io
import json

import numpy as np
import pytest
import soundfile
from helpers import finals, play, text_of
from hypothesis import given
from hypothesis import strategies as st
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter
from serving import WAIT_S, as_heard, pcm, pieces, running

from firstword import Final, Partial
from firstword.runtime.asr.text import join_words
from firstword.serve.protocols.openai.turns import Turns

COMMIT, CLEAR = ({"type": f"input_audio_buffer.{name}"} for name in ("commit", "clear"))
SERVER_EVENT = TypeAdapter(RealtimeServerEvent)


def update(**settings):
    return {"type": "session.update", "session": {"type": "transcription", "audio": {"input": settings}}}


def appends(data):
    return [
        {"type": "input_audio_buffer.append", "audio": base64.b64encode(each).decode()} for each in pieces(data, 4801)
    ]


def talk_to(server, messages, query=""):
    """The server's events, with their types cut to the last word, up to the answer to a closing `clear`."""
    with server.websocket(f"v1/realtime?intent=transcription{query}") as client:
        for message in [*messages, CLEAR]:
            client.send(message if isinstance(message, str) else json.dumps(message))
        events, clears = [], 1 + messages.count(CLEAR)
        while clears:
            event = json.loads(client.recv(WAIT_S))
            SERVER_EVENT.validate_python(event | {"usage": {"type": "duration", "seconds": 0}})
            events.append(event | {"type": event["type"].rpartition(".")[2]})
            clears -= events[-1]["type"] == "cleared"
        return events[1:-1]


def values(events, key):
    return [event[key] for event in events if key in event]


@pytest.fixture(scope="module")
def at_24_khz(model, talk):
    """(PCM, its Finals), with the silence after it that ends the second sentence."""
    data = pcm(
        np.interp(np.arange(0, len(talk[0]) // 2, 2 / 3), np.arange(len(talk[0]) // 2), as_heard(talk[0])) / 32767
    )
    data += bytes(96000)
    heard = finals(play(model, as_heard(data), sample_rate=24000))
    assert len(heard) == 2
    return data, heard


def test_server_turns_begin_and_end_and_deltas_add_up_to_the_text(server, at_24_khz):
    data, heard = at_24_khz
    events = talk_to(server, [*appends(data), COMMIT])
    kinds = [event["type"] for event in events if event["type"] != "delta"]
    assert kinds == ["speech_started", "speech_stopped", "committed", "completed"] * 2 + ["committed", "completed"]
    assert values(events, "transcript") == [heard[0].text, heard[1].text, ""]
    first, second, _ = ids = list(dict.fromkeys(values(events, "item_id")))
    assert values(events, "previous_item_id") == [None, first, second]
    for item, final in zip(ids, heard, strict=False):
        own = [event for event in events if event["item_id"] == item]
        assert "".join(values(own, "delta")) == final.text and len(values(own, "delta")) > 1
        assert (
            own[0]["audio_start_ms"]
            < 1000 * final.words[0].end
            < 1000 * final.time
            <= values(own, "audio_end_ms")[0] + 1
        )


@pytest.mark.parametrize(
    ("opening", "query"), [([update(turn_detection=None)], ""), ([update()], "&model=gpt-realtime-whisper")]
)
def test_a_client_that_commits_gets_no_turn_but_its_own(server, at_24_khz, opening, query):
    data, heard = at_24_khz
    events = talk_to(
        server, [*opening, *appends(data), COMMIT, *appends(data), CLEAR, COMMIT, *appends(data), COMMIT], query
    )
    assert values(events, "transcript") == [text_of(heard), "", text_of(heard)]
    assert not values(events, "audio_start_ms")


def test_a_clients_silence_counts_even_if_its_audio_came_first(server, at_24_khz):
    data, heard = at_24_khz
    patient = update(turn_detection={"type": "server_vad", "silence_duration_ms": 9000})
    events = talk_to(
        server, [*appends(bytes(2)), patient, update(transcription={"language": "en"}), *appends(data), COMMIT]
    )
    assert values(events, "transcript") == [text_of(heard)]


@pytest.mark.parametrize(("kind", "subtype"), [("audio/pcmu", "ULAW"), ("audio/pcma", "ALAW")])
def test_g711_gives_the_text_of_its_samples(server, model, talk, kind, subtype):
    soundfile.write(file := io.BytesIO(), as_heard(talk[0])[::2], 8000, subtype, format="RAW")
    samples, _ = soundfile.read(
        io.BytesIO(file.getvalue()), dtype="int16", samplerate=8000, channels=1, subtype=subtype, format="RAW"
    )
    events = talk_to(server, [update(format={"type": kind}, turn_detection=None), *appends(file.getvalue()), COMMIT])
    assert values(events, "transcript") == [text_of(play(model, samples, sample_rate=8000))] != [""]


def test_a_mistake_gets_an_error_and_the_session_goes_on(server, at_24_khz):
    mistakes = [
        "{",
        {"type": "response.create", "event_id": "mine"},
        {"type": "input_audio_buffer.append", "audio": "é!"},
        *appends(b"OggS\0" + bytes(99)),
        update(format={"rate": 1}),
        update(transcription={"language": "de"}),
        update(transcription={"keywords": ["a"] * 10_001}),
        update(turn_detection={"silence_duration_ms": 10**6}),
    ]
    events = talk_to(server, [*mistakes, *appends(at_24_khz[0]), COMMIT])
    assert [error["event_id"] for error in values(events, "error")] == [None, "mine"] + [None] * 6
    assert " ".join(values(events, "transcript")).strip() == text_of(at_24_khz[1])


def test_an_idle_socket_gets_its_words_and_is_closed_with_no_error(model, at_24_khz):
    with running({"speech": model}, idle_s=1) as server, server.websocket("v1/realtime") as client:
        for message in update(turn_detection=None), *appends(at_24_khz[0]):
            client.send(json.dumps(message))
        events = list(map(json.loads, client))
    assert (values(events, "transcript"), values(events, "error")) == ([text_of(at_24_khz[1])], [])


@given(st.lists(st.tuples(st.booleans(), st.lists(st.sampled_from(["a", "bc", "语"]), max_size=4))))
def test_every_turn_that_starts_ends_whatever_is_revised_or_taken_back(changes):
    sent = []
    turns = Turns(lambda kind, **fields: sent.append((kind.rpartition(".")[2], fields)))
    events = [Final(join_words(words), ()) if ends else Partial(join_words(words)) for ends, words in changes]
    turns.follow([*events, Final("", ())])
    kinds = [kind for kind, _ in sent if kind != "delta"]
    assert kinds == ["speech_started", "speech_stopped", "committed", "completed"] * (len(kinds) // 4)
    completed = [fields["transcript"] for kind, fields in sent if kind == "completed" and fields["transcript"]]
    assert completed == [event.text for event in events if isinstance(event, Final) and event.text]
