"""Lists as other tools and people write them."""

import json

import pytest

from firstword import FirstwordError
from firstword.data.corpus import read_corpus
from firstword.data.ctm import read_ctm
from firstword.data.sound_digest import sound_digest
from firstword.data.utterance import Utterance


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "path,start_s,end_s,text\na.wav,1.5,2,hello there\n"),
        ("a.csv", "File;Start (ms);End (ms);Text\na.wav;1500;2000;hello there\nTotal;;500;\n"),
        ("a.csv", "file,label,utterance,start,duration_sec\na.wav,greeting,hello there,1.5,0.5\n"),
        ("a.csv", "utterance,path,text,start,end\nu1,a.wav,hello there,1.5,2\n,Total:,,,\n"),
        ("a.tsv", 'path\ttext\tstart\tend\na.wav\t"hello\nthere"\t1.5\t2\n'),
        ("a.json", json.dumps({"audio_filepath": "a.wav", "text": "hello there", "start": 1.5, "end": 2})),
        ("a.json", json.dumps({"wav": "a.wav", "text": "hello there", "offset": 1.5, "duration": 0.5})),
        ("metadata.csv", "file_name,transcription,start,end\na.wav,hello there,1.5,2\n"),
        ("metadata.jsonl", json.dumps({"file_name": "a.wav", "sentence": "hello there", "start": 1.5, "end": 2})),
    ],
)
def test_a_list_is_read_rightly_and_says_which_columns_it_used(tmp_path, capfd, name, content):
    (tmp_path / name).write_text(content)
    (only,) = read_corpus(tmp_path if name.startswith("metadata") else tmp_path / name, "train")
    assert (only.path.name, only.text, only.start_s, only.end_s) == ("a.wav", "hello there", 1.5, 2)
    assert "as the text" in capfd.readouterr().err


def test_a_quote_that_common_voice_leaves_open_swallows_no_row(tmp_path):
    (tmp_path / "a.tsv").write_text('path\tsentence\na.mp3\t"So it began\nb.mp3\tand ended."\n')
    assert [each.text for each in read_corpus(tmp_path / "a.tsv", "train")] == ['"So it began', 'and ended."']


@pytest.mark.parametrize("content", ["path,start_frame,text\na.wav,24000,hi\n", '{"wav": "a.wav", "start_ms": 1500}'])
def test_a_start_in_an_unknown_unit_is_refused(tmp_path, content):
    (tmp_path / "a").write_text(content)
    with pytest.raises(FirstwordError, match="the unit of 'start_"):
        read_corpus(tmp_path / "a", "train")


def test_word_times_in_milliseconds_are_refused(tmp_path):
    (tmp_path / "a.ctm").write_text("a 1 120 310 hello\na 1 430 280 there\n")
    with pytest.raises(FirstwordError, match="not in seconds"):
        read_ctm(tmp_path / "a.ctm")


def test_the_digest_of_a_sound_changes_with_one_byte_and_not_with_its_place(tmp_path):
    for name, content in {"a": bytes(99_999), "b": bytes(99_999), "c": bytes(70_000) + b"\1" + bytes(29_998)}.items():
        (tmp_path / name).write_bytes(content)
    a, b, c = (sound_digest([Utterance("", tmp_path / name)]) for name in "abc")
    assert a == b != c
