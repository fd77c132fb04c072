"""Headless Chromium, for the tests of outputs that a browser reads."""

import base64
import json
import os
import shutil
import subprocess
from pathlib import Path

from harness import PATIENCE, ROOT, wait_until
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1400,1000"""

# Speedscope exports what it understood by way of a blob; this keeps it and stops the download.
CATCH_EXPORT = """
URL.createObjectURL = (blob) => (blob.text().then((text) => (window.exported = text)), "");
HTMLAnchorElement.prototype.click = () => {};
"""


def spans_in(export):
    names = [frame["name"] for frame in export["shared"]["frames"]]
    for profile in export["profiles"]:
        opened = []
        for event in profile["events"]:
            if event["type"] == "O":
                opened.append(event)
            else:
                stack = [names[outer["frame"]] for outer in opened]
                yield stack, event["at"] - opened.pop()["at"]


class Browser(webdriver.Chrome):
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        options.ignore_local_proxy_environment_variables()
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        super().__init__(service=Service(shutil.which("chromedriver")), options=options)
        self.set_script_timeout(PATIENCE)

    def open(self, path, fragment=""):
        self.get("about:blank")
        self.complaints()
        self.get(Path(path).as_uri() + fragment)
        self.settle()

    def settle(self):
        """Waits until what is due has been drawn."""
        self.execute_async_script(
            "requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(arguments[0])))"
        )

    def complaints(self):
        """What the console got since the last call."""
        return [entry["message"] for entry in self.get_log("browser")]

    def one(self, selector):
        return self.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        return self.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)",
            selector,
        )

    def with_text(self, selector, text):
        return self.find_elements(By.CSS_SELECTOR, selector)[self.texts(selector).index(text)]

    def read_with_speedscope(self, path):
        """Every box that speedscope finds in the file, as its stack and its length."""
        fetch = [ROOT / "tools" / "fetch-npm", "speedscope", "speedscope@1.23.1"]
        folder = Path(subprocess.check_output(fetch, text=True).strip())
        loader = path.with_name(path.name + ".js")
        content = base64.b64encode(path.read_bytes()).decode()
        loader.write_text(f'speedscope.loadFileFromBase64("{path.name}", "{content}")')
        self.open(
            folder / "node_modules/speedscope/dist/release/index.html",
            f"#localProfilePath={loader}",
        )

        def page_text():
            return self.execute_script("return document.body.innerText")

        wait_until(lambda: "Export" in page_text() or "went wrong" in page_text(), "speedscope")
        assert "Export" in page_text(), self.complaints()
        self.execute_script(CATCH_EXPORT)
        self.find_element(By.XPATH, "//div[text()='Export']").click()
        wait_until(lambda: self.execute_script("return window.exported"), "speedscope's export")
        return list(spans_in(json.loads(self.execute_script("return window.exported"))))
