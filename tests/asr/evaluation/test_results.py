import numpy as np
import pytest
import soundfile
from helpers import noise

from firstword.asr.evaluation import tables
from firstword.asr.evaluation.results import evaluate
from firstword.asr.evaluation.run import evaluate_corpus
from firstword.asr.evaluation.scoring import normaliser_language, standardised, word_errors
from firstword.asr.evaluation.verdict import verdict
from firstword.asr.tokens import CharacterTokenizer
from firstword.data.text import unspoken_parts
from firstword.data.utterance import Utterance


@pytest.mark.parametrize(
    "reference",
    [
        "Mr. Smith didn't pay $5 in 6 minutes.",
        "[noise] mister smith didn’t pay five dollars <unk> in six minutes",
        "MISTER SMITH DIDNʼT PAY FIVE DOLLARS IN SIX MINUTES",
    ],
)
def test_a_score_does_not_depend_on_how_the_reference_is_written(reference):
    language = normaliser_language([reference], None)
    heard = "mister smith did not pay five dollars in six minutes"
    assert word_errors(standardised([reference], language), standardised([heard], language)).rate == 0


def test_other_scripts_keep_their_vowel_marks():
    assert standardised(["नमस्ते!"], normaliser_language(["नमस्ते!"], None))[0].strip() == "नमस्ते"


def test_tags_and_symbols_stay_out_of_a_vocabulary():
    assert unspoken_parts("[noise] a $ b <unk>") == ["[noise]", "<unk>", "$"]
    assert CharacterTokenizer.learn(["[noise] a $ b <unk>"]).tokens[2:] == ["a", "b", "▁"]


def test_a_missing_file_is_counted_and_few_utterances_have_no_interval(model, clips, tmp_path, capfd):
    utterances = [clips[0][0], clips[1][0], Utterance("gone", tmp_path / "gone.wav", "some words")]
    results = evaluate(model, utterances, rescore=False)
    assert "left out 1 of 3" in capfd.readouterr().err
    assert (results.summary()["wer"], results.summary()["wer_details"]["interval"]) == (0, None)
    assert "0.0 words in 100 are wrong" in verdict(results)[0] and "rests on only" in verdict(results)[-1]


def test_where_nothing_is_said_there_is_no_rate(model, clips):
    results = evaluate(model, [Utterance("a", clips[0][0].path, "", None, 0, 3)], rescore=False)
    assert results.summary()["wer"] is None and tables.accuracy_table(results)[1][1:3] == ["none", "none"]


def test_a_long_recording_is_heard_and_shown_in_pieces(model, clips, tmp_path, monkeypatch):
    soundfile.write(tmp_path / "long.wav", np.append(clips[0][1], noise(100 * 16000, level=1e-4)), 16000)
    (tmp_path / "long.txt").write_text(f"{clips[0][0].text} and more")
    lengths, accept_many, samples = [], model.accept_many, Utterance.samples
    monkeypatch.setattr(
        model, "accept_many", lambda s, blocks: lengths.extend(map(len, blocks)) or accept_many(s, blocks)
    )
    monkeypatch.setattr(Utterance, "samples", lambda each: lengths.append(len(got := samples(each))) or got)
    assert evaluate_corpus(model, tmp_path, None, None, tmp_path / "report.html").live.words.edits.sum() >= 2
    assert max(lengths) < 31 * 16000 < sum(lengths)
