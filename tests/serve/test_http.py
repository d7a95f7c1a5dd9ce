import json

import pytest
from serving import EOF, WAIT_S, running
from websockets import InvalidStatus


def status(server, query="", **options):
    try:
        with server.websocket(query, **options) as client:
            client.send(EOF)
            assert json.loads(client.recv(WAIT_S)) == {"text": ""}
            return 101
    except InvalidStatus as error:
        return error.response.status_code


@pytest.mark.parametrize(
    ("host", "origin", "expected"),
    [
        ("127.0.0.1", None, 101),
        ("speech.example", None, 101),
        ("127.0.0.1", "http://127.0.0.1:{}", 101),
        ("localhost", "http://localhost:{}", 101),
        ("127.0.0.1", "https://other.example", 403),
        ("localhost", "http://localhost:1", 403),
        ("localhost", "null", 403),
        ("rebound.example", "http://rebound.example:{}", 403),
        ("localhost", "http://[", 400),
    ],
)
def test_a_page_of_another_origin_is_refused(server, host, origin, expected):
    assert status(server, host=host, origin=origin and origin.format(server.vosk_port)) == expected


def test_a_library_that_gives_the_server_as_its_origin_is_no_page(server):
    origins = f"http://speech:{server.vosk_port}", "http://other"
    assert [status(server, host="speech", origin=each, user_agent_header=None) for each in origins] == [101, 403]


def test_a_name_that_was_pointed_at_loopback_reads_nothing(server):
    assert [server.get(path, Host="rebound.example")[0] for path in ("/", "/metrics", "/models")] == [403] * 3


def test_an_allowed_origin_and_a_token(model):
    with running({"speech": model}, token="sé/+cret", origins=("https://app.example",)) as server:
        right = "?token=s%C3%A9%2F%2Bcret"
        assert [status(server, query) for query in ("", "?token=", "?token=s", right)] == [401, 401, 401, 101]
        assert status(server, right, origin="https://app.example") == 101
        assert status(server, right, origin="https://app.example.evil.example") == 403
        paths = "/", "/health", "/metrics", "/models", f"/metrics{right}"
        assert [server.get(path)[0] for path in paths] == [200, 200, 401, 401, 200]
        assert server.get("/", Host="app.example")[0] == 200
    with running({"speech": model}, token="secret") as server:
        assert [status(server, additional_headers={"Authorization": f"Bearer {t}"}) for t in ("secret", "x")] == [
            101,
            401,
        ]


def test_only_the_pages_own_files_and_known_models_are_served(server):
    assert [server.get(path)[0] for path in ("/page.js", "/../http.py", "/page/page.js")] == [200, 404, 404]
    assert status(server, "?model=other") == 404
    assert [(each["name"], each["task"]) for each in json.loads(server.get("/models")[1])] == [
        ("speech", "asr"),
        ("wake", "kws"),
    ]


def test_the_metrics_count_streams_audio_steps_and_lag(model, talk):
    with running({"speech": model}) as server:
        server.vosk([talk[0][:32000], talk[0][32000:]], sample_rate=16000)
        assert server.metric("audio_seconds_total") == pytest.approx(len(talk[0]) / 32000)
        assert server.metric("lag_seconds_count") == 2 < server.metric("step_seconds_count")
        assert server.metric("streams") == 0 < server.metric("capacity_streams")
