import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
from helpers import ROOT, play, text_of, words_of
from serving import EOF, WAIT_S, as_heard, pcm, pieces, results, running
from websockets import ConnectionClosed


@pytest.mark.parametrize("size", [321, 8000, 2**20])
def test_each_message_gets_one_reply_and_the_words_are_those_of_transcribe(server, model, talk, size):
    replies = server.vosk(pieces(talk[0], size), sample_rate=16000.0)
    words = [tuple(word.values()) for reply in replies for word in reply.get("result", [])]
    assert words == [(w.text, w.start, w.end, w.confidence) for w in words_of(play(model, as_heard(talk[0])))]
    assert results(replies) == talk[1]
    assert all(set(reply) in ({"partial"}, {"text", "result"}) for reply in replies)
    assert size > 8000 or any(reply.get("partial") for reply in replies)


def test_the_manuals_client_runs(server, talk, tmp_path, monkeypatch, capsys):
    manual = (ROOT / "docs/serving.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    soundfile.write("talk.wav", as_heard(talk[0]), 16000)
    exec(manual.split("```python")[1].split("```")[0].replace("2700", str(server.vosk_port)), {})
    assert results(map(json.loads, capsys.readouterr().out.splitlines())) == talk[1]


def test_a_client_that_sends_everything_first_gets_every_reply(server, talk):
    messages = [b"", *pieces(talk[0] * 4, 640), b"", EOF]
    with server.websocket() as client:
        for message in ['{"config": {"sample_rate": 16000}}', *messages]:
            client.send(message)
        replies = list(map(json.loads, client))
    assert len(replies) == len(messages)
    assert results(replies) == results(server.vosk([talk[0] * 4], sample_rate=16000))


def test_many_clients_at_their_own_rates_each_get_their_own_words(server, model, clips):
    def case(index):
        data, rate = pcm(np.repeat(clips[index][1], 1 + index % 3)), 16000 * (1 + index % 3)
        heard = results(server.vosk(pieces(data, 1000 + 333 * index), sample_rate=rate))
        return heard == text_of(play(model, as_heard(data), sample_rate=rate)) != ""

    with ThreadPoolExecutor(12) as pool:
        assert all(pool.map(case, range(12)))


def test_without_a_config_the_rate_is_8_khz(server, model, talk):
    slow = as_heard(talk[0])[::2].copy()
    assert results(server.vosk(pieces(slow.tobytes(), 4000))) == text_of(play(model, slow, sample_rate=8000)) != ""


def test_a_client_that_can_set_only_its_address_gets_its_rate_from_that_or_from_the_server(server, model, talk):
    assert results(server.vosk([talk[0]], "any/path?sample_rate=16000")) == talk[1]
    with running({"speech": model}, vosk_rate=16000) as wideband:
        assert results(wideband.vosk([talk[0]])) == talk[1]


def test_a_client_sets_its_own_silence(server, talk):
    ends = [
        len([each for each in server.vosk(pieces(talk[0], 3200), sample_rate=16000, **config) if each.get("text")])
        for config in ({}, {"endpoint_s": 9})
    ]
    assert ends == [2, 1]


@pytest.mark.parametrize("config", [{}, {"sample_rate": 44100}])
def test_a_wav_header_sent_as_audio_says_what_follows(server, talk, config):
    soundfile.write(file := io.BytesIO(), np.stack([as_heard(talk[0])] * 2, 1), 16000, format="WAV")
    data = file.getvalue()
    assert results(server.vosk([data[:3], data[3:30], *pieces(data[30:], 8001)], **config)) == talk[1]


def test_reset_gives_the_result_and_times_go_on(server, talk):
    *_, first, again, _, second = server.vosk([talk[0], '{"reset" : 1}', '{"reset":1}', talk[0]], sample_rate=16000)
    assert (first["text"], again) == (second["text"], {"text": ""})
    assert second["result"][0]["end"] - first["result"][0]["end"] == pytest.approx(len(talk[0]) / 32000, abs=1e-3)


def test_no_audio_and_no_word_times(server, talk):
    assert server.vosk([]) == [{"text": ""}]
    replies = server.vosk([talk[0]], sample_rate="16000", words=0, max_alternatives=0)
    assert [set(reply) for reply in replies] == [{"text"}] * 2


def test_a_phrase_list_is_that_streams_hotwords(server, model, clips):
    def with_hotwords(samples, phrases):
        return text_of(play(model, as_heard(pcm(samples)), hotwords=phrases))

    noisy = [(each.text, samples + 0.05 * np.sin(np.arange(len(samples)) ** 1.5)) for each, samples in clips]
    text, samples = next(pair for pair in noisy if with_hotwords(pair[1], [pair[0]]) != with_hotwords(pair[1], None))
    listed = server.vosk([pcm(samples)], sample_rate=16000, phrase_list=[text.upper(), "[unk]", "你好", ""])
    assert results(listed) == with_hotwords(samples, [text, *text.split()])  # as in Vosk, a vocabulary too
    assert results(server.vosk([pcm(samples)], sample_rate=16000)) == with_hotwords(samples, None)


def test_a_spotter_gives_each_keyword_as_a_result(server, wake_word):
    assert results(server.vosk(pieces(wake_word[1], 1280), "?model=wake", sample_rate=16000)) == wake_word[0]


@pytest.mark.parametrize(
    ("messages", "code", "cause"),
    [
        (["{"], "malformed", "JSON"),
        (["[]"], "malformed", "object"),
        (["[" * 100_000], "malformed", "JSON"),
        (['{"audio": "AAAA"}'], "malformed", "config, eof or reset"),
        (['{"config": {"sample_rate": "fast"}}'], "malformed", "config.sample_rate"),
        (['{"config": {"sample_rate": NaN}}'], "malformed", "sample rate"),
        (['{"config": {"sample_rate": 1}}'], "malformed", "sample rate"),
        (['{"config": {"phrase_list": [1]}}'], "malformed", "phrase_list"),
        ([json.dumps({"config": {"phrase_list": ["a"] * 10_001}})], "oversized", "10,000"),
        ([b"RIFF....WAVEfmt \x10\0\0\0\x07\0" + bytes(14) + b"data...."], "malformed", "not plain PCM"),
        ([b"\x1a\x45\xdf\xa3" + bytes(99)], "malformed", "this audio is WebM"),
        ([b"Og", b"gS\0" + bytes(99)], "malformed", "this audio is Ogg"),
        (['{"config": {"language": "de"}}'], "language", "but: en"),
        (['{"config": {"endpoint_s": 0}}'], "malformed", "endpoint"),
        ([bytes(640), '{"config": {"sample_rate": 48000}}'], "out-of-order", "before the audio"),
        ([bytes(2**20 + 1)], None, "exceeds limit of 1048576 bytes"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_message_gets_an_error_and_another_stream_goes_on(server, talk, messages, code, cause):
    with server.websocket() as good, server.websocket() as bad:
        good.send('{"config": {"sample_rate": 16000}}')
        good.send(talk[0][:20000])
        replies = []
        with pytest.raises(ConnectionClosed) as closed:
            for message in messages:
                bad.send(message)
            while True:
                replies.append(json.loads(bad.recv(WAIT_S)))
        if code:
            assert (replies[-1]["code"], closed.value.rcvd.reason) == (code, code)
            assert cause in replies[-1]["error"] and replies[-1]["text"] == ""
        else:
            assert closed.value.rcvd.code == 1009
            assert cause in closed.value.rcvd.reason
        good.send(talk[0][20000:])
        good.send(EOF)
        assert results(map(json.loads, good)) == talk[1]
