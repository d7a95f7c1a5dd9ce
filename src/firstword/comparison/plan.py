"""A table's rows, and the runs that they need."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field, StringConstraints, ValidationError

from firstword.asr.convert.recipe import ConvertRecipe
from firstword.asr.recipe_files import load_recipe
from firstword.asr.student.recipe import StudentRecipe
from firstword.files import user_path
from firstword.kws.recipe import KwsRecipe, load_kws_recipe
from firstword.runtime.errors import FirstwordError, first_problem
from firstword.settings import Settings
from firstword.training.recipe_files import apply_overrides, read_yaml, recipe_chain

Name = Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9._-]*$", max_length=60)]
"""A row's name, which becomes a folder's."""


class Row(Settings):
    """One method in a comparison, as the recipe settings that it changes."""

    title: str = ""
    set: dict[str, Any] = Field(default_factory=dict)
    decode_chunk_ms: int | None = None
    """Export the trained weights again, for this chunk."""
    main: bool = False
    """It gets every seed. The others are sweeps."""


class Table(Settings):
    """A YAML file of methods to compare: the rows, and which one is the baseline."""

    baseline: str
    rows: dict[Name, Row] = Field(min_length=1)


class Run(NamedTuple):
    """One training run of a comparison: a recipe with one seed, and the rows that it serves."""

    folder: str
    recipe: StudentRecipe | KwsRecipe
    rows: dict[str, int | None]
    """Each row's name, with its `decode_chunk_ms`."""


class Plan(NamedTuple):
    """All that a comparison will do: its runs, its rows' titles, and the baseline."""

    baseline: str
    titles: dict[str, str]
    runs: list[Run]


def make_plan(recipe: StudentRecipe | KwsRecipe, rows: str | None, seeds: int, sweep_seeds: int) -> Plan:
    """List the runs that the chosen rows need.

    `rows` is a YAML file, or names from the built-in table. Every row's first seed comes before any's second.
    """
    own_file = bool(rows and rows.lower().endswith((".yaml", ".yml")))
    built_in = StudentRecipe.built_in / "compare" / ("asr.yaml" if isinstance(recipe, StudentRecipe) else "kws.yaml")
    path = user_path(rows or "") if own_file else built_in
    table = _read_table(path)
    asked = [] if own_file else (rows or "").lower().replace(",", " ").split()
    if unknown := [name for name in asked if name not in table.rows]:
        raise FirstwordError(f"--rows: there is no row {unknown[0]}; the rows are {', '.join(table.rows)}")
    chosen = {name: row for name, row in table.rows.items() if name in (asked or table.rows)}

    runs: dict[str, Run] = {}
    for offset in range(max(seeds, sweep_seeds)):
        for name, row in chosen.items():
            if offset < (seeds if row.main else sweep_seeds):
                folder = f"{_run_name(table, row)}/seed-{recipe.seed + offset}"
                source = f"{path}, row {name}"
                own = apply_overrides(recipe, row.set | {"seed": recipe.seed + offset}, source)
                if row.decode_chunk_ms is not None:
                    apply_overrides(own, {"streaming.chunk_ms": row.decode_chunk_ms}, source)
                runs.setdefault(folder, Run(folder, own, {})).rows[name] = row.decode_chunk_ms
    titles = {name: row.title or name for name, row in chosen.items()}
    return Plan(table.baseline if table.baseline in chosen else next(iter(chosen)), titles, list(runs.values()))


def _run_name(table: Table, row: Row) -> str:
    """Name the run that trains a row.

    Rows with the same settings share a run, named for one that is decoded as it was trained.
    """
    alike = (name for name, other in table.rows.items() if other.set == row.set)
    return min(alike, key=lambda name: table.rows[name].decode_chunk_ms is not None)


def _read_table(path: Path) -> Table:
    try:
        table = Table.model_validate(read_yaml(path))
    except ValidationError as error:
        raise FirstwordError(f"{path}: {first_problem(error)}") from error
    if table.baseline not in table.rows:
        raise FirstwordError(f"{path}: the baseline, {table.baseline}, is none of its rows")
    return table


def load_trainable(
    name: str, settings: Sequence[str], steps: int | None, has_keywords: bool
) -> StudentRecipe | KwsRecipe:
    """Load a recipe of either task.

    A recipe is for keywords if some are given, or if it or its base is a built-in one for them alone.
    """
    bases = recipe_chain([KwsRecipe, StudentRecipe, ConvertRecipe], name)
    if has_keywords or bases[-1][0].parent == KwsRecipe.built_in or any("keywords" in own for _, own in bases):
        return load_kws_recipe(name, settings, steps)
    return load_recipe(name, settings, steps)
