"""Reads a recogniser's recipe, which is a new student's or a conversion's."""

from __future__ import annotations

from collections.abc import Sequence

from firstword.asr.convert.recipe import ConvertRecipe
from firstword.asr.student.recipe import StudentRecipe
from firstword.runtime.errors import FirstwordError
from firstword.training.recipe_files import read_recipe, recipe_chain


def load_asr_recipe(name: str, settings: Sequence[str] = (), steps: int | None = None) -> StudentRecipe | ConvertRecipe:
    """Read a recipe of either kind. It is a conversion if it is a built-in conversion, or has one as its base."""
    if recipe_chain([StudentRecipe, ConvertRecipe], name)[-1][0].parent == ConvertRecipe.built_in:
        return read_recipe(ConvertRecipe, name, settings, steps)
    return read_recipe(StudentRecipe, name, settings, steps)


def load_recipe(name: str, settings: Sequence[str] = (), steps: int | None = None) -> StudentRecipe:
    """Read a new student's recipe. `steps` applies to every model that the run trains."""
    recipe = load_asr_recipe(name, settings, steps)
    if isinstance(recipe, ConvertRecipe):
        raise FirstwordError(f"recipe {name} converts a pretrained model, so it is for `firstword distill asr` only")
    return recipe
