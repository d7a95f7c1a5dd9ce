import json
import shutil

import numpy as np
import onnx
import pytest
import soundfile
from helpers import KWS_MINIATURE, as_options, invoke, noise, run_firstword, snapshot

import firstword
from firstword import FirstwordError
from firstword.kws.data.sources import Sources
from firstword.kws.job import KwsJob
from firstword.kws.recipe import load_kws_recipe

NO_TEACHER = ["distill.logit=0", "distill.relation=0", "distill.bidirectional=0"]


@pytest.fixture(scope="module")
def common(words, corpus):
    data = ["--train", words, "--keywords", "Kitchen,bedroom", "--negatives", corpus]
    return [*data, "--steps", 6, *as_options(KWS_MINIATURE)]


@pytest.fixture(scope="module")
def run(common, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kws")
    invoke("teacher", "kws", *common, "--out", folder / "taught")
    done = invoke("distill", "kws", *common, "--teacher", folder / "taught", "--out", folder / "run", "--json")
    return folder / "run", json.loads(done.stdout), done.stderr


def test_the_demos_spotter_works_on_words_and_sentences_that_it_did_not_train_on(demo):
    stream = demo["keywords"]["stream"]
    assert demo["keywords"]["accuracy"] >= 0.9
    assert stream["frr"] <= 0.25
    assert stream["false_alarms"] <= 0.05 * stream["other_words"]


def test_thresholds_are_stored_and_too_few_hours_are_said_plainly(run):
    out, figures, stderr = run
    manifest = firstword.load(out).manifest
    assert [(row.false_alarms_per_hour, row.supported) for row in manifest.calibration.thresholds] == [
        (0.5, False),
        (1, False),
        (2, False),
    ]
    assert figures["stream"]["threshold"] == manifest.threshold == manifest.calibration.thresholds[0].threshold
    for text in stderr, (out / "report.html").read_text(), invoke("info", out).stdout:
        assert "too few hours of negatives to support 0.5 false alarms an hour" in text
    assert (out / "report.html").read_text().count("<img") == 3


def test_the_same_command_again_trains_nothing_and_another_is_refused(run, common):
    out, figures, _ = run
    before = snapshot(out / "model")
    again = invoke("distill", "kws", *common, "--teacher", out.parent / "taught", "--out", out, "--json")
    assert (json.loads(again.stdout), snapshot(out / "model")) == (figures, before)
    with pytest.raises(FirstwordError, match=r"holds another run \(--teacher"):
        invoke("distill", "kws", *common, "--out", out)


def test_distillation_changes_neither_the_graph_nor_its_cost(run, common, tmp_path):
    invoke("distill", "kws", *common, *as_options(NO_TEACHER), "--out", tmp_path)
    assert not (tmp_path / "teacher").exists()
    distilled, scratch = (onnx.load(folder / "model/spotter.onnx").graph for folder in (run[0], tmp_path))
    assert distilled.node == scratch.node
    assert [each.dims for each in distilled.initializer] == [each.dims for each in scratch.initializer]
    assert distilled.initializer != scratch.initializer


def test_the_papers_recipe_runs_with_its_own_student_and_every_other_term(words, corpus, tmp_path):
    settings = ["teacher.model=null", "teacher.batch_seconds=4", "train.batch_seconds=4", "train.validations=1"]
    settings += ["distill.future_free=1", "distill.feature=1", "distill.inter_sample=1"]
    data = ["--train", words, "--keywords", "kitchen", "--negatives", corpus, "--out", tmp_path]
    invoke("distill", "kws", *data, "--recipe", "plain", "--steps", 1, *as_options(settings))
    assert firstword.load(tmp_path).manifest.network.kind == "plain"
    (point,) = json.loads((tmp_path / "model/training.json").read_text())["student"]
    assert min(point[term] for term in ("logit", "relation", "future_free", "feature", "inter_sample")) > 0


def test_the_headline_figures_come_from_the_stream_not_the_clips(spotter, words, corpus, tmp_path):
    shutil.copytree(words, tmp_path / "words")
    shutil.copytree(words / "kitchen", tmp_path / "words/<b>cat")  # so that there are false alarms to list
    options = ["--negatives", corpus, "--threshold", 0.5, "--report", tmp_path / "report.html", "--json"]
    buried, clear = (
        json.loads(invoke("evaluate", spotter.folder, tmp_path / "words", "--snr", snr, *options).stdout)
        for snr in (-30, 30)
    )
    assert clear["accuracy"] == buried["accuracy"] > 0.7
    assert clear["stream"]["frr"] < 0.2 < 0.8 < buried["stream"]["frr"]
    assert clear["stream"]["false_alarms_during"]["<b>cat"] > 0
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;cat" in page
    assert "<b>" not in page
    assert f"it misses {100 * clear['stream']['frr']:.1f} keywords in 100" in page and "too often to listen" in page
    assert page.partition("<h2>False alarms")[2].count("<audio") == min(clear["stream"]["false_alarms"], 20)
    invoke("evaluate", spotter.folder, words, "--snr", -30, *options)
    assert "<audio" in (tmp_path / "report.html").read_text().split("<h2>Missed keywords")[1].split("<h2>")[0]
    with pytest.raises(FirstwordError, match="not a firstword report"):
        invoke("evaluate", spotter.folder, words, "--report", tmp_path / "words/kitchen/0.wav")


def test_one_recording_gives_no_rate_of_misses(spotter, words, tmp_path):
    (tmp_path / "kitchen").mkdir()
    shutil.copy(words / "kitchen/0.wav", tmp_path / "kitchen")
    printed = invoke("evaluate", spotter.folder, tmp_path).stdout
    assert printed.startswith("It is untested: 1 recording of") and "FRR" not in printed


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ("kitchn", "no folder is named for the keyword 'kitchn'; did you mean 'kitchen'?"),
        ("kitchen,empty", "Empty: it holds no usable audio of 'empty'"),
        ("kitchen,few", "'few' has 2 usable clips, and needs 5 or more"),
        ("kitchen,long", "long: it holds no usable audio of 'long'"),
    ],
)
def test_a_missing_empty_or_small_class_is_named_before_anything_is_fetched_or_written(
    words, tmp_path, keywords, message
):
    folder = shutil.copytree(words, tmp_path / "words")
    for name, count, seconds in ("Empty", 0, 0), ("few", 2, 0.5), ("long", 6, 3):
        (folder / name).mkdir()
        for index in range(count):
            soundfile.write(folder / name / f"{index}.wav", np.pad(noise(round(seconds * 16000)), 8000), 16000)
    arguments = ["distill", "kws", "--train", folder, "--keywords", keywords, "--out", tmp_path / "out"]
    with pytest.raises(FirstwordError) as raised:
        invoke(*arguments)
    assert message in str(raised.value)
    assert not (tmp_path / "out").exists()
    if keywords == "kitchn":
        done = run_firstword(*arguments, text=True)
        assert (done.returncode, done.stderr) == (1, f"error: {raised.value}\n")


def test_nothing_is_both_trained_and_validated_on_and_the_window_fits_a_long_phrase(corpus, tmp_path):
    (tmp_path / "open sesame").mkdir()
    for index in range(10):
        soundfile.write(tmp_path / f"open sesame/{index}.wav", np.pad(noise(90000, index), 200000), 48000)
    (tmp_path / "noise").mkdir()
    soundfile.write(tmp_path / "noise/hum.wav", noise(160000), 16000)
    sources = Sources(
        [tmp_path / "open sesame"],
        negatives=[corpus, tmp_path / "open sesame", tmp_path / "noise"],
        noise=[tmp_path / "noise"],
    )
    job = KwsJob.read(load_kws_recipe("spotter"), ["open sesame"], sources, tmp_path / "out")
    for part in "clips", "negatives", "noise":
        train, valid = ({each.source for each in getattr(side, part)} for side in (job.train, job.valid))
        assert train and valid and train.isdisjoint(valid)
    assert not any("sesame" in str(piece.path) for piece in job.train.negatives | job.valid.negatives)
    assert job.phrase_s == pytest.approx(1.875, abs=0.03)
    assert min(job.past_ms / 1000, job.mixers[0].window_samples / 16000) > 1.875 / 0.85


def test_one_bad_clip_never_stops_a_small_corpus(words, corpus, tmp_path):
    for bad in range(8):
        folder = shutil.copytree(words / "kitchen", tmp_path / f"{bad}/kitchen")
        soundfile.write(folder / f"{bad}.wav", np.zeros(16000), 16000)
        job = KwsJob.read(load_kws_recipe("spotter"), ["kitchen"], Sources([folder], negatives=[corpus]), tmp_path)
        assert (len(job.train.recordings), len(job.valid.recordings)) == (6, 1)


def test_a_corpus_with_none_of_the_keywords_gives_false_alarms_alone(words):
    stream = json.loads(invoke("evaluate", "computer", words, "--json").stdout)["stream"]
    assert (stream["frr"], stream["keywords"], stream["other_words"]) == (None, 0, 56)
