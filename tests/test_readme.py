"""Runs the README's commands and Python. Small models stand where it names large ones, and runs take two steps."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import typer.main
from helpers import KWS_MINIATURE, MINIATURE, as_options, invoke
from parakeets import MINIATURE as CONVERSION_MINIATURE

from firstword import Final
from firstword.cli.main import app

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    text = "".join(blocks(page, "sh")).replace("\\\n", "")
    lines = re.findall(r"(?:^|\| |-m |\) )firstword (.*)", text, re.MULTILINE)
    return [shlex.split(line.partition(" > ")[0], comments=True) for line in lines]


def test_the_readme_runs(bundle, clips, corpus, words, tdt, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stand_ins = {"parakeet": bundle, "corpus": corpus, "audio": corpus, "nvidia/parakeet-tdt-0.6b-v3": tdt}
    for name, folder in stand_ins.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).symlink_to(folder)
    shutil.copytree(words / "kitchen", "recordings/hey robot")
    soundfile.write("talk.wav", clips[0][1], 16000)
    monkeypatch.setattr("firstword.runtime.microphone.read_microphone", lambda: iter([(clips[0][1], 16000)]))
    shrunk = {
        "--recipe convert": as_options(CONVERSION_MINIATURE),
        "distill asr": as_options([*MINIATURE, "decoder.blocks=0"]),
        "distill kws": [*as_options(KWS_MINIATURE), "--negatives", corpus],
    }
    printed = ""
    for command in commands(ROOT / "README.md"):
        if command[0] != "serve":  # it never ends; tests/cli/test_serve.py starts it
            options = next((["--steps", 2, *more] for key, more in shrunk.items() if key in " ".join(command)), [])
            printed += invoke(*command, *options).stdout
    assert clips[0][0].text in printed
    assert {path.parent.parent.name for path in Path().glob("*/model/model.json")} == {"run", "small", "wake"}

    (code,) = blocks(ROOT / "README.md", "python")
    exec(code, names := {"samples": np.repeat(clips[0][1], 3)})
    assert isinstance(names["events"][-1], Final)


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_a_pages_options_exist_and_its_links_lead_somewhere(page):
    for words in commands(page):
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= known
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists()
        titles = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
