"""Builds a converted model's bundle from its adapters and its base weights.

    python -m firstword.asr.convert.rebuild SOURCE BASE OUT

`firstword.load` runs it in a process of its own, so that a server is not left holding PyTorch and its memory.
"""

from __future__ import annotations

import shutil
import sys
from pathlib import Path

from filelock import FileLock

from firstword.asr.convert.families import open_checkpoint
from firstword.asr.convert.recipe import ConvertExportSettings
from firstword.asr.convert.stored_adapters import converted_network, read_adapters
from firstword.asr.export.bundle import write_bundle
from firstword.asr.export.graphs import chunking_of
from firstword.files import staged
from firstword.first_use import is_whole
from firstword.runtime import bundle
from firstword.runtime.errors import FirstwordError


def rebuild(source: Path, base: Path, out: Path, export: ConvertExportSettings | None = None) -> None:
    """Build the bundle `out` from the adapters in `source` and the weights in `base`, unless it is whole already.

    `source` is a bundle without its graphs. The lock is held here, as this process may outlive its parent.
    """
    with FileLock(out.with_name(f".{out.name}.lock")):
        if not is_whole(out):
            shutil.rmtree(out, ignore_errors=True)
            _build(source, base, out, export or ConvertExportSettings())


def _build(source: Path, base: Path, out: Path, export: ConvertExportSettings) -> None:
    manifest = bundle.read_manifest(source, bundle.AsrManifest).model_copy(update={"precision": "int8"})
    assert isinstance(manifest, bundle.ConvertedManifest)
    offline = open_checkpoint(str(base)).network
    adapters = read_adapters(source / bundle.ADAPTERS)
    network = converted_network(offline, chunking_of(manifest), manifest.adapter_rank, adapters)
    with staged(out) as stage:
        write_bundle(stage, network, manifest, export.weight_bits, export.float32, offline)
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
