import json
import os
import re
import select
import shlex
import signal
import subprocess
import sys
import threading
import types

import numpy as np
import pytest
import soundfile
import typer.main
from helpers import FIRSTWORD, invoke, run_firstword, snapshot
from typer.testing import CliRunner

from firstword.cli.main import app
from firstword.cli.transcribe import hotword_options
from firstword.demo import ALIGNMENTS, TEST
from firstword.kws.recipe import load_kws_recipe


def json_lines(*arguments, **options):
    done = run_firstword(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture
def wav(clips, tmp_path):
    soundfile.write(tmp_path / "a b.wav", clips[0][1], 16000)
    return tmp_path / "a b.wav"


def test_a_file_and_a_pipe_give_the_same_words(bundle, clips, wav):
    (from_file,) = json_lines("transcribe", wav, "--model", bundle)
    assert (from_file["audio"], from_file["text"]) == (str(wav), clips[0][0].text)
    assert set(from_file["words"][0]) == {"text", "start", "end", "emitted_at", "confidence"}
    raw = soundfile.read(wav, dtype="int16")[0].tobytes()
    for options, data in ([], wav.read_bytes()), (["--raw-rate", 16000], raw):
        assert json_lines("transcribe", "-", "--model", bundle, *options, input=data) == [from_file | {"audio": "-"}]


@pytest.mark.parametrize(("kind", "start"), [("srt", "1\n00:00:0"), ("VTT", "WEBVTT\n\n00:00:0")])
def test_subtitles_with_hotwords_from_a_file_as_people_save_it(bundle, clips, wav, kind, start):
    listed = wav.with_suffix(".txt")
    listed.write_text(f"\r\n {clips[0][0].text.title()} \r\n\r\n", encoding="utf-8-sig")
    done = run_firstword("transcribe", wav, "-m", bundle, "--format", kind, "--hotword-file", listed, text=True)
    assert done.stdout.startswith(start)
    assert done.stdout.split("-->")[1].split()[1:] == clips[0][0].text.split()


def test_a_pipe_is_answered_while_it_is_still_open(bundle, clips, wav):
    header = wav.read_bytes()[:40] + b"\xff\xff\xff\xff"  # of unknown length, as a recorder writes it
    audio = np.pad(soundfile.read(wav, dtype="int16")[0], (0, 24000)).tobytes()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([FIRSTWORD, "transcribe", "-", "--model", bundle], **pipes) as process:
        process.stdin.write(header + audio)
        process.stdin.flush()
        assert select.select([process.stdout], [], [], 30)[0]
        assert process.stdout.readline().decode().strip() == clips[0][0].text


def test_the_microphone_is_heard_until_ctrl_c_and_the_last_words_are_kept(bundle, clips, monkeypatch):
    class InputStream:
        """Delivers a sentence, then Ctrl-C, then silence too short for an endpoint."""

        def __init__(self, callback, **_):
            self.callback = callback

        def __enter__(self):
            self.callback(clips[0][1][:, None])
            threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
            threading.Timer(1.5, self.callback, (np.zeros((320, 1), np.float32),)).start()

        def __exit__(self, *_):
            pass

    device = types.SimpleNamespace(
        InputStream=InputStream, PortAudioError=OSError, query_devices=lambda kind: {"default_samplerate": 16000.0}
    )
    monkeypatch.setitem(sys.modules, "sounddevice", device)
    done = CliRunner().invoke(app, ["transcribe", "--mic", "--model", str(bundle)])
    assert (done.exit_code, done.stdout) == (0, f"{clips[0][0].text}\n")


def test_bad_files_get_a_line_each_and_the_others_are_done(bundle, clips, wav):
    (wav.parent / "empty.wav").touch()
    (wav.parent / "broken.wav").write_bytes(wav.read_bytes()[:20])
    soundfile.write(wav.parent / "nothing.wav", np.zeros(0), 16000)
    names = ["missing.wav", "empty.wav", "broken.wav", wav.name, "nothing.wav"]
    done = run_firstword("transcribe", *names, "--model", bundle, "--rescore", text=True, cwd=wav.parent)
    assert done.returncode == 1
    assert done.stdout == f"a b.wav\t{clips[0][0].text}\nnothing.wav\t\n"
    assert [line.split(": ")[1] for line in done.stderr.splitlines()] == names[:3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["distill", "asr", "--train", TEST, "--out", "out", "--set", "train.step=1"], "did you mean train.steps?"),
        (["distill", "asr", "--train", "nowhere", "--out", "out"], "nowhere: no such file or folder"),
        (["transcribe", "a.wav", "b.wav", "--format", "srt"], "give one input"),
        (["info", "nowhere"], "nowhere: no such folder"),
        (["transcribe", "--model", "nowhere"], "give audio files"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(tmp_path, arguments, message):
    done = run_firstword(*arguments, text=True, cwd=tmp_path)
    (line,) = done.stderr.splitlines()
    assert message in line
    assert (done.returncode, done.stdout, list(tmp_path.iterdir())) == (1, "", [])


def test_a_folder_that_holds_another_run_gets_one_line_and_is_left_alone(demo_run):
    before = snapshot(demo_run)
    done = run_firstword("distill", "asr", "--train", TEST, "--out", demo_run, text=True)
    columns, line = done.stderr.splitlines()
    assert "'txt' as the text" in columns and "holds another run" in line
    assert (done.returncode, snapshot(demo_run)) == (1, before)


def test_evaluate_info_and_bench_print_their_json(demo):
    bundle = demo["model"]
    (scores,) = json_lines("evaluate", bundle, TEST, "--alignments", ALIGNMENTS)
    assert (scores["wer"], scores["rescored"]["cer"]) == (demo["wer"], demo["rescored"]["cer"])
    assert all(-500 < scores[key]["p50"] <= scores[key]["p90"] < 900 for key in ("word_delay_ms", "ftd_ms", "ltd_ms"))

    (info,) = json_lines("info", bundle)
    assert [info[key] for key in ("task", "chunk_ms", "lookahead_ms", "left_context_ms")] == ["asr", 40, 37.5, 2560]
    rows = json_lines("bench", bundle, "--steps", 3, "--streams", 2)
    assert [(row["precision"], row["streams"]) for row in rows] == [("int8", 2), ("float32", 2)]


def test_help_loads_no_large_package():
    code = "import sys; from firstword.cli.main import app; app(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1].split()
    assert "typer" in loaded
    assert not {"torch", "numpy", "onnxruntime", "av", "pydantic", "huggingface_hub"} & set(loaded)


def test_each_commands_help_has_an_example_that_parses_and_no_python_types():
    assert invoke("--version").stdout.startswith("firstword 0.")
    assert "..." not in invoke("--help").stdout.partition("Commands:")[2]
    root = typer.main.get_command(app)
    for name, command in root.commands.items():
        for path in [[name, each] for each in getattr(command, "commands", [])] or [[name]]:
            text = invoke(*path, "--help").stdout
            assert not re.search(r"<(str|int|float|path|list)\b", text), path
            example = shlex.split(text.partition("Example:")[2])
            assert example[: 1 + len(path)] == ["firstword", *path]
            assert all(word in text.partition("Example:")[0] for word in example if word.startswith("--"))


def test_commas_part_hotwords_and_yes_is_a_keyword():
    assert hotword_options(["a b,c", "d"], None, None)["hotwords"] == ["a b", "c", "d"]
    assert [load_kws_recipe("spotter", [f"keywords={each}"]).keywords for each in ("yes", "[no,on]")] == [
        "yes",
        "no,on",
    ]
