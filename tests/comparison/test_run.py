"""Each full-size recipe, shrunk, on a miniature of its corpus in the publisher's layout."""

import json
import shutil
import tarfile

import numpy as np
import pytest
import soundfile
from helpers import KWS_MINIATURE, MINIATURE, as_options, invoke, run_firstword, snapshot

import firstword
from firstword import FirstwordError
from firstword.asr.job import AsrJob
from firstword.asr.recipe_files import load_recipe
from firstword.asr.student.own_teacher import train_teacher
from firstword.data.corpus import read_corpus
from firstword.data.published import corpus_paths

SHRUNK = [*MINIATURE, "decoder.blocks=0", "data.workers=0"]
MANDARIN = ["你好", "世界", "再见"]


def pack(folder, archive, name):
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(archive, "w:gz") as file:
        file.add(folder, name)


def put(utterance, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, utterance.load().samples, 16000)


def test_aishell1_downloads_and_its_table_is_written_and_carried_on(corpus, site, tmp_path):
    root, clips, lines = tmp_path / "made/data_aishell", iter(read_corpus(corpus, "train")), []
    for speaker, (split, count) in enumerate({"train": 7, "dev": 2, "test": 3}.items()):
        for index in range(count):
            put(next(clips), tmp_path / f"made/{split}/S{speaker}/B{speaker}W{index}.wav")
            lines.append(f"B{speaker}W{index} {MANDARIN[index % 3]} {MANDARIN[speaker]}\n")
        pack(tmp_path / "made" / split, root / f"wav/S{speaker}.tar.gz", split)
    (root / "transcript").mkdir()
    (root / "transcript/aishell_transcript_v0.8.txt").write_text("".join(lines), encoding="utf-8")
    pack(root, site.folder / "33/data_aishell.tgz", "data_aishell")
    pack(root / "transcript", site.folder / "33/resource_aishell.tgz", "resource_aishell")

    out = tmp_path / "out"
    command = ["compare", "aishell1", "--out", out, "--steps", 2, "--seeds", 1, *as_options(SHRUNK), "--rows"]
    invoke(*command, "tab-80")
    before = snapshot(out / "runs")
    done = invoke(*command, "u2pp-320,tab-80", "--json")
    assert snapshot(out / "runs/tab-80") == before
    assert len(site.asked) == 2
    test, valid = map(json.loads, done.stdout.splitlines())
    assert (test["corpus"], test["caption"][:12], valid["caption"][:12]) == ("test", "3 utterances", "2 utterances")
    assert list(test["rows"]) == ["offline teacher", "u2pp-320", "tab-80"]
    assert test["rows"] == json.loads((out / "results.json").read_text())["test"]["rows"]
    assert "| TAB 80 ms | 1 |" in (out / "results.md").read_text(encoding="utf-8")
    assert (out / "plot-1.png").read_bytes()[1:4] == b"PNG"
    wide, distilled = (
        firstword.load(out / "runs" / run).manifest for run in ("u2pp-40/seed-0/model-320ms", "tab-80/seed-0")
    )
    assert (wide.timing.chunk_ms, distilled.timing.chunk_ms) == (320, 40)
    assert wide.made["teacher"] == distilled.made["teacher"]


def test_librispeech_downloads_and_trains(corpus, site, tmp_path):
    parts = [
        "train-clean-100",
        "train-clean-360",
        "train-other-500",
        "dev-clean",
        "dev-other",
        "test-clean",
        "test-other",
    ]
    for speaker, (part, clip) in enumerate(zip(parts, read_corpus(corpus, "train"), strict=False)):
        put(clip, file := tmp_path / f"made/{part}/{speaker}/1/{speaker}-1-0000.flac")
        file.with_name(f"{speaker}-1.trans.txt").write_text(f"{file.stem} {clip.text.upper()}\n")
        pack(tmp_path / "made" / part, site.folder / f"12/{part}.tar.gz", f"LibriSpeech/{part}")
    job = AsrJob.read(load_recipe("librispeech", SHRUNK, steps=2), [], None, tmp_path / "out", has_teacher=False)
    assert (len(job.corpus.train), len(job.valid)) == (3, 2)
    assert (train_teacher(job) / "tokens.model").is_file()
    assert [len(read_corpus(path, "test")) for path in corpus_paths("librispeech", [], None)[2]] == [1, 1]


def test_wenetspeech_trains_from_long_opus_files_and_has_two_tests(corpus, tmp_path):
    (tmp_path / "audio").mkdir()
    speech = np.concatenate([utterance.load().samples for utterance in read_corpus(corpus, "train")])
    soundfile.write(tmp_path / "audio/a.opus", speech, 16000, format="OGG", subtype="OPUS")
    subsets = ["L"] * 5 + ["DEV"] * 2 + ["TEST_NET", "TEST_MEETING", "TEST_MEETING"]
    segments = [
        {"sid": f"a_S{n}", "begin_time": 2 * n, "end_time": 2 * n + 1.5, "text": MANDARIN[n % 3], "subsets": [subset]}
        for n, subset in enumerate(subsets)
    ]
    (tmp_path / "WenetSpeech.json").write_text(json.dumps({"audios": [{"path": "audio/a.opus", "segments": segments}]}))
    recipe = load_recipe("wenetspeech", SHRUNK, steps=2)
    job = AsrJob.read(recipe, [tmp_path], None, tmp_path / "out", has_teacher=False)
    assert (len(job.corpus.train), len(job.valid), train_teacher(job).is_dir()) == (5, 2, True)
    assert [len(read_corpus(path, "test")) for path in corpus_paths("wenetspeech", [tmp_path], None)[2]] == [1, 2]
    with pytest.raises(FirstwordError, match="give --train its folder"):
        AsrJob.read(recipe, [], None, tmp_path / "out", has_teacher=False)


def test_speech_commands_downloads_and_two_jobs_share_its_rows(words, corpus, site, tmp_path):
    root, clips = tmp_path / "made", sorted(words.glob("*/*.wav"))
    names = ["yes", "no", "up", "down", "left", "right", "on", "off", "stop", "go", "bed"]
    for place, name in enumerate(names):
        (root / name).mkdir(parents=True)
        for index in range(7):
            shutil.copy(clips[(7 * place + index) % len(clips)], root / name / f"{index}_nohash_0.wav")
    for index, listing in enumerate(["validation_list.txt", "testing_list.txt"]):
        (root / listing).write_text("".join(f"{name}/{index}_nohash_0.wav\n" for name in names))
    pack(root, site.folder / "speech_commands_v0.02.tar.gz", ".")
    pack(root / "yes", site.folder / "speech_commands_test_set_v0.02.tar.gz", "yes")
    (train,), _, (test,) = corpus_paths("speech-commands-v2", [], None)
    assert (train.parent, test.name) == (test.parent, "speech_commands_test_set_v0.02")

    (rows := tmp_path / "rows.yaml").write_text(
        "baseline: a\nrows: {a: {set: {distill.future_free: 1}, main: true}, b: {set: {train.learning_rate: 1.0e+30}}}"
    )
    settings = as_options([*KWS_MINIATURE, "data.workers=0", "student.blocks=4", "teacher.steps=2", "train.steps=24"])
    options = ["--train", train, "--negatives", corpus, "--rows", rows, "--seeds", 2, "--jobs", 2, "--json", *settings]
    done = run_firstword("compare", "speech-commands-v2", *options, "--out", tmp_path / "out", text=True)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith("error: b/seed-0: student: training diverged")
    (row,) = json.loads(done.stdout.splitlines()[0])["rows"].values()
    assert row["seeds"] == 2
    assert {"accuracy", "frr_1", "frr_2", "parameters", "million_macs", "step_ms"} <= set(row["figures"])
