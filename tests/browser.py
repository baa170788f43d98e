"""A page in Chromium, worked with real clicks and keys."""

import contextlib
import os
from pathlib import Path

import pytest
from harness import need

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --disable-dev-shm-usage "
    "--disable-background-networking --disable-component-update --window-size=1280,900"
)


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def open(self, path, fragment=""):
        self.driver.get("about:blank")
        self.driver.get(f"{Path(path).resolve().as_uri()}#{fragment}")
        return self

    def run(self, script, *values):
        return self.driver.execute_script(script, *values)

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def find(self, selector, text=None):
        if text is None:
            return self.driver.find_element("css selector", selector)
        return self.all(selector)[self.texts(selector).index(text)]

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.run(script, selector)

    def text(self, selector):
        return self.texts(selector)[0]

    def click(self, selector, text=None):
        self.find(selector, text).click()

    def actions(self):
        from selenium.webdriver import ActionChains

        return ActionChains(self.driver, duration=0)

    def press(self, *keys):
        self.actions().send_keys(*keys).perform()

    def drag(self, start, end):
        """Over the strip, between two fractions of its width."""
        lanes = self.find("#lanes")
        first, last = (round((part - 0.5) * lanes.rect["width"]) for part in (start, end))
        actions = self.actions().move_to_element_with_offset(lanes, first, 0).click_and_hold()
        actions.move_to_element_with_offset(lanes, last, 0).release().perform()

    def table(self, name):
        headings = self.texts(f"#{name} th button")
        cells = iter(self.texts(f"#{name} td"))
        return [dict(zip(headings, row)) for row in zip(*[cells] * len(headings))]

    def boxes(self, graph="zoom"):
        """Each box's name and its width in percent, row by row."""
        script = """return [...document.getElementById(arguments[0]).children].map(
            box => [box.textContent, Math.round(parseFloat(box.style.width))])"""
        return [tuple(box) for box in self.run(script, f"{graph}-graph")]

    def emulate(self, width=1280, height=900, scheme="light"):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def errors(self):
        return [e["message"] for e in self.driver.get_log("browser") if e["level"] == "SEVERE"]


@contextlib.contextmanager
def chromium():
    binary, driver_path = need("chromium"), need("chromedriver")
    webdriver = pytest.importorskip("selenium.webdriver", reason="needs python3-selenium")
    options = webdriver.ChromeOptions()
    options.binary_location = str(binary)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # Chromium refuses to start its sandbox as root.
    for flag in FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    service = webdriver.chrome.service.Service(str(driver_path))
    with webdriver.Chrome(service=service, options=options) as driver:
        yield Browser(driver)
