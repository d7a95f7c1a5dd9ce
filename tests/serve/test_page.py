"""The page in headless Chromium, with a file as the microphone. FIRSTWORD_TEST_SHOTS names a folder for screenshots."""

import os
import re
import shutil
import threading
from contextlib import contextmanager

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright
from serving import WAIT_S, running, wav

import firstword

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
expect.set_options(timeout=1000 * WAIT_S)


@contextmanager
def browsing(address, samples, folder, name, width=800):
    soundfile.write(folder / "microphone.wav", np.pad(samples, (16000, 24000)), 16000)
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    with sync_playwright() as driver:
        arguments = [*flags, f"--use-file-for-fake-audio-capture={folder / 'microphone.wav'}"]
        page = driver.chromium.launch(executable_path=CHROMIUM, args=arguments).new_page(
            viewport={"width": width, "height": 720}, permissions=["clipboard-read", "clipboard-write"]
        )
        problems, asked = [], []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: asked.append(request.url))
        page.goto(address)
        yield page
        page.screenshot(path=f"{os.environ.get('FIRSTWORD_TEST_SHOTS', folder)}/{name}.png")
    assert problems == []
    assert {url.split("/")[2] for url in asked} == {address.split("/")[2]}


def test_speech_gives_partial_and_final_text_and_the_delay(server, clips, tmp_path):
    with browsing(f"http://127.0.0.1:{server.vosk_port}/", clips[0][1], tmp_path, "speech") as page:
        page.get_by_role("button", name="Start").click()
        expect(page.locator("#partial")).not_to_be_empty()
        expect(page.locator("#finals")).to_contain_text(clips[0][0].text)
        expect(page.locator("#delay")).to_have_text(re.compile(r"\d+ ms"))
        page.get_by_role("button", name="Stop").click()
        expect(page.get_by_role("status")).to_have_text("Press Start, and speak.")
    assert server.metric("streams") == 0


def test_a_file_gives_text_to_copy_and_download_on_a_narrow_screen(server, talk, tmp_path):
    with browsing(f"http://127.0.0.1:{server.vosk_port}/", np.zeros(1), tmp_path, "file", width=360) as page:
        expect(page.locator("#choose")).to_be_enabled()
        page.locator("#file").set_input_files({"name": "<i>.txt", "mimeType": "text/plain", "buffer": b"no sound"})
        expect(page.get_by_role("status")).to_contain_text("Cannot transcribe <i>.txt: file: not audio")
        dropped = page.evaluate_handle(
            "b => { const t = new DataTransfer(); t.items.add(new File([new Uint8Array(b)], 'a.wav')); return t }",
            list(wav(talk[0])),
        )
        page.dispatch_event("#text", "drop", {"dataTransfer": dropped})
        expect(page.get_by_role("status")).to_have_text("a.wav: done")
        page.get_by_role("button", name="Copy").click()
        assert page.evaluate("navigator.clipboard.readText()").split() == talk[1].split()
        with page.expect_download() as download:
            page.get_by_role("button", name="Download").click()
        assert download.value.path().read_text().split() == talk[1].split()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_server_that_falls_behind_is_said_to(bundle, clips, tmp_path):
    model, gate = firstword.load(bundle, precision="int8"), threading.Event()
    with running({"speech": model}) as server:
        accept_many = model.accept_many
        model.accept_many = lambda *arguments, **options: gate.wait(WAIT_S) and accept_many(*arguments, **options)
        with browsing(f"http://127.0.0.1:{server.vosk_port}/", clips[0][1], tmp_path, "behind") as page:
            page.get_by_role("button", name="Start").click()
            expect(page.get_by_role("alert")).to_contain_text("s behind")
            page.screenshot(path=f"{os.environ.get('FIRSTWORD_TEST_SHOTS', tmp_path)}/warning.png")
            gate.set()
            expect(page.get_by_role("alert")).to_be_hidden()


def test_with_a_token_a_keyword_is_shown_and_names_stay_text(spotter, spoken, tmp_path):
    name, (keyword, samples) = "<b>a&b</b>", spoken[0]
    with running({name: spotter}, token="a+b") as server:
        address = f"http://localhost:{server.vosk_port}/"
        with browsing(address, samples, tmp_path, "keyword") as page:
            expect(page.get_by_role("status")).to_contain_text("needs its token")
            page.goto(f"{address}#token=a+b")
            page.get_by_role("button", name="Start").click()
            expect(page.locator("#finals")).to_contain_text(f"{keyword} (score")
            expect(page.locator("#model")).to_have_text(name)
