"""The real Chromium, headless, with no network."""

import contextlib
import os

from selenium import webdriver

from rigs import program

_QUIET = "gpu quic background-networking component-update sync dev-shm-usage"


@contextlib.contextmanager
def chromium(width=1280, height=1400):
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    flags = ["headless", "no-first-run", f"window-size={width},{height}", "host-resolver-rules=MAP * ~NOTFOUND"]
    for flag in (*flags, *(f"disable-{each}" for each in _QUIET.split()), *["no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as driver:
        yield driver


def use_scheme(driver, scheme):
    driver.execute_cdp_cmd(
        "Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
    )


def use_width(driver, width, height=900):
    """Of the page. A window can't be made as narrow as a phone."""
    metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
