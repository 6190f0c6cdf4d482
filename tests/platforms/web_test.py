"""Tries examples/web in headless Chromium. The arguments are a command that serves the page, and ends in its port.

With SCREENSHOTS set to a folder, it leaves pictures of the page there.
"""

import os
import re
import shutil
import subprocess
import sys
import time
import unittest
from urllib.parse import urlsplit

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

SERVE = sys.argv[1:]
PATIENCE = 120  # seconds
PHONE = {"width": 320, "height": 640, "deviceScaleFactor": 2, "mobile": True}
FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
FLAGS += ["--disable-component-update", "--disable-sync", "--window-size=900,950"]
FLAGS += ["--no-sandbox"] if os.geteuid() == 0 else []

# The share of the dots under which the map, where the two lie on the screen, clearly has the dot's own color.
SHARE_ON_OWN_COLOR = """
    const map = document.getElementById("map"), box = map.getBoundingClientRect();
    const pixels = map.getContext("2d").getImageData(0, 0, map.width, map.height).data;
    const dots = [...document.querySelectorAll("circle")];
    return dots.filter((dot) => {
        const place = dot.getBoundingClientRect();
        const x = Math.floor((place.x + place.width / 2 - box.x) / box.width * map.width);
        const y = Math.floor((place.y + place.height / 2 - box.y) / box.height * map.height);
        const pixel = pixels.subarray(4 * (y * map.width + x));
        const color = getComputedStyle(dot).fill.match(/\\d+/g);
        return pixel[3] > 40 && color.every((channel, i) => Math.abs(channel - pixel[i]) < 10);
    }).length / dots.length;
"""


class Page(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        server = cls.enterClassContext(subprocess.Popen(SERVE, stdout=subprocess.PIPE, text=True))
        cls.addClassCleanup(server.terminate)
        output = ""
        while not (found := re.search(r"Open (http://\S+)", output)):
            line = server.stdout.readline()
            assert line, f"the server ended without an address:\n{output}"
            output += line
        cls.address = found[1]
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in FLAGS:
            options.add_argument(flag)
        cls.browser = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
        cls.addClassCleanup(cls.browser.quit)
        cls.browser.execute_cdp_cmd("Network.enable", {})

    def element(self, name):
        return self.browser.find_element(By.ID, name)

    def number(self, name):
        return float(self.element(name).text.rstrip("%"))

    def wait_until(self, condition):
        WebDriverWait(self.browser, PATIENCE, poll_frequency=0.2).until(lambda _: condition())

    def load(self):
        """Returns the page's message, which is empty if all is well."""
        self.browser.get_log("browser")  # empties it
        self.browser.get(self.address)
        self.wait_until(lambda: self.element("message").text != "Loading…")
        return self.element("message").text

    def screenshot(self, name):
        if folder := os.environ.get("SCREENSHOTS"):
            self.browser.save_screenshot(f"{folder}/{name}.png")

    def test_learns_and_draws_the_boundary(self):
        self.assertEqual(self.load(), "")
        self.element("pause").click()
        self.element("restart").click()
        self.assertEqual(self.number("step"), 0)
        self.assertLess(self.number("accuracy"), 50)
        self.assertGreater(self.number("loss"), 1)
        self.assertLess(self.browser.execute_script(SHARE_ON_OWN_COLOR), 0.5)

        self.element("pause").click()
        self.wait_until(lambda: self.number("step") >= 200)
        self.element("pause").click()
        self.assertGreater(self.number("accuracy"), 95)
        self.assertLess(self.number("loss"), 0.2)
        self.assertGreater(self.browser.execute_script(SHARE_ON_OWN_COLOR), 0.9)
        self.assertEqual([entry for entry in self.browser.get_log("browser") if entry["level"] == "SEVERE"], [])
        self.screenshot("trained")

    def test_starts_by_itself_and_pauses(self):
        self.assertEqual(self.load(), "")
        self.wait_until(lambda: self.number("step") > 0)
        self.element("pause").click()
        step = self.number("step")
        time.sleep(0.5)
        self.assertEqual(self.number("step"), step)
        self.assertEqual(self.element("pause").text, "Resume")

    def test_stops_at_the_last_step(self):
        self.assertEqual(self.load(), "")
        last = self.browser.execute_script("step = LAST_STEP - 3; return LAST_STEP")
        self.wait_until(lambda: self.element("pause").text == "Done")
        self.assertEqual(self.number("step"), last)
        self.element("restart").click()
        self.wait_until(lambda: 0 < self.number("step") < last)

    def test_fits_a_phone(self):
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", PHONE)
        self.addCleanup(self.browser.execute_cdp_cmd, "Emulation.clearDeviceMetricsOverride", {})
        self.assertEqual(self.load(), "")
        self.assertEqual(self.browser.execute_script("return document.documentElement.scrollWidth"), PHONE["width"])
        self.assertGreater(self.element("map").size["width"], 0.8 * PHONE["width"])
        self.screenshot("phone")

    def test_uses_only_its_own_files(self):
        self.assertEqual(self.load(), "")
        fetched = self.browser.execute_script("return performance.getEntriesByType('resource').map((e) => e.name)")
        self.assertEqual(set(fetched), {self.address + name for name in ("page.js", "spiral.js", "spiral.wasm")})

    def test_says_when_the_module_does_not_load(self):
        self.addCleanup(self.browser.execute_cdp_cmd, "Network.setBlockedURLs", {"urls": []})
        for name in ("spiral.js", "spiral.wasm"):
            self.browser.execute_cdp_cmd("Network.setBlockedURLs", {"urls": [self.address + name]})
            self.assertIn("could not be loaded", self.load())
            self.assertFalse(self.element("demo").is_displayed())
        self.screenshot("failed")

    def test_says_when_the_browser_has_no_webassembly(self):
        source = {"source": "delete window.WebAssembly"}
        script = self.browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", source)
        self.addCleanup(self.browser.execute_cdp_cmd, "Page.removeScriptToEvaluateOnNewDocument", script)
        self.assertIn("could not be loaded", self.load())

    def test_blames_no_browser_for_a_later_failure(self):
        source = {"source": "delete window.ImageData"}
        script = self.browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", source)
        self.addCleanup(self.browser.execute_cdp_cmd, "Page.removeScriptToEvaluateOnNewDocument", script)
        self.assertRegex(self.load(), "^Training could not start.*ImageData")

    def test_says_when_gradtape_fails(self):
        self.assertEqual(self.load(), "")
        self.browser.execute_script("wasm._spiral_map(-1, 1)")
        self.wait_until(lambda: self.element("message").text)
        self.assertRegex(self.element("message").text, "Training stopped.*gt_arange")

    def test_server_is_local_and_refuses_a_port_in_use(self):
        address = urlsplit(self.address)
        self.assertEqual(address.hostname, "127.0.0.1")
        second = subprocess.run([*SERVE[:-1], str(address.port)], capture_output=True, text=True, timeout=PATIENCE)
        self.assertEqual(second.returncode, 1)
        self.assertIn("Choose another with --port", second.stderr)


unittest.main(argv=sys.argv[:1])
