"""A miniature `en`, whose base weights a local server hands out as the hub does."""

import hashlib
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from helpers import noise
from huggingface_hub import cached_assets_path, constants

import firstword
from firstword import FirstwordError, first_use, loading
from firstword.first_use import Base, BaseFile
from firstword.runtime import bundle

REVISION = "a" * 40


@pytest.fixture
def hub(parakeet, conversion, tmp_path, monkeypatch):
    """The files that it serves; `hub.asked` lists the downloads."""

    class Files(dict):
        asked: list

    files = Files({path.name: path.read_bytes() for path in parakeet.iterdir()})
    files.asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            content = files.get(self.path.removeprefix(f"/maker/parakeet/resolve/{REVISION}/"))
            self.send_response(403 if content is None else 200)
            self.send_header("X-Repo-Commit", REVISION)
            self.send_header("ETag", hashlib.sha256(content or b"").hexdigest())
            self.send_header("Content-Length", str(len(content or b"")))
            self.end_headers()
            return content or b""

        def do_GET(self):
            files.asked.append(self.path)
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    source = tmp_path / "builtin/en"
    shutil.copytree(conversion[0] / "model", source, ignore=shutil.ignore_patterns("*.onnx*", bundle.PACKED))
    facts = {name: BaseFile(bytes=len(data), sha256=hashlib.sha256(data).hexdigest()) for name, data in files.items()}
    base = Base(repo="maker/parakeet", revision=REVISION, files=facts, bundle_bytes=1)
    (source / bundle.BASE).write_text(base.model_dump_json())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr("huggingface_hub.cached_assets_path", partial(cached_assets_path, assets_dir=tmp_path))
        monkeypatch.setattr(loading, "BUILT_IN", source.parent)
        yield files
        server.shutdown()


def test_it_is_built_once_after_an_interruption_and_then_needs_no_training_package(hub, conversion, monkeypatch, capfd):
    run = subprocess.run

    def killed(command, **_):
        out = Path(command[-1])
        (stage := out.with_name(f".{out.name}.partial")).mkdir()
        (stage / bundle.MANIFEST).write_text("{")
        return subprocess.CompletedProcess(command, -9, "")

    monkeypatch.setattr(subprocess, "run", killed)
    with pytest.raises(FirstwordError, match=r"killed.*the next use tries again"):
        firstword.load("en")
    assert "downloads 0.00 GB of maker/parakeet" in capfd.readouterr().err

    monkeypatch.setattr(subprocess, "run", run)
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(firstword.load, ["en", "EN"])
    assert first.folder == second.folder
    assert sum(path.endswith("model.safetensors") for path in hub.asked) == 1
    assert [path.name for path in first.folder.parent.iterdir() if path.is_dir()] == [first.folder.name]
    original, audio = firstword.load(conversion[0], precision="int8"), noise(32000)[None]
    assert np.array_equal(first.engine.run_clips(audio)[0], original.engine.run_clips(audio)[0])

    monkeypatch.setattr(first_use, "find_spec", lambda _: None)
    hub.clear()
    assert firstword.load("en").folder == first.folder
    (first.folder / bundle.PACKED).unlink()
    with pytest.raises(FirstwordError, match="built on first use"):
        firstword.load("en")


def test_without_the_training_packages_it_says_so_before_any_download(hub, monkeypatch):
    monkeypatch.setattr(first_use, "find_spec", lambda _: None)
    with pytest.raises(FirstwordError, match=r"built on first use.*pip install '\.\[train\]'"):
        firstword.load("en")
    assert not hub.asked


def test_weights_with_another_hash_are_refused(hub):
    hub["model.safetensors"] = hub["model.safetensors"][:-1] + b"\1"
    with pytest.raises(FirstwordError, match=r"model\.safetensors .* SHA-256 differs"):
        firstword.load("en")


def test_a_failed_download_is_one_line(hub):
    del hub["model.safetensors"]
    with pytest.raises(FirstwordError, match=r"^en: cannot download model\.safetensors of maker/parakeet \([^\n]+\)$"):
        firstword.load("en")


def test_the_en_that_users_have_built_is_still_found():
    assert first_use.cached_folder(Path(firstword.__file__).parent / "builtin" / "en").name == "aba95b4d8213"
