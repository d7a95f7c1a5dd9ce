"""A miniature `parakeet`, whose base weights a local server hands out as the hub does."""

import errno
import hashlib
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import Mock

import pytest
from huggingface_hub import constants, try_to_load_from_cache

import firstword
from firstword import FirstwordError, first_use, loading
from firstword.asr.convert.families import open_checkpoint
from firstword.asr.convert.template import write_template
from firstword.runtime import building, bundle
from firstword.runtime.building import template
from firstword.runtime.building.template import BaseWeights

REVISION = "a" * 40


@pytest.fixture
def hub(parakeet, conversion, tmp_path, monkeypatch):
    """The files that it serves; `hub.asked` has the byte at which each download began."""

    class Files(dict):
        asked: list

    files = Files({path.name: path.read_bytes() for path in parakeet.iterdir()})
    files.asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            content = files.get(self.path.removeprefix(f"/maker/parakeet/resolve/{REVISION}/"))
            first = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
            files.asked += [first] if "/resolve/" in self.path else []
            self.send_response(403 if content is None else 206 if first else 200)
            self.send_header("Content-Length", str(len(content or b"") - first))
            self.end_headers()
            self.wfile.write((content or b"")[first:])

        def log_message(self, *_):
            pass

    source, weights = tmp_path / "builtin/parakeet", files["model.safetensors"]
    sha256 = hashlib.sha256(weights).hexdigest()
    base = BaseWeights(
        repo="maker/parakeet", revision=REVISION, file="model.safetensors", bytes=len(weights), sha256=sha256
    )
    write_template(conversion[0] / "model", base, open_checkpoint(str(parakeet)).facts, source)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
        monkeypatch.setattr(loading, "BUILT_IN", source.parent)
        yield files
        server.shutdown()


def test_it_is_built_once_after_an_interruption_and_again_if_its_weights_are_deleted(hub, monkeypatch, capfd):
    with monkeypatch.context() as patch:
        patch.setattr(template, "write_checksums", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            firstword.load("parakeet")
    assert "downloads 0.00 GB of maker/parakeet" in capfd.readouterr().err

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(firstword.load, ["parakeet", "Parakeet"])
    assert first.folder == second.folder
    assert capfd.readouterr().err.count("building") == len(hub.asked) == 1
    assert [path.name for path in first.folder.parent.iterdir() if path.is_dir()] == [first.folder.name]
    (first.folder / bundle.PACKED).unlink()
    assert (firstword.load("parakeet").folder / bundle.PACKED).is_file()


def test_en_is_the_same_build_held_to_english_unless_the_user_has_a_model_of_that_name(hub, tmp_path, monkeypatch):
    free, held = firstword.load("parakeet"), firstword.load("EN")
    assert (held.folder, held.language, free.language) == (free.folder, "en", None)
    with pytest.raises(FirstwordError, match="held to the language en"):
        held.stream(language="de")
    monkeypatch.chdir(tmp_path)
    Path("en").symlink_to(free.folder)
    assert firstword.load("en").language is None


def test_a_release_with_another_template_or_builder_builds_its_own(hub, tmp_path, monkeypatch):
    source = loading.BUILT_IN / "parakeet"
    folders = {first_use.cached_folder(source)}
    (source / "README.md").write_text("A card changes nothing.")
    assert first_use.cached_folder(source) in folders
    (source / bundle.FRONT).write_bytes(b"another graph")
    folders.add(first_use.cached_folder(source))
    code = shutil.copytree(Path(building.__file__).parent, tmp_path / "building")
    monkeypatch.setattr(building, "__file__", str(code / "__init__.py"))
    assert first_use.cached_folder(source) in folders
    (code / "rounding.py").write_text("other arithmetic")
    assert len(folders | {first_use.cached_folder(source)}) == 3


def test_a_full_disk_is_one_line_with_the_place(hub, monkeypatch, tmp_path):
    monkeypatch.setattr(template, "write_checksums", Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
    with pytest.raises(
        FirstwordError, match=rf"^parakeet: cannot be built in {tmp_path}\S+ \(No space left\); HF_HOME"
    ):
        firstword.load("parakeet")


def test_a_download_that_was_cut_short_carries_on(hub, tmp_path):
    weights, blobs = hub["model.safetensors"], tmp_path / "hub/models--maker--parakeet/blobs"
    blobs.mkdir(parents=True)
    (blobs / f"{hashlib.sha256(weights).hexdigest()}.firstword.incomplete").write_bytes(weights[:1000])
    firstword.load("parakeet")
    assert hub.asked == [1000] and not list(blobs.iterdir())
    assert (
        Path(try_to_load_from_cache("maker/parakeet", "model.safetensors", revision=REVISION)).read_bytes() == weights
    )


def test_weights_with_another_hash_are_refused(hub):
    hub["model.safetensors"] = hub["model.safetensors"][:-1] + b"\1"
    with pytest.raises(FirstwordError, match=r"model\.safetensors .* SHA-256 differs"):
        firstword.load("parakeet")


def test_a_failed_download_is_one_line(hub):
    del hub["model.safetensors"]
    with pytest.raises(
        FirstwordError, match=r"^parakeet: cannot download model\.safetensors of maker/parakeet \([^\n]+\)$"
    ):
        firstword.load("parakeet")
