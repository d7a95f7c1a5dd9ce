"""Brings the manifests of earlier formats up to date, as they are read."""

from __future__ import annotations

from typing import Any

from firstword.runtime.samples import SAMPLE_RATE


def from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """Convert a manifest's fields from format 1 to format 2.

    Format 2 states what format 1 implied by its features' name, or kept only in the record of how it was made.
    """
    front_end, made = old["front_end"], old["made"]
    recipe = made.get("recipe", {})
    is_converted = front_end["features"].startswith("nemo-")
    new = old | {"format_version": 2, "front_end": front_end | {"start": "zeros" if is_converted else "mirror"}}
    if old.get("task") == "kws":
        return new | {"homophones": recipe.get("data", {}).get("homophones", [])}
    new["teacher_fingerprint"] = (made.get("teacher") or {}).get("fingerprint")
    if not is_converted:
        return new | {"kind": "student"}
    frame_samples = old["timing"]["frame_ms"] * SAMPLE_RATE // 1000
    adapters = recipe.get("adapters", {})
    return new | {
        "kind": "converted",
        "timing": old["timing"] | {"lookahead_frames": front_end["right_samples"] // frame_samples},
        "adapter_rank": adapters["rank"] if adapters.get("kind") == "low_rank" else None,
    }
