import functools
import http.server
import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import soundfile
from helpers import (
    as_options,
    noise,
    play,
    run_firstword,
    text_of,
    words_of,
    write_folder,
    write_random_bundle,
    write_word_folders,
)
from hypothesis import settings
from parakeets import MINIATURE, save_parakeet
from skips import NO_SPEECH

import firstword
from firstword.asr.export.bundle import write_bundle
from firstword.asr.weights import load_network
from firstword.data import download
from firstword.data.corpus import read_corpus
from firstword.demo import TEST
from firstword.demo.keywords import KEYWORDS, cut_words
from firstword.kws.export.bundle import write_spotter
from firstword.kws.models.causal_cnn import make_student
from firstword.runtime.bundle import read_manifest, write_manifest
from firstword.training.weights import load_weights

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

SPEECH = Path(os.environ.get("FIRSTWORD_TEST_SPEECH", Path(__file__).parents[2] / "shared" / "data"))
TRAINED = Path(__file__).parent / "stored" / "trained"

_SHARED = "demo", "conversion", "tdt_conversion", "speech"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a costly fixture go to one worker, which then makes it once. The others go by file."""
    for item in items:
        name = next(
            (name for name in _SHARED if name in item.fixturenames), str(item.path.relative_to(Path(__file__).parent))
        )
        item.add_marker(pytest.mark.xdist_group(name))


@pytest.fixture(scope="session", autouse=True)
def renaming_as_on_windows():
    """There, a file that is open or mapped cannot be renamed or written over, nor can a folder that holds one."""
    replace = Path.replace

    def strictly(path, target):
        held = {os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()}
        held |= {line.split(None, 5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
        names = [os.path.realpath(each) for each in (path, target)]
        if in_use := [file for file in held for name in names if f"{file}/".startswith(f"{name}/")]:
            raise PermissionError(f"in use: {in_use}")
        return replace(path, target)

    with pytest.MonkeyPatch.context() as patch:
        if sys.platform == "linux":
            patch.setattr(Path, "replace", strictly)
        yield


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """What `firstword demo --json` printed. FIRSTWORD_TEST_DEMO names a folder in which to keep the run."""
    out = os.environ.get("FIRSTWORD_TEST_DEMO") or tmp_path_factory.mktemp("demo")
    done = run_firstword("demo", "--out", out, "--json", text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout) | {"stderr": done.stderr}


@pytest.fixture(scope="session")
def demo_run(demo):
    """The folder of the demo's recogniser, with its teacher and report. No test may need exact words from it."""
    return Path(demo["model"]).parent


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    """The stored student of an earlier demo, exported afresh."""
    folder = tmp_path_factory.mktemp("trained") / "model"
    manifest = read_manifest(TRAINED / "student")
    write_bundle(folder, load_network(manifest.network, TRAINED / "student/weights.safetensors"), manifest)
    return folder


@pytest.fixture(scope="session")
def model(bundle):
    return firstword.load(bundle, precision="int8")


@pytest.fixture(scope="session")
def clips(model, bundle):
    """(utterance, samples) for the demo's test sentences that the stored student gets right, its surest first.

    Tests of the runtime use these, so that they do not turn on a near tie in a small model.
    """

    cases = [(model, 0), (model, 213), (model, 427), (firstword.load(bundle, precision="int8", compiled=False), 0)]

    def sureness(clip):
        utterance, samples = clip
        heard = [play(each, np.pad(samples, (shift, 0))) for each, shift in cases]
        right = all(text_of(events) == utterance.text for events in heard)
        return right and min(word.confidence for events in heard for word in words_of(events))

    loaded = [(utterance, utterance.load().samples) for utterance in read_corpus(TEST, "test")]
    scored = sorted(((sureness(clip), clip) for clip in loaded), key=lambda pair: -pair[0])
    right = [clip for score, clip in scored if score]
    assert len(right) >= 30
    return right


@pytest.fixture(scope="session")
def spotter(tmp_path_factory):
    """The stored spotter of an earlier demo, exported afresh."""
    folder = tmp_path_factory.mktemp("trained") / "model"
    manifest = read_manifest(TRAINED / "spotter")
    student = make_student(manifest.network, 2 + len(manifest.keywords), manifest.timing.left_context_ms)
    load_weights(student, TRAINED / "spotter/weights.safetensors")
    write_spotter(folder, student, manifest.keywords, {})
    write_manifest(folder, manifest)
    return firstword.load(folder)


@pytest.fixture(scope="session")
def spoken(spotter):
    """(keyword, samples) for the demo's test keywords, those that the stored spotter is surest of first."""

    def sureness(pair):
        peaks = []
        for shift in 0, 107, 213:
            rows = []
            play(
                spotter, np.pad(pair[1], (8000 + shift, 0)), on_scores=lambda _, scores, rows=rows: rows.append(scores)
            )
            peaks.append(np.array(rows)[:, 2 + spotter.keywords.index(pair[0])].max())
        return min(peaks)

    cut = [(clip.text, clip.load().samples) for clip in cut_words(read_corpus(TEST, "test")) if clip.text in KEYWORDS]
    return sorted(cut, key=sureness, reverse=True)[:6]


@pytest.fixture(scope="session")
def words(tmp_path_factory):
    return write_word_folders(tmp_path_factory.mktemp("words"))


@pytest.fixture(scope="session")
def random_bundle(tmp_path_factory):
    """(folder, network): random weights, 160 ms chunks, no decoder."""
    folder = tmp_path_factory.mktemp("random") / "model"
    return folder, write_random_bundle(folder)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="session")
def speech(tmp_path_factory):
    """Real speech, in its publishers' layouts."""
    if not (SPEECH / "unpack").is_file():
        pytest.skip(NO_SPEECH)
    folder = tmp_path_factory.mktemp("speech")
    names = ["aishell", "alignments", "librispeech-dev", "wake-words", "wenet-checkpoints"]
    subprocess.run([sys.executable, SPEECH / "unpack", folder, *names], check=True, capture_output=True)
    return folder


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A loopback server in the publishers' place: the `folder` that it serves, and what it was `asked` for."""
    served = SimpleNamespace(folder=tmp_path / "site", asked=[])
    served.folder.mkdir()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            served.asked.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=served.folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name in "OPENSLR", "TENSORFLOW":
            monkeypatch.setattr(download, name, f"http://127.0.0.1:{server.server_port}")
        cache = functools.partial(huggingface_hub.cached_assets_path, assets_dir=tmp_path)
        monkeypatch.setattr(download, "cached_assets_path", cache)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield served
        server.shutdown()


@pytest.fixture(scope="session")
def parakeet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub") / "parakeet"
    save_parakeet(folder)
    return folder


@pytest.fixture(scope="session")
def tdt(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub") / "tdt"
    save_parakeet(folder, head="TDT")
    return folder


@pytest.fixture(scope="session")
def conversion(parakeet, tmp_path_factory):
    """(run folder, the command's arguments): the random Parakeet, converted on untranscribed audio."""
    return convert_miniature(parakeet, tmp_path_factory.mktemp("conversion", "tdt_conversion"))


@pytest.fixture(scope="session")
def tdt_conversion(tdt, tmp_path_factory):
    """As `conversion`, of the random transducer, with revision and measured rooms."""
    folder = tmp_path_factory.mktemp("tdt_conversion")
    (folder / "rooms").mkdir()
    soundfile.write(folder / "rooms/hall.wav", noise(4000) * np.exp(-np.arange(4000) / 500), 16000)
    return convert_miniature(tdt, folder, "--rooms", folder / "rooms", "--set", "train.learning_rate=1e-4")


def convert_miniature(parakeet, folder, *options):
    audio = write_folder(folder / "audio", transcripts=False)
    arguments = [
        *("distill", "asr", "--recipe", "convert", "--teacher", parakeet, "--train", audio, "--steps", 6),
        *("--noise", write_folder(folder / "noise", 1, transcripts=False), "--out", folder / "run"),
        *as_options([*MINIATURE, "export.float32=true"]),
        *options,
    ]
    done = run_firstword(*arguments, text=True)
    assert done.returncode == 0, done.stderr
    return folder / "run", arguments
