"""The families of offline models that can be converted, a file for each."""

from __future__ import annotations

from pathlib import Path

import transformers

from firstword.asr.convert.families.ctc import CtcTeacher
from firstword.asr.convert.families.parakeet import OTHER_RECIPES, ParakeetTeacher, source_of
from firstword.asr.convert.families.transducer import RnntTeacher, TdtTeacher
from firstword.loading import is_hub_name
from firstword.runtime.errors import FirstwordError, first_line

FAMILIES: dict[str, type[ParakeetTeacher]] = {
    "parakeet_ctc": CtcTeacher,
    "parakeet_rnnt": RnntTeacher,
    "parakeet_tdt": TdtTeacher,
}
"""By transformers' `model_type`."""


def family_of(name: str) -> type[ParakeetTeacher]:
    """The family of a checkpoint, by its folder or hub name. Any other model is refused before its weights come."""
    source = source_of(name)
    if not is_hub_name(source) and not (Path(source) / "config.json").is_file():
        raise FirstwordError(
            f"{source}: only a Parakeet model in transformers' format can be converted, by its folder or hub name "
            f"(nvidia/parakeet-tdt-0.6b-v3); if this is another teacher, {OTHER_RECIPES}"
        )
    try:
        kind = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False).model_type
    except Exception as error:  # transformers passes on the errors of the hub client and of each file format
        raise FirstwordError(f"{source}: not a model that transformers loads ({first_line(error)})") from error
    if kind not in FAMILIES:
        raise FirstwordError(
            f"{source}: a {kind} model, and only Parakeet's CTC, RNN-T and TDT models can be converted; "
            f"if it has a CTC head, {OTHER_RECIPES}"
        )
    return FAMILIES[kind]


def transducer_family_of(name: str) -> type[ParakeetTeacher] | None:
    """As `family_of`, but None for whatever is no transducer."""
    try:
        family = family_of(name)
    except FirstwordError:
        return None
    return family if issubclass(family, RnntTeacher) else None


def open_checkpoint(name: str) -> ParakeetTeacher:
    return family_of(name)(name)
