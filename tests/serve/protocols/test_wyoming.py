import io
import json
import sys
from types import SimpleNamespace
from unittest.mock import ANY, AsyncMock, Mock

import numpy as np
import pytest
from serving import as_heard, audio_events, events_until_closed, running
from wyoming.asr import Transcribe
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.event import read_event, write_event
from wyoming.info import Describe, Info
from wyoming.ping import Ping
from wyoming.wake import Detect

START = AudioStart(16000, 2, 1)


def encoded(*messages):
    file = io.BytesIO()
    for message in messages:
        write_event(message.event(), file)
    return file.getvalue()


def texts(replies, kind):
    return [reply.data["text"] for reply in replies if reply.type == kind]


def test_describe_names_both_programs(server, spotter):
    info = Info.from_event(*server.wyoming([Describe()], "info"))
    assert info.asr[0].supports_transcript_streaming
    assert [(model.name, model.languages) for model in info.asr[0].models] == [("speech", ["en"])]
    assert [model.name for model in info.wake[0].models] == spotter.keywords


def test_a_language_that_the_model_lacks_is_refused(server, model, talk):
    asked = [Transcribe(language="de-AT"), *audio_events(talk[0])]
    assert server.wyoming(asked, "transcript")[-1].data["code"] == "language"
    with running({"speech": model}, language="de") as german:
        assert german.wyoming(asked, "transcript")[-1].data == {"text": talk[1], "language": "de-AT"}


def test_discovery_announces_the_port(model, monkeypatch):
    announcer = Mock(return_value=AsyncMock())
    monkeypatch.setitem(sys.modules, "wyoming.zeroconf", SimpleNamespace(HomeAssistantZeroconf=announcer))
    with running({"speech": model}, discovery=True) as server:
        announcer.assert_called_once_with(server.wyoming_port, ANY, "127.0.0.1")
        announcer().register_server.assert_awaited_once()


@pytest.mark.parametrize("request_", [[], [Transcribe(language="en")]])
def test_the_client_library_gets_the_text_of_transcribe(server, talk, request_):
    replies = server.wyoming([*request_, *audio_events(talk[0])], "transcript-stop")
    chunks = texts(replies, "transcript-chunk")
    kinds = ["transcript-start", *["transcript-chunk"] * len(chunks), "transcript", "transcript-stop"]
    assert [reply.type for reply in replies] == kinds
    assert texts(replies, "transcript") == [talk[1]] == chunks[-1:]
    assert all(f"{talk[1]} ".startswith(f"{chunk} ") for chunk in chunks)


@pytest.mark.parametrize("version", ["1.10.2", None])
def test_a_client_of_an_earlier_version_gets_chunks_to_join_while_it_still_speaks(model, talk, version, monkeypatch):
    monkeypatch.setattr("wyoming.event._VERSION_NUMBER", version)
    with running({"speech": model}, {"rescore": True}) as server, server.tcp() as client, client.makefile("rb") as file:
        client.sendall(encoded(*audio_events(talk[0])[:-1]))
        replies = [read_event(file), read_event(file)]
        client.sendall(encoded(AudioStop()))
        while replies[-1].type != "transcript-stop":
            replies.append(read_event(file))
    chunks = texts(replies, "transcript-chunk")
    assert replies[1].type == "transcript-chunk"
    assert ["".join(chunks)] == texts(replies, "transcript") != chunks


def test_wide_stereo_samples_and_a_second_request_on_one_connection(server, talk):
    wide = (np.repeat(as_heard(talk[0]), 2).astype("<i4") << 16).tobytes()
    messages = [*audio_events(wide, 4099, (16000, 4, 2)), *audio_events(b""), *audio_events(talk[0]), Ping("done")]
    assert texts(server.wyoming(messages, "pong"), "transcript") == [talk[1], "", talk[1]]


@pytest.mark.parametrize("first", [0, 1], ids=["home-assistant", "satellite"])
def test_a_wake_word_is_reported_under_the_name_that_was_asked_for_with_no_audio_stop(server, wake_word, first):
    name = wake_word[0].upper()
    (found,) = server.wyoming([Detect([name]), *audio_events(wake_word[1])[first:-1]], "detection")
    assert found.data["name"] == name
    assert 500 < found.data["timestamp"] < len(wake_word[1]) / 32


def test_not_detected_comes_only_if_nothing_that_was_asked_for_fired(server, spotter, wake_word):
    other = next(keyword for keyword in spotter.keywords if keyword != wake_word[0])
    messages = [Detect([other]), *audio_events(wake_word[1]), Detect(), *audio_events(wake_word[1]), Ping()]
    assert [reply.type for reply in server.wyoming(messages, "pong")] == ["not-detected", "detection", "pong"]


def test_a_server_of_wake_words_needs_no_detect_and_refuses_to_transcribe(spotter, wake_word):
    with running({"wake": spotter}) as server:
        assert server.wyoming(audio_events(wake_word[1]), "detection")[0].data["name"] == wake_word[0]
        assert server.wyoming([Transcribe(), START], "error")[0].data["code"] == "no-model"


def header(**fields):
    return json.dumps(fields).encode() + b"\n"


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (b"POST / HTTP/1.1\r\n\r\n" + encoded(Describe()), "malformed"),
        (b"\xff\xfe\n", "malformed"),
        (b"[1]\n", "malformed"),
        (b"[" * 100_000 + b"\n", "malformed"),
        (header(data={}), "malformed"),
        (header(type=["describe"]), "malformed"),
        (header(type="ping", payload_length="9"), "malformed"),
        (header(type="ping", payload_length=1.5) + b"abc", "malformed"),
        (header(type="ping", data_length=2) + b"{[", "malformed"),
        (header(type="audio-start", data={"rate": 16000}), "malformed"),
        (header(type="detect", data={"names": 7}), "malformed"),
        (header(type="ping", data={"text": "\ud800"}), "malformed"),
        (encoded(START, AudioChunk(16000, 2, 1, b"ab", float("inf"))), "malformed"),
        (encoded(AudioStart(16000, 0, 1)), "malformed"),
        (encoded(START, AudioChunk(0, 2, 1, b"ab")), "malformed"),
        (header(type="audio-chunk", payload_length=2**40), "oversized"),
        (header(type="ping", data_length=2**20 + 1), "oversized"),
        (b" " * (2**20 + 9), "oversized"),
        (encoded(AudioChunk(16000, 2, 1, b"ab")), "out-of-order"),
        (encoded(AudioStop()), "out-of-order"),
        (encoded(START, START), "out-of-order"),
        (encoded(START, AudioChunk(16000, 2, 1, b"ab"), AudioChunk(8000, 2, 1, b"ab")), "out-of-order"),
        (encoded(Detect(["no such word"]), START), "no-model"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_message_gets_an_error_and_another_stream_goes_on(server, talk, data, code):
    messages = audio_events(talk[0])
    with server.tcp() as good, server.tcp() as bad:
        good.sendall(header(type="of-a-later-version") + encoded(*messages[:9]))
        bad.sendall(data)
        *before, error = events_until_closed(bad)
        assert (error.type, error.data["code"]) == ("error", code)
        assert {event.type for event in before} <= {"transcript-start"}
        good.sendall(encoded(*messages[9:]))
        good.shutdown(1)
        assert texts(events_until_closed(good), "transcript") == [talk[1]]
