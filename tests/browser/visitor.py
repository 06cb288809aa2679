"""Debian's Chromium, and a visit to the page that notes whatever should never happen."""

import io
import re
import shutil
import subprocess
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlsplit

import numpy as np
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from support.daemon import PATIENCE_S, wait_until

expect.set_options(timeout=PATIENCE_S * 1000)


def own_address():
    """None if this machine has only loopback."""
    listed = subprocess.run(["hostname", "-I"], capture_output=True, text=True).stdout.split()
    return next((address for address in listed if "." in address), None)


# Names for this machine that the daemon does not know.
LOOPBACK_ALIAS, OUTER_ALIAS = "loopback.test", "outer.test"


@contextmanager
def chromium():
    program = shutil.which("chromium-headless-shell")
    assert program, "install Debian's chromium-headless-shell"
    flags = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    rules = f"MAP {LOOPBACK_ALIAS} 127.0.0.1, MAP {OUTER_ALIAS} {own_address() or '127.0.0.1'}"
    flags += ["--no-proxy-server", f"--host-resolver-rules={rules}"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=flags, timeout=PATIENCE_S * 1000
        )
        try:
            yield browser
        finally:
            browser.close()


def query_of(request):
    return dict(parse_qsl(urlsplit(request.url).query))


class Visit:
    def __init__(self, browser, url, **options):
        self.base = url.rstrip("/") + "/"
        self.context = browser.new_context(**{"viewport": {"width": 1200, "height": 800}} | options)
        self.context.set_default_timeout(PATIENCE_S * 1000)
        self.page = self.context.new_page()
        self.requests, self.complaints = [], []
        self.expects_refusals = False
        self.context.on("request", lambda request: self.requests.append(request))
        self.page.on("pageerror", lambda error: self.complaints.append(str(error)))
        self.page.on("console", self.on_console)
        self.page.goto(self.base)

    def on_console(self, message):
        if message.type == "error":
            self.complaints.append(message.text)

    def close(self):
        self.context.close()
        excused = ("Failed to load resource",) if self.expects_refusals else ()
        assert not [text for text in self.complaints if not text.startswith(excused)]
        assert not [
            r.url for r in self.requests if not r.url.removeprefix("blob:").startswith(self.base)
        ]

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def inferences(self):
        return [query_of(request) for request in self.requests if request.method == "POST"]

    def wait_until(self, condition, what):
        """Playwright hears of an event only during a call."""
        wait_until(lambda: self.page.evaluate("true") and condition(), what)

    def settle(self):
        """Waits for a result that nothing is about to replace, and returns its summary."""
        self["body:has(#stage[aria-busy=false]) #result-section"].wait_for()
        return self["#summary"].text_content()

    def choose_model(self, name):
        self["#model"].select_option(label=name)
        return self.settle()

    def offer(self, files, chooser="#files"):
        payloads = [{"name": n, "mimeType": "", "buffer": data} for n, data in files.items()]
        self[chooser].set_input_files(payloads)

    def send(self, files, chooser="#files"):
        """The files' names must be new to this visit."""
        self.offer(files, chooser)
        self["figcaption bdi"].get_by_text(list(files)[-1], exact=True).wait_for()
        return self.settle()

    def slide(self, name, *keys):
        for key in keys:
            self.page.get_by_label(name, exact=True).press(key)
        return self.settle()

    def value(self, name):
        return self.page.get_by_label(name, exact=True).get_attribute("aria-valuetext")

    def rows(self, table):
        return self[f"table.{table} tbody tr"].evaluate_all(
            "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
        )

    def snippet(self, language):
        self.page.get_by_role("tab", name=language, exact=True).click()
        return self["#code"].text_content()

    def screen(self, **options):
        image = Image.open(io.BytesIO(self.page.screenshot(**options)))
        return np.array(image.convert("RGB")).astype(int)

    def seen(self, size, which=0):
        """A function from an (x, y) between the edges of an image to the colour on the screen."""
        box = self["figure canvas"].nth(which).bounding_box()
        assert abs(box["width"] / box["height"] / (size[0] / size[1]) - 1) < 0.01
        screen, scale = self.screen(), box["width"] / size[0]
        return lambda x, y: screen[int(box["y"] + y * scale), int(box["x"] + x * scale)]


def numbers(text):
    return [float(found.replace(",", "")) for found in re.findall(r"-?\d[\d,]*\.?\d*", text)]
