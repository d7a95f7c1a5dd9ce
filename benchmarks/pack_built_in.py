"""Makes the folder of a built-in model that is built on first use: a conversion without its graphs.

python benchmarks/pack_built_in.py RUN src/firstword/builtin/en
"""

import argparse
import shutil
from pathlib import Path

from huggingface_hub import snapshot_download

from firstword.files import file_sha256
from firstword.first_use import Base, BaseFile
from firstword.loading import source_folder
from firstword.runtime import bundle


def main(run: str, out: Path) -> None:
    folder = source_folder(run)
    repo = bundle.read_manifest(folder).made["teacher"]["name"]
    snapshot = Path(snapshot_download(repo, allow_patterns=["*.json", "*.safetensors"]))
    files = {
        path.name: BaseFile(bytes=path.stat().st_size, sha256=file_sha256(path)) for path in sorted(snapshot.iterdir())
    }
    size = sum(path.stat().st_size for path in folder.iterdir())
    out.mkdir(exist_ok=True)
    base = Base(repo=repo, revision=snapshot.name, files=files, bundle_bytes=size)
    (out / bundle.BASE).write_text(base.model_dump_json(indent=1), encoding="utf-8")
    for name in bundle.MANIFEST, bundle.ADAPTERS, bundle.CURVES:
        shutil.copyfile(folder / name, out / name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("out", type=Path)
    main(**vars(parser.parse_args()))
