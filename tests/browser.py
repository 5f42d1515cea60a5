"""A real Chromium, for the pages."""

import json
import os
import shutil

import pytest


def start_browser(profile, *flags):
    webdriver = pytest.importorskip("selenium.webdriver")
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    off = ("quic", "background-networking", "component-update", "sync")
    flags += ("headless", "no-first-run", f"user-data-dir={profile}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += ("no-sandbox",)
    for flag in (*flags, *(f"disable-{each}" for each in off)):
        options.add_argument(f"--{flag}")
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def visit(browser, address):
    """Opens a page, with empty logs."""
    browser.get("about:blank")
    for log in ("browser", "performance"):
        browser.get_log(log)
    browser.get(address)


def requested(browser):
    """The addresses that have been asked for, but for those that hold their own data."""
    events = [json.loads(e["message"])["message"] for e in browser.get_log("performance")]
    sent = [e["params"] for e in events if e["method"] == "Network.requestWillBeSent"]
    return {url for each in sent if not (url := each["request"]["url"]).startswith("data:")}


def set_screen(browser, width, height):
    screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
