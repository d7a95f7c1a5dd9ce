import firstword
from firstword.asr.export.precision import choose_precision
from firstword.data.corpus import read_corpus
from firstword.demo import CORPUS, TEST, TRAIN


def test_the_student_has_at_most_10_percent_wer_on_sentences_that_it_did_not_train_on(demo):
    trained, tested = ({utterance.text for utterance in read_corpus(path, "train")} for path in (TRAIN, TEST))
    assert trained.isdisjoint(tested)
    assert demo["utterances"] == len(tested)
    assert demo["wer"] <= 0.10
    assert "synthetic" in demo["stderr"]


def test_the_corpus_is_at_most_3_mb():
    assert sum(file.stat().st_size for file in CORPUS.glob("*.*")) <= 3_000_000


def test_both_precisions_are_measured_and_shown(demo_run):
    model = firstword.load(demo_run)
    measured = model.manifest.made["precisions"]
    assert set(measured) == {"int8", "float32"}
    assert model.manifest.precision == choose_precision(measured)
    assert measured["int8"]["cer"] < measured["float32"]["cer"] + 0.01
    assert f"{model.manifest.precision} (default)" in (demo_run / "report.html").read_text()


def test_int8_is_the_default_where_it_costs_few_errors_however_slow_the_training_machine_ran_it():
    def choice(wer, step_ms):
        int8 = {"wer": wer, "step_ms_1": step_ms, "step_ms_32": 10 * step_ms}
        return choose_precision({"int8": int8, "float32": {"wer": 0.05, "step_ms_1": 1, "step_ms_32": 10}})

    assert [choice(0.052, 0.5), choice(0.05, 1.2), choice(0.1, 0.5)] == ["int8", "int8", "float32"]
