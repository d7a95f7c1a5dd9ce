import pytest
import soundfile
from helpers import noise

from firstword import FirstwordError
from firstword.data.corpus import read_corpus


def write(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(root / name, noise(1600), 16000, format="WAV")


@pytest.mark.parametrize(
    ("train", "held", "split"),
    [
        *(("train", name, "dev") for name in ("valid", "val", "Validation", "eval", "dev_set")),
        *(("training", name, "test") for name in ("testing", "eval", "test-data")),
    ],
)
def test_a_held_out_folder_is_never_trained_on_and_is_named_as_it_is_chosen(tmp_path, capfd, train, held, split):
    write(tmp_path, f"{train}/a.wav", f"{held}/b.wav")
    assert [[each.path.stem for each in read_corpus(tmp_path, own)] for own in ("train", split)] == [["a"], ["b"]]
    assert f"reading {held}" in capfd.readouterr().err


def test_eval_is_not_taken_for_a_split_that_has_its_own_folder(tmp_path):
    write(tmp_path, "train/a.wav", "val/b.wav", "eval/c.wav")
    assert [read_corpus(tmp_path, split)[0].path.stem for split in ("dev", "test")] == ["b", "c"]
    write(tmp_path / "other", "val/b.wav", "eval/c.wav")
    with pytest.raises(FirstwordError, match="no train split"):
        read_corpus(tmp_path / "other", "train")


def test_each_kind_of_file_is_read_or_counted(tmp_path, capfd):
    write(tmp_path, *(f"a{suffix}" for suffix in (".3gp", ".m4b", ".avi", ".ts", ".wv", ".xyz")))
    assert len(read_corpus(tmp_path, "train")) == 5
    assert "left out 1 files that are not named as audio, such as 'a.xyz'" in capfd.readouterr().err
