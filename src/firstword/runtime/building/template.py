"""A template is a converted bundle without its packed weights: small enough to ship, and built into a whole one."""

from __future__ import annotations

import shutil
from difflib import SequenceMatcher
from pathlib import Path

import safetensors

from firstword.runtime import bundle
from firstword.runtime.building.adapted import AdaptedWeights
from firstword.runtime.building.adapters_file import read_adapters
from firstword.runtime.building.checkpoint import Checkpoint, CheckpointFacts
from firstword.runtime.building.packing import write_to_header
from firstword.runtime.checksums import write_checksums
from firstword.runtime.errors import FirstwordError
from firstword.runtime.frozen import Frozen

HEADER = "packed.header.json"
_LEAST_LIKENESS = 0.8  # of the probe's text; another CPU rounds a few weights the other way, and may change a word


class BaseWeights(Frozen):
    """The file on the Hugging Face Hub that the adapters were trained on."""

    repo: str
    revision: str
    file: str
    bytes: int
    sha256: str


class Template(Frozen):
    """A template's `base.json`."""

    base: BaseWeights
    facts: CheckpointFacts
    bundle_bytes: int
    probe: dict[str, str]
    """What the bundle that it was cut from made of the probe."""


def read_template(folder: Path) -> Template:
    return Template.model_validate_json((folder / bundle.BASE).read_bytes())


def bundle_files(folder: Path) -> list[Path]:
    """Those of a template's files that its bundle gets as they are."""
    return sorted(path for path in folder.iterdir() if path.is_file() and path.name not in (bundle.BASE, HEADER))


def build(folder: Path, weights: Path, out: Path) -> None:
    """Fill the empty folder `out` with the bundle of a template and its base weights, and check it."""
    from firstword.runtime.building.probe import probe_texts

    for path in bundle_files(folder):
        shutil.copyfile(path, out / path.name)
    template = read_template(folder)
    _write_weights(folder, weights, template.facts, out / bundle.PACKED)
    write_checksums(out)
    for name, text in probe_texts(out).items():
        if SequenceMatcher(None, text, template.probe[name], autojunk=False).ratio() < _LEAST_LIKENESS:
            raise FirstwordError(f"its {name} text for a known recording is {text!r}, not {template.probe[name]!r}")


def _write_weights(folder: Path, weights: Path, facts: CheckpointFacts, out: Path) -> None:
    manifest = bundle.read_manifest(folder, bundle.AsrManifest)
    assert isinstance(manifest, bundle.ConvertedManifest)
    window = manifest.timing.chunk_ms // manifest.timing.frame_ms + manifest.timing.lookahead_frames
    with safetensors.safe_open(weights, "numpy", backend="pread") as file:  # mapped, all of it would count as memory
        shapes = {name: file.get_slice(name).get_shape() for name in file.offset_keys()}
        offline = Checkpoint(file.get_tensor, shapes, manifest.network, facts).ours
        adapted = AdaptedWeights(offline, read_adapters(folder / bundle.ADAPTERS), window)
        write_to_header(out, (folder / HEADER).read_bytes(), offline, adapted, window)
