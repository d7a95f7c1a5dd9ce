"""Builds a converted model's bundle from its adapters and its base weights.

    python -m firstword.pipeline.rebuild SOURCE BASE OUT

`firstword.load` runs it in a process of its own, so that a server is not left holding PyTorch and its memory.
"""

from __future__ import annotations

import shutil
import sys
from pathlib import Path

from filelock import FileLock

from firstword.export.adapters import converted_network, read_adapters
from firstword.export.bundle import write_bundle
from firstword.export.converted import describe
from firstword.files import staged
from firstword.first_use import is_whole
from firstword.runtime import bundle
from firstword.runtime.errors import FirstwordError
from firstword.teachers.parakeet import ParakeetTeacher
from firstword.training.convert_recipe import ConvertExport, ConvertRecipe


def rebuild(source: Path, base: Path, out: Path, export: ConvertExport | None = None) -> None:
    """`source` is a bundle without its graphs. The lock is held here, as this process may outlive its parent."""
    with FileLock(out.with_name(f".{out.name}.lock")):
        if not is_whole(out):
            shutil.rmtree(out, ignore_errors=True)
            _build(source, base, out, export)


def _build(source: Path, base: Path, out: Path, export: ConvertExport | None) -> None:
    stored = bundle.read_manifest(source, bundle.AsrManifest)
    recipe, offline = ConvertRecipe.model_validate(stored.made["recipe"]), ParakeetTeacher(str(base)).network
    adapters = read_adapters(source / bundle.ADAPTERS)
    network = converted_network(offline, recipe.chunking(offline.config.frame_ms), recipe.rank, adapters)
    manifest = describe(network, stored.tokens, stored.timing.flush_ms, stored.decoding, stored.made, stored.licences)
    export = export or ConvertExport(weight_bits=recipe.export.weight_bits)
    with staged(out) as stage:
        write_bundle(stage, network, manifest, export.weight_bits, export.float32)
        for path in source.iterdir():
            if path.is_file() and path.name != bundle.BASE and not (stage / path.name).exists():
                shutil.copyfile(path, stage / path.name)


if __name__ == "__main__":
    try:
        source, base, out = map(Path, sys.argv[1:])
        rebuild(source, base, out)
    except (FirstwordError, OSError) as error:
        print(error)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
