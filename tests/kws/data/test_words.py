import io
import tarfile
from collections import Counter

import numpy as np
import pytest
import soundfile
from helpers import noise, write_list

from firstword import FirstwordError
from firstword.data import download
from firstword.data.negatives import piece_alignments, read_negatives
from firstword.kws.data.sources import Sources
from firstword.kws.data.words import parse_keywords, protocol_clips, read_words
from firstword.kws.job import KwsJob
from firstword.kws.recipe import load_kws_recipe


def write(root, *names, seconds=0.1):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(root / name, noise(round(16000 * seconds)), 16000)
    return root


def labels(words):
    return {clip.id: clip.text for clip in words.clips}


def test_keywords_are_taken_as_people_type_them():
    assert parse_keywords(" Yes, NO;hey_Jarvis ,yes,") == ["yes", "no", "hey jarvis"]
    with pytest.raises(FirstwordError, match="names no word"):
        parse_keywords(" , ")


def test_a_label_is_the_keywords_folder_in_any_spelling_and_at_any_depth(tmp_path, monkeypatch):
    write(tmp_path, "Hey-Jarvis/ann/1.WAV", "hey_jarvis/2.flac", "Cat/3.wav", "_Silence_/4.wav", "Cat/._3.wav")
    assert labels(read_words(tmp_path, "train", ["hey jarvis"])) == {
        "Hey-Jarvis/ann/1.WAV": "hey jarvis",
        "hey_jarvis/2.flac": "hey jarvis",
        "Cat/3.wav": "cat",
        "_Silence_/4.wav": "_silence_",
    }
    monkeypatch.chdir(tmp_path / "hey_jarvis")
    for folder in tmp_path / "hey_jarvis", type(tmp_path)("."):
        assert labels(read_words(folder, "train", ["hey jarvis"])) == {"2.flac": "hey jarvis"}


def test_a_folder_named_for_the_keyword_does_not_lend_its_name_to_other_words(tmp_path):
    write(
        tmp_path,
        "jarvis/0.wav",
        "jarvis/jarvis/1.wav",
        "jarvis/alexa/2.wav",
        "jarvis/talk/3.wav",
        "robot/ann/4.wav",
        "robot/Negatives/5.wav",
    )
    words = read_words(tmp_path / "jarvis", "train", ["jarvis"], apart=[tmp_path / "jarvis/talk", tmp_path])
    assert labels(words) == {"0.wav": "jarvis", "jarvis/1.wav": "jarvis", "alexa/2.wav": "alexa"}
    assert labels(read_words(tmp_path / "robot", "train", ["robot"])) == {
        "ann/4.wav": "robot",
        "Negatives/5.wav": "negatives",
    }


def test_other_words_keep_their_names_inside_a_folder_of_them(tmp_path):
    assert labels(read_words(write(tmp_path / "others", "cat/1.wav"), "test", ["dog"])) == {"cat/1.wav": "cat"}


def test_a_folder_with_the_keyword_in_its_name_is_refused_as_ambiguous(tmp_path):
    write(tmp_path, "computer/1.wav", "computer (2)/1.wav", "computers/1.wav")
    with pytest.raises(FirstwordError, match="'computer 2' is no keyword, but has 'computer' in it"):
        read_words(tmp_path, "train", ["computer"])
    assert len(read_words(tmp_path, "train", ["computer", "computer 2"]).clips) == 3


def test_speech_commands_keeps_its_splits_and_its_noise_apart(tmp_path):
    tmp_path /= "speech_commands"
    names = [f"{word}/{speaker}_nohash_0.wav" for word in ("yes", "no", "bed", "cat", "dog") for speaker in "abcd"]
    write(write(tmp_path, *names), "_background_noise_/tap.wav", seconds=20)
    (tmp_path / "validation_list.txt").write_bytes(b"\xef\xbb\xbf" + "\r\n\r\n".join(names[1::4]).encode())
    (tmp_path / "testing_list.txt").write_text("\n".join(names[2::4] + names[3::4]).replace("/", "\\"))
    train, valid, test = (read_words(tmp_path, split, ["yes", "no"]) for split in ("train", "dev", "test"))
    assert [{clip.speaker for clip in words.clips} for words in (train, valid, test)] == [{"a"}, {"b"}, {"c", "d"}]
    spans = [(piece.start_s, piece.end_s) for words in (train, valid, test) for piece in words.noise]
    assert spans == [(0, 16), (16, 18), (18, 20)]

    assert {clip.speaker for clip in read_words(tmp_path.parent, "train", ["yes", "no"]).clips} == {"a"}
    assert protocol_clips(test, ["computer"]) == test.clips
    assert {piece.path.parent.name for piece in read_negatives([tmp_path], "train", ["yes", "no"])}.isdisjoint(
        ["yes", "no"]
    )

    scored = protocol_clips(test, ["yes", "no"])
    counts = Counter(clip.text if clip.text in ("yes", "no", "_silence_") else "unknown" for clip in scored)
    assert counts == {"yes": 2, "no": 2, "unknown": 2, "_silence_": 2}
    assert all(18 <= clip.start_s < clip.end_s <= 20 for clip in scored if clip.text == "_silence_")


def test_speech_that_holds_a_keyword_is_no_negative_and_long_files_come_in_pieces(tmp_path):
    write(write(tmp_path, "a.wav", "b.wav", "c.wav"), "long.wav", seconds=130)
    texts = {"a": "Turn RIGHT, now", "b": "upright and bright", "c": "I know", "long": None}
    listing = write_list(tmp_path / "data.list", [{"wav": f"{key}.wav", "txt": text} for key, text in texts.items()])
    pieces = read_negatives([listing], "train", ["right", "up", "know"])
    assert [piece.path.stem for piece in pieces] == ["b", "long", "long", "long"]
    assert sum(len(piece.load().samples) for piece in pieces) == pytest.approx(130.1 * 16000, abs=2)
    assert sum(pieces.values()) == pytest.approx(130.1)

    (tmp_path / "a.ctm").write_text("long 1 10 1 early\nlong 1 100 1 late\n")
    last = piece_alignments(pieces, tmp_path / "a.ctm")[list(pieces)[-1]]
    assert last == [("late", pytest.approx(101 - 130 * 2 / 3))]


@pytest.fixture
def openslr(site):
    """Two miniature archives, and the list of what is asked for."""
    (site.folder / "31").mkdir()
    for part in "train-clean-5", "dev-clean-2":
        audio = io.BytesIO()
        soundfile.write(audio, np.zeros(1600), 16000, format="FLAC")
        with tarfile.open(site.folder / f"31/{part}.tar.gz", "w:gz") as archive:
            for name, data in ("1-2-0.flac", audio.getvalue()), ("1-2.trans.txt", f"1-2-0 {part}".encode()):
                member = tarfile.TarInfo(f"LibriSpeech/{part}/1/2/{name}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    return site.asked


def test_with_no_negatives_mini_librispeech_trains_and_calibrates_and_is_credited(openslr, words, tmp_path):
    job = KwsJob.read(load_kws_recipe("spotter"), ["kitchen"], Sources([words]), tmp_path / "out")
    assert [piece.text for side in (job.train, job.valid) for piece in side.negatives] == [
        "train-clean-5",
        "dev-clean-2",
    ]
    assert "LibriSpeech" in job.recipe.licences[0]


def test_mini_librispeech_is_downloaded_once(openslr):
    folders = download.mini_librispeech()
    assert [next(iter(read_negatives([folder], "train"))).text for folder in folders] == [
        "train-clean-5",
        "dev-clean-2",
    ]
    assert (download.mini_librispeech(), len(openslr)) == (folders, 2)


@pytest.mark.parametrize("fault", ["missing", "not an archive"])
def test_a_failed_download_is_one_line_and_the_next_try_works(openslr, tmp_path, fault):
    archive = tmp_path / "site/31/train-clean-5.tar.gz"
    whole = archive.read_bytes()
    archive.unlink() if fault == "missing" else archive.write_bytes(b"<html>Sign in to this network</html>")
    with pytest.raises(FirstwordError, match=r"cannot fetch Mini LibriSpeech.*give --negatives"):
        download.mini_librispeech()
    archive.write_bytes(whole)
    assert all(folder.is_dir() for folder in download.mini_librispeech())
