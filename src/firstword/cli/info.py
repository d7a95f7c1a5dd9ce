"""`firstword info`."""

from typing import Any

from firstword.cli.options import Json, Model
from firstword.cli.printing import print_json, printable
from firstword.loading import held_language, source_folder


def info(model: Model, as_json: Json = False) -> None:
    """Describe a bundle."""
    from firstword.runtime.bundle import ConvertedManifest, KwsManifest, read_manifest

    manifest = read_manifest(source_folder(model))
    facts: dict[str, Any] = {
        "task": manifest.task,
        "parameters": manifest.parameters,
        "chunk_ms": manifest.timing.chunk_ms,
        "lookahead_ms": manifest.lookahead_ms,
        "left_context_ms": manifest.timing.left_context_ms,
    }
    details: dict[str, Any]
    if isinstance(manifest, KwsManifest):
        facts |= manifest.model_dump(include={"keywords", "threshold", "macs_per_second"})
        details = manifest.model_dump(include={"calibration"})
        notes = [
            (
                f"{row.false_alarms_per_hour:g} FA/h",
                f"threshold {row.threshold:g}{'' if row.supported else ', unsupported'}",
            )
            for row in (manifest.calibration.thresholds if manifest.calibration else [])
        ] + ([("note", manifest.warning)] if manifest.warning else [])
    else:
        facts |= {"tokens": len(manifest.tokens), "rescoring": manifest.rescoring}
        facts |= {"head": "transducer" if manifest.transducer else "ctc", "revises": manifest.timing.revises}
        details = {"precisions": manifest.made.get("precisions", {})}
        notes = [
            (name, f"validation WER {row['wer']:.1%}, step {row['step_ms_1']:.2f} ms, when it was made")
            for name, row in details["precisions"].items()
        ]
        facts["second_pass"] = manifest.has_second_pass
        if language := held_language(model):
            facts["language"] = language
        if isinstance(manifest, ConvertedManifest) and not facts["second_pass"]:
            notes.append(("note", _how_to_get_a_second_pass(manifest.adapter_rank)))
    facts |= {"precision": manifest.precision, "teacher": (manifest.made.get("teacher") or {}).get("name")}
    if as_json:
        print_json(facts | details | {"licences": manifest.licences})
        return
    lines = [*facts.items(), *(("licence", licence) for licence in manifest.licences), *notes]
    for name, value in lines:
        print(printable(f"{name:16} {', '.join(value) if isinstance(value, list) else value}"))


def _how_to_get_a_second_pass(adapter_rank: int | None) -> str:
    if adapter_rank is None:
        return "a second pass needs a conversion with adapters.kind=low_rank, which leaves the offline weights in place"
    return (
        "for a second pass, move the run's model folder away and repeat its distill command, which only exports; "
        "or convert again with --set adapters.start=THIS_MODEL --steps 1"
    )
