"""Clients that stall, drop, rush or crowd. Time is counted in steps, never on a clock."""

import json
import select
import socket
import struct
import threading
import time
from contextlib import ExitStack

import pytest
from helpers import state_bytes
from hypothesis import given
from hypothesis import strategies as st
from serving import EOF, WAIT_S, audio_events, events_until_closed, eventually, pieces, results, running
from websockets import ConnectionClosed, InvalidStatus
from wyoming.event import read_event

import firstword
from firstword.serve import scheduler
from firstword.serve.scheduler import fair_shares

CONFIG = '{"config": {"sample_rate": 16000}}'
START = b'{"type": "audio-start", "data": {"rate": 16000, "width": 2, "channels": 1}}\n'
CHUNK = b'{"type": "audio-chunk", "data": {"rate": 16000, "width": 2, "channels": 1}, "payload_length": 4000}\n'


@pytest.fixture
def own(bundle):
    """A model with no other test's streams."""
    return firstword.load(bundle, precision="int8")


def spy(model, before=lambda: None):
    """The list to which each step's block lengths are added."""
    steps, accept_many = [], model.accept_many

    def accept(streams, blocks, rates, wait):
        before()
        steps.append(list(map(len, blocks)))
        return accept_many(streams, blocks, rates, wait)

    model.accept_many = accept
    return steps


def test_one_stops_mid_message_one_drops_and_the_third_is_served(own, talk):
    """A client that stalls or vanishes must not hold up the others."""
    with running({"speech": own}, idle_s=4) as server, server.tcp() as stuck, server.websocket() as stuck_too:
        stuck.sendall(START + CHUNK + bytes(4000) + CHUNK + bytes(99))
        stuck_too.send(bytes(4000))
        stuck_too.socket.sendall(b"\x82\xfe\x10\x00mask" + bytes(99))
        with server.tcp() as dropping, server.websocket() as dropping_too:
            dropping.sendall(START + CHUNK + bytes(4000))
            dropping_too.send(bytes(200_000))
            eventually(lambda: server.metric("streams") == 4)
            dropping.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            dropping_too.socket.shutdown(socket.SHUT_RDWR)

        assert results(server.vosk(pieces(talk[0], 8000), sample_rate=16000)) == talk[1]
        eventually(lambda: server.metric("streams") == 2)  # so the third did not wait for the stuck ones to be closed
        assert events_until_closed(stuck)[-1].data["code"] == "idle"
        assert json.loads([stuck_too.recv(WAIT_S) for _ in range(3)][-1])["code"] == "idle"
        eventually(lambda: server.metric("streams") == state_bytes(own) * (own.engine.name == "compiled") == 0)


def test_an_idle_client_still_gets_its_words(model, talk):
    with running({"speech": model}, idle_s=0.5) as server, server.websocket() as client:
        client.send(CONFIG)
        client.send(talk[0])
        replies = [json.loads(client.recv(WAIT_S)) for _ in range(3)]
    assert (results(replies), replies[-1]["code"]) == (talk[1], "idle")


def test_connections_of_both_protocols_share_a_step_and_a_file_does_not_hold_up_live_audio(own, monkeypatch):
    monkeypatch.setattr(scheduler, "measure_capacity", lambda *_: 20)
    began, gate = threading.Event(), threading.Event()
    steps = spy(own, lambda: (began.set(), gate.wait(WAIT_S)))
    with (
        running({"speech": own}) as server,
        server.websocket() as rushing,
        server.websocket() as live,
        server.tcp() as third,
    ):
        for client, size in (rushing, 2**20), (live, 1280):
            client.send(CONFIG)
            client.send(bytes(size))
            assert began.wait(WAIT_S)
        third.sendall(START + CHUNK + bytes(4000))
        eventually(lambda: server.metric("streams") == 3)
        gate.set()
        assert json.loads(live.recv(WAIT_S)) == json.loads(rushing.recv(WAIT_S)) == {"partial": ""}
    assert sum(map(sum, steps)) == 2**19 + 640 + 2000
    assert max(map(sum, steps)) <= 10 * 640
    assert sum(map(len, steps[:2])) >= 4
    assert all(len(step) == 1 for step in steps[2:] if step)  # a hang-up may add a step that only ends its stream


def test_audio_past_the_queues_limit_is_left_unread(own):
    gate = threading.Event()
    with running({"speech": own}) as server, server.tcp() as client:
        spy(own, lambda: gate.wait(WAIT_S))
        client.sendall(START)
        client.settimeout(1)
        with pytest.raises(TimeoutError):
            for _ in range(10_000):
                client.sendall(CHUNK + bytes(4000))
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.close()
        gate.set()


def test_a_client_that_never_reads_is_dropped(server):
    with server.tcp() as client, pytest.raises(OSError):
        for _ in range(200):
            client.sendall(json.dumps({"type": "ping", "data": {"text": "a" * 500_000}}).encode() + b"\n")
            time.sleep(0.02)
    assert 'firstword_errors_total{code="unread"} 1' in server.get("/metrics")[1]


def test_a_full_server_says_so_and_takes_a_stream_again_when_one_ends(model, spotter, talk, wake_word):
    with running({"speech": model, "wake": spotter}, max_streams=1) as server:
        with server.websocket() as first:
            first.send(CONFIG)
            first.send(talk[0])
            replies = [first.recv(WAIT_S)]
            with pytest.raises(InvalidStatus) as refused:
                server.websocket().__enter__()
            assert refused.value.response.status_code == 503
            assert b"full" in refused.value.response.body
            assert server.wyoming(audio_events(talk[0]), "transcript")[0].data["code"] == "full"
            assert server.get("/health") == (200, "ok\n")
            assert results(server.vosk([wake_word[1]], "?model=wake", sample_rate=16000)) == wake_word[0]
            first.send(EOF)
            assert results(map(json.loads, [*replies, *first])) == talk[1]
        assert results(server.vosk([talk[0]], sample_rate=16000)) == talk[1]


def test_a_place_is_taken_at_the_first_audio(model, talk):
    with running({"speech": model}, max_streams=1) as server, server.websocket() as late, server.websocket() as early:
        early.send(CONFIG)
        late.send(CONFIG)
        assert server.metric("streams") == 0
        early.send(bytes(640))
        assert json.loads(early.recv(WAIT_S)) == {"partial": ""}
        late.send(bytes(640))
        assert json.loads(late.recv(WAIT_S))["code"] == "full"


def test_a_stop_with_more_backlog_than_there_is_time_for_gives_the_text_so_far(own, talk, monkeypatch):
    monkeypatch.setattr("firstword.serve.connection.STOP_S", 3)
    monkeypatch.setattr(scheduler, "measure_capacity", lambda *_: 20)
    with ExitStack() as clients:
        with running({"speech": own}) as server:
            steps = spy(own, lambda: time.sleep(0.1))
            client = clients.enter_context(server.websocket())
            for message in CONFIG, talk[0].ljust(960_000, b"\0"), bytes(900_000):
                client.send(message)
            eventually(lambda: sum(map(sum, steps)) > len(talk[0]) / 2)
        assert results(map(json.loads, client)) == talk[1]
        assert (client.close_code, client.close_reason) == (1001, "stopping")
    assert sum(map(sum, steps)) < 450_000


def test_a_scheduler_that_dies_fails_the_health_check_and_its_streams(model, monkeypatch, caplog):
    with running({"speech": model}) as server, server.websocket() as client:
        monkeypatch.setattr(scheduler, "fair_shares", None)
        client.send(bytes(640))
        assert json.loads(client.recv(WAIT_S))["code"] == "internal"
        assert server.get("/health")[0] == 503
        with pytest.raises(InvalidStatus, match="500"):
            server.websocket().__enter__()
    caplog.clear()


def test_connections_past_the_limit_are_closed(model, monkeypatch):
    monkeypatch.setattr("firstword.serve.connection.SPARE_CONNECTIONS", 1)
    with running({"speech": model}, max_streams=1) as server, ExitStack() as stack:
        *_, wyoming = (stack.enter_context(server.tcp()) for _ in range(3))
        assert events_until_closed(wyoming)[0].data["code"] == "full"
        address = "127.0.0.1", server.vosk_port
        *_, vosk = (stack.enter_context(socket.create_connection(address, 5)) for _ in range(3))
        assert vosk.recv(1) == b""


def test_a_burst_of_small_messages_lets_others_in_between(server):
    with server.tcp() as bursting, server.tcp() as other, other.makefile("rb") as answers:
        bursting.sendall(b'{"type": "x"}\n' * 60_000 + b"?\n")
        for _ in range(20):
            other.sendall(b'{"type": "ping"}\n')
            assert read_event(answers).type == "pong"
        assert not select.select([bursting], [], [], 0)[0]
        assert events_until_closed(bursting)[0].data["code"] == "malformed"


def test_a_server_that_has_fallen_behind_takes_no_more(own):
    with running({"speech": own}, max_streams=99) as server, server.websocket() as first:
        spy(own, lambda: time.sleep(1))
        for _ in range(4):
            first.send(bytes(640))
            first.recv(WAIT_S)
        with pytest.raises(InvalidStatus, match="503"):
            server.websocket().__enter__()


def test_a_fault_in_a_step_ends_its_streams_and_logs_no_content(own, talk, caplog):
    with running({"speech": own}) as server, server.websocket() as client:
        faults = [ValueError("what was said"[::-1])]

        def fail():
            if faults:
                raise faults.pop()

        spy(own, fail)
        client.send(bytes(640))
        assert json.loads(client.recv(WAIT_S))["code"] == "internal"
        with pytest.raises(ConnectionClosed, match="1011"):
            client.recv(WAIT_S)
        assert results(server.vosk([talk[0]], sample_rate=16000)) == talk[1]
    assert "ValueError" in caplog.text
    assert "dias" not in caplog.text
    caplog.clear()


@given(needs=st.lists(st.integers(0, 50), max_size=20), budget=st.integers(-5, 100))
def test_shares_stay_within_the_budget_and_nobody_starves(needs, budget):
    shares = fair_shares(needs, budget)
    assert all(1 <= share <= max(need, 1) for share, need in zip(shares, needs, strict=True))
    assert sum(shares) == max(min(sum(max(need, 1) for need in needs), budget), len(needs))
