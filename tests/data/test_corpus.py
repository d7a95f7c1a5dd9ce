import json

import pytest
from helpers import write_list
from hypothesis import given
from hypothesis import strategies as st

from firstword import FirstwordError
from firstword.data.corpus import read_corpus
from firstword.data.held_out import hold_out
from firstword.data.utterance import Utterance


def make(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8", newline="")
    return root


def read(path, split="train"):
    return [(utterance.id, utterance.text) for utterance in read_corpus(path, split)]


def test_a_folder_as_people_save_it(tmp_path):
    files = {"a.WAV": "", "a.TXT": "\ufeffhello\r\n\r\nthere\r\n", "x/a.mp3": "", "x/._a.mp3": "", "notes.md": ""}
    make(tmp_path, files | {"x/b.1.flac": "", "x/b.1.txt": ""})
    (tmp_path / "x" / "loop").symlink_to(tmp_path)
    assert read(tmp_path) == [("a", "hello there"), ("x/a", None), ("x/b.1", "")]


def test_names_that_differ_only_in_case_keep_their_own_transcripts(tmp_path):
    make(tmp_path, {"Ab.wav": "", "Ab.txt": "one", "aB.wav": "", "aB.txt": "two", "ab.wav": ""})
    if len(list(tmp_path.iterdir())) < 5:
        pytest.skip("this file system ignores case")
    assert read(tmp_path) == [("Ab", "one"), ("aB", "two"), ("ab", None)]


def test_librispeech_gives_only_the_split_asked_for(tmp_path):
    for speaker, subset in enumerate(["train-clean-100", "dev-other", "test-clean"]):
        chapter = f"LibriSpeech/{subset}/{speaker}/7/{speaker}-7"
        make(tmp_path, {f"{chapter}-0000.flac": "", f"{chapter}.trans.txt": f"{speaker}-7-0000 SAID IN {subset}\n"})
    for root in tmp_path / "LibriSpeech", tmp_path:
        assert read(root) == [("0-7-0000", "SAID IN train-clean-100")]
        assert read(root, "test") == [("2-7-0000", "SAID IN test-clean")]
    assert read(tmp_path / "LibriSpeech" / "dev-other") == [("1-7-0000", "SAID IN dev-other")]


def test_aishell_from_its_root_or_a_split(tmp_path):
    files = {"wav/train/S1/A.wav": "", "wav/train/S1/B.wav": "", "wav/test/S2/C.wav": ""}
    make(tmp_path, files | {"transcript/aishell_transcript_v0.8.txt": "A 你好  世界\nC 再见\n"})
    assert read(tmp_path) == [("A", "你好 世界"), ("B", None)]
    assert read(tmp_path, "test") == read(tmp_path / "wav" / "test") == [("C", "再见")]
    with pytest.raises(FirstwordError, match="no dev split"):
        read(tmp_path, "dev")


def test_real_librispeech_and_aishell(speech):
    english, mandarin = read_corpus(speech / "LibriSpeech", "dev"), read_corpus(speech / "data_aishell", "train")
    assert (len(english), len(mandarin)) == (1089, 300)
    assert all(utterance.text and utterance.speaker for utterance in english + mandarin)


@given(
    texts=st.lists(st.text(max_size=9), min_size=1, max_size=4),
    mark=st.sampled_from(["", "\ufeff"]),
    newline=st.sampled_from(["\n", "\r\n", "\n \n"]),
    escaped=st.booleans(),
)
def test_a_data_list_gives_back_what_was_written(tmp_path_factory, texts, mark, newline, escaped):
    lines = [
        {"key": n, "WAV": "x\\a.wav", "txt": text, "start": n, "end": n + 0.5, "extra": []}
        for n, text in enumerate(texts)
    ]
    folder = tmp_path_factory.mktemp("list")
    make(folder, {"data.list": mark + newline.join(json.dumps(line, ensure_ascii=escaped) for line in lines)})
    expected = [Utterance(str(n), folder / "x" / "a.wav", text, None, n, n + 0.5) for n, text in enumerate(texts)]
    assert read_corpus(folder / "data.list", "train") == read_corpus(folder, "train") == expected


@pytest.mark.parametrize(
    ("line", "cause"), [({"key": "a"}, "wav: Field required"), ({"wav": "a", "start": 2, "end": 1}, "must be after")]
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    with pytest.raises(FirstwordError, match=f"line 2: .*{cause}"):
        read(write_list(tmp_path / "a.list", [{"wav": "a.wav"}, line]))


def test_other_encodings_and_empty_folders_are_named(tmp_path):
    with pytest.raises(FirstwordError, match="no audio found"):
        read(tmp_path)
    (tmp_path / "a.list").write_text('{"wav": "a.wav"}', encoding="utf-16")
    with pytest.raises(FirstwordError, match="not UTF-8"):
        read(tmp_path / "a.list")


@pytest.mark.parametrize("speakers", [2, 40])
def test_holding_out_parts_the_corpus_by_speaker_where_it_can(tmp_path, speakers):
    utterances = [Utterance(str(n), tmp_path, speaker=str(n % speakers)) for n in range(200)]
    train, valid = hold_out(utterances)
    assert (len(valid), set(train) | set(valid), len(train)) == (10, set(utterances), 190)
    assert {u.speaker for u in train}.isdisjoint(u.speaker for u in valid) == (speakers == 40)
