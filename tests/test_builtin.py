import json
import os
import random

import pytest
import soundfile
from helpers import noise, play, run_firstword

import firstword
from firstword.asr.convert.families.transducer import TdtTeacher
from firstword.asr.convert.recipe import ConvertRecipe
from firstword.data.corpus import read_corpus
from firstword.data.utterance import Utterance
from firstword.kws.evaluation.results import clip_verdicts
from firstword.kws.recipe import KwsRecipe, load_kws_recipe
from firstword.loading import BUILT_IN
from firstword.runtime import bundle
from firstword.runtime.audio import load_audio
from firstword.runtime.building.template import read_template
from firstword.training.recipe_files import read_recipe


@pytest.mark.parametrize("name", ["commands", "computer"])
def test_a_built_in_model_is_small_calibrated_credited_and_made_by_its_recipe(name):
    model = firstword.load(name)
    assert sum(file.stat().st_size for file in model.folder.iterdir()) <= 250_000
    assert model.manifest.warning is None
    assert (model.folder / "README.md").is_file()
    assert KwsRecipe.model_validate(model.manifest.made["recipe"]) == load_kws_recipe(name)
    assert model.manifest.licences == load_kws_recipe(name).licences != []


def test_parakeet_is_small_credited_made_by_its_recipe_and_fits_its_base():
    folder = BUILT_IN / "parakeet"
    manifest, base = bundle.read_manifest(folder), read_template(folder).base
    assert sum(file.stat().st_size for file in folder.iterdir()) <= 35_000_000
    recipe = read_recipe(ConvertRecipe, "parakeet-tdt", ["adapters.start=quick"], None, TdtTeacher.recipe_defaults)
    assert ConvertRecipe.model_validate(manifest.made["recipe"]) == recipe
    assert base.repo == manifest.made["teacher"]["name"]
    assert base.bytes > 4 * 0.99 * manifest.parameters
    for credit in "NVIDIA", "LibriSpeech", "Common Voice", "CC BY 4.0":
        assert credit in (folder / "README.md").read_text()
        assert credit in " ".join(manifest.licences)


def test_parakeet_is_the_default_and_is_described_and_refuses_to_rescore_without_being_built(tmp_path):
    offline = {"env": os.environ | {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}, "text": True}
    facts = json.loads(run_firstword("info", "en", "--json", **offline).stdout)
    assert (facts["chunk_ms"], facts["lookahead_ms"], facts.pop("language")) == (160, 320, "en")
    assert json.loads(run_firstword("info", "parakeet", "--json", **offline).stdout) == facts
    soundfile.write(tmp_path / "a.wav", noise(1600), 16000)
    refusal = run_firstword("transcribe", tmp_path / "a.wav", "--rescore", **offline).stderr
    assert refusal == "error: parakeet: this model has no attention decoder, so it cannot rescore\n"
    refusal = run_firstword("transcribe", tmp_path / "a.wav", "--model", "en", "--language", "fr", **offline).stderr
    assert refusal.startswith("error: this model is held to the language en; `parakeet` writes others")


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
    verdicts = clip_verdicts(firstword.load("commands"), [Utterance("a", tmp_path / "a.wav", "_silence_")])
    assert verdicts.tolist() == [[0, 0]]
