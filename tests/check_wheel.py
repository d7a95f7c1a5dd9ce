"""Installs firstword as a user would, in a new environment outside the checkout, and tries it there.

    python tests/check_wheel.py [--source git+file://localhost/path] [--demo]

With no --source it builds the wheel. Unless the cache has the built-in recogniser, that is downloaded and built.
--demo adds the extras and a short demo, which takes some minutes more.
"""

import argparse
import subprocess
import sys
import tempfile
import venv
import wave
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SAVE_MP3 = """
import av, itertools, sys
with av.open(sys.argv[1]) as source, av.open("talk.mp3", "w") as talk:
    stream = talk.add_stream("mp3", 48000)
    for frame in [*itertools.islice(source.decode(), 500), None]:
        talk.mux(stream.encode(frame))
"""


def main(source: str | None, demo: bool, folder: Path) -> None:
    def run(*command: object, succeeds: bool = True) -> str:
        done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True, check=False)
        assert (done.returncode == 0) == succeeds, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout + done.stderr

    if source is None:
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT)
        source = next(folder.glob("firstword-*.whl")).as_uri()
    venv.create(folder / "env")
    python, firstword = folder / "env/bin/python", folder / "env/bin/firstword"
    install = [
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-compile",
        "-c",
        ROOT / "constraints.txt",
    ]
    run(*install, f"firstword @ {source}")
    assert "No module named 'torch'" in run(python, "-c", "import torch", succeeds=False)

    package = Path(run(python, "-c", "import firstword; print(firstword.__path__[0])").strip())
    tracked = subprocess.check_output(["git", "ls-files"], cwd=ROOT / "src/firstword", text=True).splitlines()
    assert folder in package.parents
    assert [name for name in tracked if not (package / name).is_file()] == []

    with wave.open(str(folder / "a.wav"), "w") as audio:
        audio.setparams((1, 2, 16000, 0, "NONE", ""))
        audio.writeframes(bytes(32000))
    for model in "computer", "commands":
        assert '"detections": []' in run(firstword, "spot", "a.wav", "--model", model, "--json")
    assert '"text": ' in run(firstword, "transcribe", "a.wav", "--model", ROOT / "tests/stored/0.4.0/student", "--json")
    assert '"engine": "compiled"' in run(firstword, "bench", "computer", "--steps", 1, "--json")
    assert "628769281" in run(firstword, "info", "en")
    run(python, "-c", SAVE_MP3, package / "demo/corpus/test.opus")
    assert "close the door in the kitchen" in run(firstword, "transcribe", "talk.mp3").lower()
    assert "[train]" in run(firstword, "demo", succeeds=False)
    assert "[serve]" in run(firstword, "serve", "--model", "computer", succeeds=False)
    assert "[mic]" in run(firstword, "spot", "--mic", "--model", "computer", succeeds=False)
    if demo:
        run(*install, f"firstword[train] @ {source}")
        assert "report: " in run(firstword, "demo", "--steps", 10)
    print(f"{source} installs and runs")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--source")
    parser.add_argument("--demo", action="store_true")
    with tempfile.TemporaryDirectory() as scratch:
        main(**vars(parser.parse_args()), folder=Path(scratch).resolve())
