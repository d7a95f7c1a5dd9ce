"""The page in headless Chromium, with a file as the microphone. FIRSTWORD_TEST_SHOTS names a folder for screenshots."""

import os
import re
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright
from serving import WAIT_S, running

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
expect.set_options(timeout=1000 * WAIT_S)


@contextmanager
def browsing(address, samples, folder, name):
    soundfile.write(folder / "microphone.wav", np.pad(samples, (16000, 24000)), 16000)
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    with sync_playwright() as driver:
        arguments = [*flags, f"--use-file-for-fake-audio-capture={folder / 'microphone.wav'}"]
        page = driver.chromium.launch(executable_path=CHROMIUM, args=arguments).new_page(
            viewport={"width": 800, "height": 600}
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
