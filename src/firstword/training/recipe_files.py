"""Reads a recipe: a built-in one or a YAML file, then `key=value` settings on top."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from firstword.files import open_text, user_path
from firstword.runtime.errors import FirstwordError, first_line, first_problem
from firstword.training.recipe import RecipeFile

Kind = TypeVar("Kind", bound=RecipeFile)


def apply_overrides(recipe: Kind, settings: dict[str, Any], source: str) -> Kind:
    """A validated copy of `recipe` with `settings`, by their dotted keys, on top. Errors name `source`."""
    fields = recipe.model_dump()
    for key, value in settings.items():
        fields = _merge(fields, _nest(type(recipe), key, value, source))
    try:
        return recipe.model_validate(fields)
    except ValidationError as error:
        raise FirstwordError(f"{source}: {first_problem(error)}") from error


def read_yaml(path: Path) -> Any:
    with open_text(path) as lines:
        return _parse("".join(lines), str(path))


def recipe_chain(kinds: Sequence[type[RecipeFile]], name: str) -> list[tuple[Path, dict[Any, Any]]]:
    """A recipe's file and then its bases, each with its settings. A name is looked for among these kinds' own."""
    return _read_chain([kind.built_in for kind in kinds], name, Path(), ())


def read_recipe(
    kind: type[Kind], name: str, settings: Sequence[str], steps: int | None, defaults: dict[str, Any] | None = None
) -> Kind:
    """Read a built-in recipe or a file, with `key=value` settings on top. `steps` is for every model that it trains.

    `defaults` take the place of the kind's own.
    """
    fields = defaults or {}
    for path, file_settings in reversed(recipe_chain([kind], name)):
        for key, value in file_settings.items():
            fields = _merge(fields, _nest(kind, str(key), value, str(path)))
    if steps is not None:
        trained = {"train", "teacher"} & set(kind.model_fields)
        fields = _merge(fields, {section: {"steps": steps} for section in trained})
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals:
            raise FirstwordError(f"--set {setting}: expected key=value, such as train.steps=5000")
        fields = _merge(fields, _nest(kind, key.strip(), _parse(text, f"--set {setting}"), f"--set {setting}"))
    try:
        return kind.model_validate(_merge(kind().model_dump(), fields))
    except ValidationError as error:
        raise FirstwordError(f"recipe {name}: {first_problem(error)}") from error


def _read_chain(
    folders: Sequence[Path], name: str, beside: Path, children: tuple[Path, ...]
) -> list[tuple[Path, dict[Any, Any]]]:
    built_in = {path.stem: path for folder in folders for path in sorted(folder.glob("*.yaml"))}
    path = built_in.get(name.lower()) or beside / user_path(name)
    if not path.is_file():
        raise FirstwordError(f"recipe {name}: no such file, and the built-in recipes are {', '.join(built_in)}")
    if path.resolve() in children:
        raise FirstwordError(f"{path}: it is its own base")
    fields = read_yaml(path) or {}
    if not isinstance(fields, dict):
        raise FirstwordError(f"{path}: a recipe is a YAML mapping of `key: value`")
    base = fields.pop("base", None)
    bases = (
        []
        if base is None
        else _read_chain(folders, str(base).replace("\\", "/"), path.parent, (*children, path.resolve()))
    )
    return [(path, fields), *bases]


class _Loader(yaml.SafeLoader):
    """A safe YAML loader that refuses a repeated key, which PyYAML would let silently replace the first."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        """yes, no, on and off are words: they may be keywords. A setting that is a switch still takes them."""
        tag = super().resolve(kind, value, implicit)
        is_word = tag.endswith(":bool") and value.lower() not in ("true", "false")
        return self.DEFAULT_SCALAR_TAG if is_word else tag

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _parse(text: str, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise FirstwordError(f"{source}{line}: not valid YAML: {error.problem}") from error
    except (yaml.YAMLError, ValueError) as error:
        raise FirstwordError(f"{source}: not valid YAML: {first_line(error)}") from error


def _nest(kind: type[Kind], key: str, value: Any, source: str) -> dict[str, Any]:
    """`a.b`, 1 as {"a": {"b": 1}}; an unknown key is refused here, where its source is known."""
    known = _dotted_keys(kind().model_dump())
    if value is None and any(name.startswith(f"{key}.") for name in known):
        return {}  # a section whose lines are all commented out
    for name in _dotted_keys({key: value}):
        if name not in known and not any(other.startswith(f"{name}.") for other in known):
            same_ending = [other for other in known if other.endswith(f".{name.rpartition('.')[2]}")]
            close = difflib.get_close_matches(name, same_ending, 1, 0) or difflib.get_close_matches(name, known, 1)
            hint = f"did you mean {close[0]}?" if close else "docs/recipes.md lists the keys"
            for related, advice in kind.related_kinds().items():
                hint = advice if name in _dotted_keys(related().model_dump()) else hint
            raise FirstwordError(f"{source}: unknown key {name}; {hint}")
    for part in reversed(key.split(".")):
        value = {part: value}
    return dict(value)


def _dotted_keys(fields: dict[Any, Any]) -> list[str]:
    """The names of the leaves. A recipe is two levels deep."""
    sections = ((str(key), value if isinstance(value, dict) else None) for key, value in fields.items())
    return [name for key, value in sections for name in ([f"{key}.{leaf}" for leaf in value] if value else [key])]


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    both = {key for key in changes if isinstance(base.get(key), dict) and isinstance(changes[key], dict)}
    return base | {key: base[key] | value if key in both else value for key, value in changes.items()}
