import csv
import gzip
import io
import json
import tarfile

import lhotse
import numpy as np
import pytest
import soundfile
from helpers import noise, write_list
from hypothesis import given
from hypothesis import strategies as st

from firstword import FirstwordError
from firstword.data.corpus import read_corpus
from firstword.data.readers import wenetspeech
from firstword.kws.data.words import read_words


def read(path, split="train"):
    return [(each.path.name, each.text, each.start_s, each.end_s) for each in read_corpus(path, split)]


def saved(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="")
    return path


@pytest.mark.parametrize(
    "text",
    [
        'path,text\nx/a.wav,"one, two"\nx/b.wav,three\n',
        "\ufeffFile Name;Notes;Transcript\r\nx\\a.wav;-;one, two\r\n;;\r\n\r\nx\\b.wav;;three",
        'sep=,\nRecordings, June\n\nAUDIO , TEXT,,\nx/a.wav, "one, two",,\n  x/b.wav,three,,\n',
        "Audio\n\npath,text\nx/a.wav,one, two\nx/b.wav,three\n",
        '"sentence"\t"path"\n"one, two"\t"x/a.wav"\nthree\tx/b.wav\n',
        "x/a.wav|one, two\nx/b.wav|three\n",
        'x/a.wav,"one, two"\nx/b.wav,three\n',
        'path,"age, years",text,notes\nx/a.wav,31,"one, two",-\nx/b.wav,2,three,-\n',
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    for name in "ab":
        saved(tmp_path / f"x/{name}.wav", "")
    utterances = read_corpus(saved(tmp_path / "lists/deep/a.csv", text), "train")
    assert [(each.path, each.text) for each in utterances] == [
        (tmp_path / "x/a.wav", "one, two"),
        (tmp_path / "x/b.wav", "three"),
    ]


@given(
    texts=st.lists(st.text('ab ,;"\n你', min_size=1, max_size=8).filter(str.strip), min_size=1, max_size=4),
    delimiter=st.sampled_from(",;|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_a_table_gives_back_what_was_written(tmp_path_factory, texts, delimiter, quoting):
    rows = [["Text", "Path", "Start (s)", "End"], *([text, "a.wav", f"{n},5", n + 1] for n, text in enumerate(texts))]
    csv.writer(file := io.StringIO(), delimiter=delimiter, quoting=quoting).writerows(rows)
    table = saved(tmp_path_factory.mktemp("table") / "a.csv", file.getvalue())
    assert read(table) == [("a.wav", text.strip(), n + 0.5, n + 1) for n, text in enumerate(texts)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,text,sentence\na.wav,b,c", "line 1: text and sentence both give the text"),
        ('path,text\na.wav,fine\nb.wav,"open\nc.wav,more', "line 3: a quote is not closed"),
        ("text,path\n\none, two,a.wav", "line 3: it has more cells than the header"),
        ("path,start,text\na.wav,0:01,b", "line 2: start must be in seconds, not '0:01'"),
        ("path,text\n,b", "line 2: it names no audio file"),
        ("a.wav,one, two\nb.wav,three", "line 1: name its columns in a header"),
        ('[\n{"audio_filepath": "a.wav"}\n]', "one JSON array"),
        ("some notes", "a table needs a header"),
    ],
)
def test_an_unclear_table_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(FirstwordError, match=message):
        read(saved(tmp_path / "a.csv", text))


def test_common_voice_keeps_its_quotes_and_its_splits(tmp_path):
    saved(tmp_path / "clips/a.mp3", "")
    for split, sentence in ("train", '"Stop, he said'), ("test", "other"):
        saved(
            tmp_path / f"{split}.tsv",
            f"client_id\tpath\tsentence_id\tsentence\nme\ta.mp3\t1\t{sentence}\nyou\tb.mp3\t2\tgo\n",
        )
    first, second = read_corpus(tmp_path, "train")
    assert (first.path, first.text, first.speaker, second.text) == (
        tmp_path / "clips/a.mp3",
        '"Stop, he said',
        "me",
        "go",
    )
    assert read(tmp_path, "test")[0][1] == "other"


def test_keywords_take_a_tables_labels_before_its_transcripts(tmp_path):
    table = saved(tmp_path / "a.csv", "path,text,label\na.wav,hey there,Yes\n")
    assert (read_words(table, "train", ["yes"]).clips[0].text, read(table)[0][1]) == ("yes", "hey there")


def test_nemo(tmp_path):
    lines = [
        {"audio_filepath": "a.wav", "duration": 3, "text": "x"},
        {"audio_filepath": "a.wav", "duration": 2, "offset": 1},
    ]
    assert read(write_list(tmp_path / "a.json", lines)) == [("a.wav", "x", 0, None), ("a.wav", None, 1, 3)]


def test_kaldi_with_and_without_segments(tmp_path):
    saved(tmp_path / "train/wav.scp", "r1 my audio/a.wav\r\nr2\tb.wav\n")
    saved(tmp_path / "train/text", "r2 two words\nu1 one\nu2\n")
    assert read(tmp_path) == [("a.wav", None, 0, None), ("b.wav", "two words", 0, None)]
    saved(tmp_path / "train/segments", "u1 r2 0.5 1\nu2 r1 2 -1\n")
    saved(tmp_path / "train/utt2spk", "u1 me\n")
    assert read(tmp_path / "train/text") == [("b.wav", "one", 0.5, 1), ("a.wav", "", 2, None)]
    assert read_corpus(tmp_path, "train")[0].speaker == "me"
    saved(tmp_path / "train/text", "u1 one\nu1 other\n")
    with pytest.raises(FirstwordError, match="text, line 2: u1 is given twice"):
        read(tmp_path)


def test_a_wav_scp_alone_does_not_hide_the_transcripts_beside_it(tmp_path):
    for name, text in ("a.wav", ""), ("a.txt", "said"), ("wav.scp", "a a.wav"):
        saved(tmp_path / name, text)
    assert read(tmp_path) == [("a.wav", "said", 0, None)]


def test_commands_are_refused_and_never_run(tmp_path):
    command = f"touch {tmp_path / 'ran'}"
    sources = [{"type": "command", "source": command}, {"type": "url", "source": f"pipe:{command}"}]
    cuts = [{"id": "a", "duration": 1, "supervisions": [], "recording": {"id": "r", "sources": [s]}} for s in sources]
    for listing in [
        saved(tmp_path / "kaldi/wav.scp", f"a {command} |\n"),
        saved(tmp_path / "shards", f"pipe:{command} a.tar\n"),
        *(write_list(tmp_path / f"{index}.jsonl", [cut]) for index, cut in enumerate(cuts)),
    ]:
        with pytest.raises(FirstwordError, match=r"line 1: .*(never run|fetched or run)"):
            read(listing)
    assert not (tmp_path / "ran").exists()


def test_what_lhotse_writes_gives_the_audio_that_lhotse_loads(tmp_path):
    soundfile.write(tmp_path / "call.wav", np.stack([noise(48000, 1), noise(48000, 2)], 1), 16000)
    recording = lhotse.Recording.from_file(tmp_path / "call.wav")
    said = lhotse.SupervisionSegment("u", recording.id, 1.25, 0.5, channel=1, text="hello", speaker="me")
    cut = lhotse.MonoCut("c", 1, 2, 1, [said.with_offset(-1)], recording=recording)
    lhotse.CutSet([cut]).to_file(tmp_path / "cuts.jsonl.gz")
    lhotse.RecordingSet([recording]).to_file(tmp_path / "a_recordings.jsonl.gz")
    lhotse.SupervisionSet([said]).to_file(tmp_path / "a_supervisions.jsonl.gz")
    for name in "cuts", "a_recordings", "a_supervisions":
        (utterance,) = read_corpus(tmp_path / f"{name}.jsonl.gz", "train")
        assert (utterance.id, utterance.text, utterance.speaker) == ("u", "hello", "me")
        np.testing.assert_allclose(utterance.load().samples, recording.load_audio(1, 1.25, 0.5)[0], atol=1e-6)
    lhotse.CutSet([cut.perturb_speed(1.1)]).to_file(tmp_path / "fast.jsonl")
    with pytest.raises(FirstwordError, match="line 1: it has a Speed transform"):
        read(tmp_path / "fast.jsonl")
    (tmp_path / "cut.jsonl.gz").write_bytes(gzip.compress(b"{" * 99)[:-9])
    with pytest.raises(FirstwordError, match="not a whole gzip file"):
        read(tmp_path / "cut.jsonl.gz")


def test_shards_are_read_in_place(corpus, tmp_path):
    loose = read_corpus(corpus, "train")[:4]
    for name, mode, some in ("0.tar", "w", loose[:2]), ("1.tar", "w", loose[2:]), ("2.tar.gz", "w:gz", loose):
        with tarfile.open(tmp_path / name, mode) as shard:
            for file in (file for each in some for file in (each.path.with_suffix(".txt"), each.path)):
                shard.add(file, file.name)
    packed = read_corpus(saved(tmp_path / "data.list", "0.tar\r\n\r\n1.tar"), "train")
    assert [(u.id, u.text, u.load().key) for u in packed] == [(u.id, u.text, u.load().key) for u in loose]
    with pytest.raises(FirstwordError, match="gunzip a compressed shard"):
        read(tmp_path / "2.tar.gz")


@pytest.mark.parametrize("large_bytes", [10**8, 0])
def test_wenetspeech_by_split_or_by_subset(tmp_path, monkeypatch, large_bytes):
    monkeypatch.setattr(wenetspeech, "_LARGE_BYTES", large_bytes)
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "cache"))
    subsets = [["L", "M"], ["L"], ["DEV"], ["TEST_NET"], ["TEST_MEETING"], []]
    segments = [
        {"sid": "s", "begin_time": n, "end_time": n + 1, "text": str(n), "subsets": s} for n, s in enumerate(subsets)
    ]
    whole = json.dumps(
        {"dataset": "WenetSpeech", "audios": [{"path": "a.opus"}, {"path": "b.opus", "segments": segments}]}
    )
    file = saved(tmp_path / "WenetSpeech.json", whole)
    for path, split, texts in (
        (tmp_path, "train", "01"),
        (file, "dev", "2"),
        (file, "test", "34"),
        (file / "m", "train", "0"),
    ):
        assert read(path, split) == [("b.opus", text, int(text), int(text) + 1) for text in texts]
    if not large_bytes:
        with monkeypatch.context() as patch:
            patch.setattr(wenetspeech, "ijson", None)
            assert read(file, "dev") == [("b.opus", "2", 2, 3)]
    with pytest.raises(FirstwordError, match="no subset XL, but DEV, L, M"):
        read(file / "XL")
    with pytest.raises(FirstwordError, match="not all of it"):
        read(saved(file, whole[:-9]))
