"""Exports a converted model afresh from its adapters, and cuts such a bundle down to a template that can be shipped."""

from __future__ import annotations

import shutil
from pathlib import Path

from firstword.asr.convert.families.parakeet import ParakeetTeacher
from firstword.asr.convert.merging import converted_network
from firstword.asr.convert.recipe import ConvertExportSettings
from firstword.asr.export.bundle import write_bundle
from firstword.asr.export.graphs import chunking_of
from firstword.files import staged
from firstword.runtime import bundle
from firstword.runtime.building.adapters_file import read_adapters
from firstword.runtime.building.checkpoint import CheckpointFacts
from firstword.runtime.building.packing import read_header
from firstword.runtime.building.probe import probe_texts
from firstword.runtime.building.template import HEADER, BaseWeights, Template


def export_again(source: Path, base: ParakeetTeacher, out: Path, export: ConvertExportSettings) -> None:
    """Write the bundle `out` from the manifest and adapters in `source`. `base` becomes the student."""
    manifest = bundle.read_manifest(source, bundle.AsrManifest).model_copy(update={"precision": "int8"})
    network = converted_network(base.network, chunking_of(manifest), read_adapters(source / bundle.ADAPTERS))
    with staged(out) as stage:
        write_bundle(stage, network, manifest, export.weight_bits, export.float32, base.network)
        for name in bundle.ADAPTERS, bundle.CURVES:
            shutil.copyfile(source / name, stage / name)


def write_template(source: Path, base: BaseWeights, facts: CheckpointFacts, out: Path) -> None:
    """Fill `out` with what a first use needs to build the int8 bundle `source` again."""
    out.mkdir(parents=True, exist_ok=True)
    float32 = {names["float32"] for names in (bundle.ENCODERS, bundle.PREDICTORS, bundle.JOINTS)}
    graphs = {path.name for path in source.glob("*.onnx")} - float32
    names = [bundle.MANIFEST, bundle.ADAPTERS, bundle.CURVES, *graphs]
    for name in names:
        shutil.copyfile(source / name, out / name)
    with (source / bundle.PACKED).open("rb") as packed:
        (out / HEADER).write_bytes(read_header(packed))
    size = sum((source / name).stat().st_size for name in [*names, bundle.PACKED])
    template = Template(base=base, facts=facts, bundle_bytes=size, probe=probe_texts(source))
    (out / bundle.BASE).write_text(template.model_dump_json(indent=1), encoding="utf-8")
