import random

import pytest
import soundfile
from helpers import noise, play

import firstword
from firstword.data.corpus import read_corpus
from firstword.data.utterance import Utterance
from firstword.evaluation.kws_results import confusion_matrix
from firstword.loading import BUILT_IN
from firstword.runtime.audio import load_audio
from firstword.training.recipe_files import load_kws_recipe


@pytest.mark.parametrize("name", ["commands", "computer"])
def test_a_built_in_model_is_small_calibrated_credited_and_made_by_its_recipe(name):
    model = firstword.load(name)
    assert sum(file.stat().st_size for file in model.folder.iterdir()) <= 250_000
    assert model.manifest.warning is None
    assert (model.folder / "README.md").is_file()
    recipe = load_kws_recipe(name).model_dump(mode="json", exclude={"data": {"workers"}, "teacher": {"model"}})
    assert model.manifest.made["recipe"] == recipe
    assert model.manifest.licences == recipe["licences"] != []


def test_a_users_bundle_comes_before_a_built_in_one_but_a_folder_of_recordings_does_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "computer").mkdir()
    assert firstword.load("computer").folder == firstword.load("Computer").folder == BUILT_IN / "computer"
    (tmp_path / "computer/model").symlink_to(BUILT_IN / "commands")
    assert "yes" in firstword.load("computer").keywords


def test_computer_wakes_on_held_back_recordings_and_on_nothing_else(speech):
    model, fired = firstword.load("computer"), {}
    for word in "computer", "jarvis":
        files = sorted((speech / "wake_words" / word).iterdir())
        random.Random(0).shuffle(files)  # as benchmarks/prepare_keywords.py does: the first hundred are held back
        fired[word] = [len(play(model, load_audio(file))) for file in files[:100]]
    assert fired["computer"].count(1) >= 95
    assert not any(fired["jarvis"])
    sentences = read_corpus(speech / "LibriSpeech/dev-clean-2", "dev")[::10]
    assert sum(len(play(model, sentence.load().samples)) for sentence in sentences) <= 1


def test_a_clip_of_loud_noise_is_silence_although_it_ends_abruptly(tmp_path):
    soundfile.write(tmp_path / "a.wav", noise(16000), 16000)
    assert confusion_matrix(firstword.load("commands"), [Utterance("a", tmp_path / "a.wav", "_silence_")])[0, 0] == 1
