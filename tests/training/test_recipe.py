import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firstword import FirstwordError
from firstword.asr.convert.recipe import ConvertRecipe
from firstword.asr.recipe_files import load_recipe
from firstword.asr.student.recipe import StudentRecipe
from firstword.kws.recipe import KwsRecipe, load_kws_recipe


@pytest.mark.parametrize("name", [path.stem for path in StudentRecipe.built_in.glob("*.yaml")])
def test_built_in_recipes_stream_at_40_ms(name):
    assert load_recipe(name).streaming.chunk_ms == 40


def test_a_keyword_setting_leaves_its_sections_other_defaults_alone():
    changed = load_kws_recipe("spotter", ["train.clip=1"])
    assert changed.train == KwsRecipe().train.model_copy(update={"clip": 1}) != StudentRecipe().train
    assert load_kws_recipe("spotter", ["calibration.snr_db=[30, 10]"]).calibration.snr_db == (10, 30)
    with pytest.raises(FirstwordError, match="the built-in recipes are commands, computer, demo, plain, spe"):
        load_kws_recipe("small")


def test_a_file_builds_on_its_base_and_settings_on_the_file(tmp_path):
    (tmp_path / "a.yaml").write_bytes(
        b"\xef\xbb\xbfbase: u2pp\r\nencoder:\r\n  blocks: 2\r\nloss:\r\ntrain.clip: 1e-1\r\n"
    )
    recipe = load_recipe(str(tmp_path / "a.yaml"), ["encoder.heads = 8", "augment.speeds=[1]"], steps=7)
    assert (recipe.encoder.blocks, recipe.encoder.width, recipe.encoder.heads, recipe.train.clip) == (2, 256, 8, 0.1)
    assert (recipe.train.steps, recipe.teacher.steps, recipe.augment.speeds) == (7, 7, [1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("distill: {tab: 80}", "unknown key distill.tab; did you mean distill.tab_ms?"),
        ("tab_ms: 80", "did you mean distill.tab_ms?"),
        ("distill: {tab_ms: 50}", "distill.tab_ms: must be a multiple of the 40 ms frame"),
        ("train: {steps: 1}\ntrain: {clip: 1}", "line 2: not valid YAML: train is given twice"),
        ("encoder: {heads: 5}", "multiple of heads"),
        ("streaming: {chunk_ms: 120}", "multiple of chunk_ms"),
        ("decoding: {max_utterance_s: 600}", "less than or equal to 300"),
        ("loss: {reverse_weight: 0}", "set decoding.reverse_weight to match"),
        ("loss: {ctc_weight: 1}", "set decoder.blocks=0"),
        ("base: ~nobody-at-all", "no such file"),
        ("base: a.yaml", "its own base"),
        ("- steps", "a YAML mapping"),
        ("seed: !!python/name:os.getcwd", "not valid YAML"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(FirstwordError, match=re.escape(message)):
        load_recipe(str(tmp_path / "a.yaml"))


@given(
    key=st.sampled_from(["seed", "train", "train.steps", "a.b.c", "", "augment.speeds"]),
    value=st.text("[]{}:,-1a. ", max_size=8),
)
def test_any_setting_gives_a_recipe_or_one_line(key, value):
    try:
        outcome = load_recipe("small", [f"{key}={value}"])
    except FirstwordError as error:
        outcome = str(error)
    assert isinstance(outcome, StudentRecipe) or "\n" not in outcome


@pytest.mark.parametrize("kind", [StudentRecipe, ConvertRecipe, KwsRecipe])
def test_the_docs_explain_every_key(kind):
    page = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text()
    for section, value in kind().model_dump().items():
        for key in [f"{section}.{leaf}" for leaf in value] if isinstance(value, dict) else [section]:
            assert f"`{key}`" in page
