"""Makes the template of a built-in recogniser, from which its first use builds it.

    python benchmarks/pack_built_in.py RUN src/firstword/builtin/NAME

RUN is a conversion's folder, or the template itself after a change to the export.
"""

import argparse
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download

from firstword.asr.convert.families import open_checkpoint
from firstword.asr.convert.recipe import ConvertExportSettings
from firstword.asr.convert.template import export_again, write_template
from firstword.files import file_sha256
from firstword.loading import source_folder
from firstword.runtime.building.template import BaseWeights
from firstword.runtime.bundle import PACKED, read_manifest


def main(run: str, out: Path) -> None:
    source = source_folder(run)
    manifest = read_manifest(source)
    repo = manifest.made["teacher"]["name"]
    teacher, weights = open_checkpoint(repo), Path(hf_hub_download(repo, "model.safetensors"))
    assert teacher.fingerprint == manifest.teacher_fingerprint, f"{repo} has changed since the conversion"
    size, sha256 = weights.stat().st_size, file_sha256(weights)
    base = BaseWeights(repo=repo, revision=weights.parent.name, file=weights.name, bytes=size, sha256=sha256)
    if (source / PACKED).is_file() and manifest.precision == "int8":
        return write_template(source, base, teacher.facts, out)
    with tempfile.TemporaryDirectory() as scratch:
        export_again(source, teacher, folder := Path(scratch, "model"), ConvertExportSettings())
        write_template(folder, base, teacher.facts, out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("out", type=Path)
    main(**vars(parser.parse_args()))
