import pytest

from firstword import FirstwordError
from firstword.comparison.plan import load_trainable, make_plan
from firstword.kws.recipe import KwsRecipe


def plan(recipe, rows=None, seeds=3):
    return make_plan(load_trainable(recipe, [], None, has_keywords=False), rows, seeds, 1)


def test_main_rows_get_every_seed_and_u2pp_is_trained_once_for_both_chunks():
    runs = plan("aishell1").runs
    assert [(run.folder, run.rows) for run in runs if run.recipe.streaming.dynamic_chunks] == [
        (f"u2pp-40/seed-{seed}", {"u2pp-320": 320, "u2pp-40": None}) for seed in range(3)
    ]
    assert [run.recipe.seed for run in runs] == [0] * 12 + [1] * 3 + [2] * 3
    assert len({run.recipe.model_dump_json() for run in runs}) == len(runs)


def test_the_keyword_rows_are_the_papers_and_each_has_only_its_own_terms():
    runs = {run.folder.split("/")[0]: run.recipe for run in plan("speech-commands-v2", seeds=1).runs}
    assert all(isinstance(recipe, KwsRecipe) and recipe.student.kind == "plain" for recipe in runs.values())
    assert [runs[name].distill.weights for name in ("scratch", "feature", "rel")] == [
        {},
        {"feature": 1},
        {"logit": 0.5, "relation": 1},
    ]
    assert {recipe.distill.steps_per_second for recipe in runs.values()} == {12, 24, 48, 98}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("baseline: a\nrows: {a: {set: {tab: 1}}}", "row a: unknown key tab"),
        ("baseline: a\nrows: {a: {decode_chunk_ms: 50}}", "row a: streaming.chunk_ms"),
        ("baseline: b\nrows: {a: {}}", "b, is none of its rows"),
        ("baseline: a\nrows: {../a: {}}", "should match pattern"),
    ],
)
def test_a_mistake_in_a_file_of_rows_is_named(tmp_path, text, message):
    (tmp_path / "rows.yaml").write_text(text)
    with pytest.raises(FirstwordError, match=message):
        plan("tiny", str(tmp_path / "rows.yaml"))


def test_rows_are_chosen_by_name():
    chosen = plan("tiny", "TAB-80, plain", seeds=1)
    assert (chosen.baseline, list(chosen.titles)) == ("plain", ["plain", "tab-80"])
    with pytest.raises(FirstwordError, match="no row tab-90; the rows are u2pp-320"):
        plan("tiny", "tab-90")
