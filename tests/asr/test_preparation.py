import gc
import hashlib
import sqlite3
import tracemalloc
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import pytest
import soundfile
from helpers import MINIATURE, noise, write_folder, write_list
from hypothesis import given
from hypothesis import strategies as st

from firstword import FirstwordError
from firstword.asr import job, preparation, selection
from firstword.asr.job import AsrJob
from firstword.asr.recipe_files import load_recipe
from firstword.data.corpus import read_corpus
from firstword.data.held_out import hold_out
from firstword.data.index import Entry, Index, build_index, store_facts
from firstword.data.utterance import Utterance

RECIPE = load_recipe("tiny", MINIATURE)


@pytest.fixture
def large(tmp_path, monkeypatch):
    """Writes a list of so many utterances. Ten count as large."""
    monkeypatch.setattr(preparation, "KEPT_FROM", 10)
    monkeypatch.setattr(huggingface_hub.constants, "HF_ASSETS_CACHE", str(tmp_path / "cache"))
    soundfile.write(tmp_path / "a.wav", noise(16000), 16000)

    def write(count, *more):
        lines = ({"key": n, "wav": "a.wav", "txt": "ab", "speaker": n % 50} for n in range(count))
        return write_list(tmp_path / f"{count}.list", [*lines, *more])

    return write


def read(path, recipe=RECIPE, has_teacher=False):
    return AsrJob.read(recipe, [path], None, Path(), has_teacher)


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 14)), min_size=2, max_size=80), st.booleans())
def test_the_index_splits_and_names_a_corpus_as_earlier_runs_did(rows, has_speakers):
    listed = [Utterance(f"\udce9{n}", Path("a"), "é", str(who) if has_speakers else None, n / 7) for n, who in rows]
    listed.append(Utterance("last", Path("a"), None, "0"))
    database = sqlite3.connect(":memory:")
    store_facts(database, build_index(database, (Entry(utterance, 1.0, 9) for utterance in listed), None))
    index, (train, valid) = Index(database), hold_out(list(dict.fromkeys(listed)))
    assert [[entry.utterance for entry in side] for side in (index.train, index.valid)] == [train, valid]
    assert [index.train[place].utterance for place in range(len(train))] == train
    named = repr([(u.id, u.text, u.start_s, u.end_s, 9) for u in train]).encode()
    assert index.facts.digest == f"{len(train)} utterances [{hashlib.sha256(named).hexdigest()[:12]}]"


def test_a_large_corpus_is_read_once_and_again_when_it_changes(large, monkeypatch, capsys):
    listing = large(99, {"wav": "missing.wav", "txt": "a"})
    first = list(read(listing).corpus.train)
    with monkeypatch.context() as patch:
        patch.setattr(selection, "duration_s", None)
        capsys.readouterr()
        assert list(read(listing).corpus.train) == first
        assert "left out 1 of 100 training utterances" in capsys.readouterr().err
    assert len(read(listing, has_teacher=True).corpus.train) == len(first)
    gc.collect()  # which closes those readings, as the end of their commands would
    assert len(read(large(99, {"wav": "a.wav", "txt": "new", "speaker": 0})).corpus.train) == len(first) + 1


def test_ten_times_the_corpus_takes_no_more_memory(large):
    peaks = []
    for listing in large(2500), large(25000):
        tracemalloc.start()
        read(listing, load_recipe("tiny", ["data.valid_utterances=2"]))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_tokens_learned_from_a_sample_still_have_every_character(large, monkeypatch):
    monkeypatch.setattr(job, "_TEXTS_FOR_TOKENS", 3)
    assert read(large(99, {"wav": "a.wav", "txt": "稀", "speaker": 0})).learn_tokens().tokens[2:] == ["a", "b", "稀"]


def test_a_long_recording_is_cut_at_its_pauses(tmp_path):
    folder = write_folder(tmp_path / "audio")
    sentences = [utterance.load().samples for utterance in read_corpus(folder, "train")] * 4
    padded = [np.pad(sentence, (0, 8000)) for sentence in sentences]
    whole = np.concatenate(padded)
    soundfile.write(folder / "long.flac", whole + noise(len(whole), level=1e-3), 16000)
    (folder / "long.txt").write_text("all that was said")
    corpus = read(folder).corpus
    pieces = [entry.utterance for entry in corpus.train if entry.piece]
    assert (len(corpus.whole), len(corpus.valid), {piece.text for piece in pieces}) == (11, 1, {None})
    assert [piece.start_s for piece in pieces] == [0, *(piece.end_s for piece in pieces[:-1])]
    assert pieces[-1].end_s == pytest.approx(len(whole) / 16000, abs=0.02)
    for piece in pieces[1:]:
        assert 5 < piece.end_s - piece.start_s <= 20
        assert np.abs(whole[int(16000 * piece.start_s) - 1600 :][:3200]).max() < 0.02

    alone = write_list(tmp_path / "a.list", [{"wav": str(folder / "long.flac"), "txt": "all"}])
    assert len(read(alone, has_teacher=True).corpus.train) == len(pieces) - 1
    with pytest.raises(FirstwordError, match="only a --teacher can label"):
        read(alone)
