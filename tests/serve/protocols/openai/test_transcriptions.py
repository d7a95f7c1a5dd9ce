import http.client
import json
import socket
from contextlib import ExitStack

import openai
import pytest
from helpers import ROOT, words_of
from serving import WAIT_S, as_heard, eventually, results, running, wav

from firstword.runtime.asr.subtitles import subtitles
from firstword.serve import settings

PART = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.wav"\r\n\r\n'
END = b"\r\n--b--\r\n"


def create(server, data, **fields):
    return server.openai().audio.transcriptions.create(file=("a.wav", data), model="whisper-1", **fields)


def begin(server, body, length=10**6, kind="multipart/form-data; boundary=b"):
    connection = http.client.HTTPConnection("127.0.0.1", server.vosk_port, timeout=WAIT_S)
    connection.request("POST", "/v1/audio/transcriptions", body, {"Content-Type": kind, "Content-Length": str(length)})
    return connection


def refusal(connection):
    with connection.getresponse() as response:
        error = json.load(response)["error"]
    assert set(error) == {"message", "type", "param", "code"}
    return response.status, error["code"]


def test_each_format_has_what_the_python_api_gives(server, model, talk):
    data, finals = wav(talk[0]), model.transcribe(as_heard(talk[0]))
    assert create(server, data, language="en", prompt="ignored", temperature=0).text == talk[1]
    assert create(server, data, response_format="text") == f"{talk[1]}\n"
    for kind in "srt", "vtt":
        assert create(server, data, response_format=kind) == "".join(subtitles(finals, kind))
    verbose = create(server, data, response_format="verbose_json", timestamp_granularities=["word", "segment"])
    openai.types.audio.TranscriptionVerbose.model_validate(verbose.model_dump())
    assert [(w.word, w.start, w.end) for w in verbose.words] == [(w.text, w.start, w.end) for w in words_of(finals)]
    assert [segment.text for segment in verbose.segments] == [final.text for final in finals]
    assert (verbose.language, verbose.duration) == ("en", pytest.approx(len(talk[0]) / 32000, abs=1e-3))
    *deltas, done = create(server, data, stream=True)
    assert len(deltas) == 2 and "".join(each.delta for each in deltas) == done.text == talk[1]
    assert [each.id for each in server.openai().models.list()] == ["speech"]


def test_keywords_are_hotwords(server, model, talk, monkeypatch):
    opened, stream = [], model.stream
    monkeypatch.setattr(model, "stream", lambda **options: opened.append(options) or stream(**options))
    heard = create(server, wav(talk[0]), keywords=["kitchen fan", "seven", "你好"]).text
    assert len(opened[0]["hotwords"]) == 2
    assert heard == " ".join(
        each.text for each in model.transcribe(as_heard(talk[0]), hotwords=["kitchen fan", "seven"])
    )


def test_the_manuals_code_runs(server, talk, tmp_path, monkeypatch, capsys):
    manual = (ROOT / "docs/openai.md").read_text(encoding="utf-8").replace("2700", str(server.vosk_port))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "talk.wav").write_bytes(wav(talk[0]))
    names = {}
    for block in manual.split("```python")[1:]:
        exec(block.split("```")[0], names)
        assert talk[1] in capsys.readouterr().out


@pytest.mark.parametrize(
    ("fields", "param"),
    [({"response_format": "diarized_json"}, "response_format"), ({"language": "de"}, "language"), ({}, "file")],
)
@pytest.mark.parametrize("stream", [False, True])
def test_a_mistake_names_its_field(server, fields, param, stream):
    with pytest.raises(openai.BadRequestError) as refused:
        create(server, b"not audio at all", stream=stream, **fields)
    assert refused.value.param == param


def test_the_key_is_the_token_and_only_an_allowed_page_may_post(model, talk):
    with running({"speech": model}, token="secret", origins=("https://app.example",)) as server:
        with pytest.raises(openai.AuthenticationError):
            create(server, wav(talk[0]))
        post = server.openai("secret").audio.transcriptions.with_raw_response.create
        with pytest.raises(openai.PermissionDeniedError):
            post(file=wav(talk[0]), model="", extra_headers={"Origin": "https://other.example"})
        answer = post(file=wav(talk[0]), model="", extra_headers={"Origin": "https://app.example"})
        assert (answer.parse().text, answer.headers["Access-Control-Allow-Origin"]) == (talk[1], "https://app.example")


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile a.wav\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\nfile:{path}\n#EXT-X-ENDLIST\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\nhttp://127.0.0.1:{port}/a.wav\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_opens_no_file_and_no_address(server, talk, tmp_path, monkeypatch, playlist):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.wav").write_bytes(wav(talk[0]))
    with socket.create_server(("127.0.0.1", 0)) as ours:
        with pytest.raises(openai.BadRequestError, match="not audio"):
            text = playlist.format(path=tmp_path / "a.wav", port=ours.getsockname()[1])
            server.openai().audio.transcriptions.create(file=("a.m3u8", text.encode()), model="")
        ours.setblocking(False)
        with pytest.raises(BlockingIOError):
            ours.accept()


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (b"{}", "application/json"),
        (PART + b"abc" + END, "multipart/form-data"),
        (b"junk", None),
        (PART + b"never ends", None),
        (PART.replace(b'"file"', b'"model"') + b"x" + END, None),
        (PART.replace(b'"file"', b'"model"') + b"\xff" + END, None),
        (PART + b"one\r\n" + PART + b"two" + END, None),
        (PART + END, None),
    ],
)
def test_a_malformed_form_gets_openais_form_of_error(server, body, kind):
    assert refusal(begin(server, body, len(body), *[kind] if kind else [])) == (400, "malformed")
    assert server.metric("uploads") == 0


def test_an_upload_past_a_limit_of_size_or_length_is_refused(server, talk, monkeypatch):
    assert refusal(begin(server, PART, length=2**31)) == (413, "oversized")
    field = PART.replace(b'"file"', b'"prompt"') + b"x" * 2**21 + END
    assert refusal(begin(server, field, len(field))) == (413, "oversized")
    for name, limit in ("MAX_UPLOAD_BYTES", 9999), ("MAX_UPLOAD_S", 1):
        with monkeypatch.context() as patch, pytest.raises(openai.APIStatusError) as refused:
            patch.setattr(settings, name, limit)
            create(server, wav(talk[0]))
        assert (refused.value.status_code, refused.value.param) == (413, "file")


def test_stalled_uploads_fill_only_their_own_places_and_free_them(model, talk, monkeypatch):
    monkeypatch.setattr(settings, "MAX_UPLOADS", 2)
    with running({"speech": model}, max_streams=1, idle_s=4) as server, ExitStack() as exits:
        stalled, abandoned = (begin(server, PART + bytes(999)) for _ in range(2))
        exits.callback(stalled.close)
        eventually(lambda: server.metric("uploads") == 2)
        with pytest.raises(openai.InternalServerError) as full:
            create(server, wav(talk[0]))
        assert (full.value.status_code, full.value.response.headers["Retry-After"]) == (503, "2")
        abandoned.close()
        eventually(lambda: server.metric("uploads") == 1)
        assert results(server.vosk([talk[0]], sample_rate=16000)) == talk[1]
        assert refusal(stalled) == (408, "idle")
        assert create(server, wav(talk[0])).text == talk[1] and server.metric("uploads") == 0


def test_an_upload_that_is_abandoned_as_it_is_heard_is_heard_no_further(model):
    with running({"speech": model}) as server:
        body = PART + wav(bytes(2 * 4000 * 3600), 4000) + END
        connection = begin(server, body, len(body))
        eventually(lambda: server.metric("audio_seconds_total") > 0)
        connection.close()
        eventually(lambda: server.metric("uploads") == 0)
        assert server.metric("audio_seconds_total") < 1800
