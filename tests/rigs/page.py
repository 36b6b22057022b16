"""The HTML report in a browser, and made-up jobs to show in it."""

from pathlib import Path
from urllib.parse import parse_qsl

from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.action_builder import ActionBuilder

from civitals.monitor.diagnosis.report import diagnose
from civitals.monitor.model.report import AttemptResult, Curve
from rigs import MIB
from rigs.records import Script

# The rows of the canvas in which the colour of a CSS variable appears, counted from its top.
_ROWS_WITH = """
    const canvas = document.querySelector("canvas"), probe = document.body.appendChild(document.createElement("i"));
    probe.style.color = `var(--${arguments[0]})`;
    const wanted = getComputedStyle(probe).color.match(/\\d+/g).map(Number), rows = new Set();
    const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
    for (let at = 0; at < pixels.length; at += 4) {
        const isIt = pixels[at + 3] > 128 && wanted.every((value, part) => Math.abs(pixels[at + part] - value) < 4);
        if (isIt) rows.add(Math.floor(at / 4 / canvas.width));
    }
    return [...rows];
"""
_PLACE = """
    const { top } = timeline.places.find(({ panel }) => panel.title.startsWith(arguments[0]));
    timeline.section.scrollIntoView();
    const box = timeline.canvas.getBoundingClientRect();
    return [box.left + timeline.frame.xAt(arguments[1]), box.top + top + 10];
"""
_ROWS = """
    const text = (node) => node.textContent.replace(/\\s+/g, " ").trim();
    const titles = [...document.querySelector(`${arguments[0]} thead tr`).cells].map(text);
    const rows = [...document.querySelectorAll(`${arguments[0]} tbody tr`)].filter((row) => row.cells.length);
    return rows.map((row) => [...row.cells].map((cell, at) => [titles[at], text(cell)]));
"""


class Page:
    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script

    def one(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map((it) => it.textContent)", selector)

    def ids(self):
        return self.texts("#scroller tbody code")

    def rows(self, section):
        return [dict(each) for each in self.run(_ROWS, section)]

    def badges(self):
        """By the name of each test that has any."""
        rows = self.run(
            "return [...document.querySelectorAll('.name')].map((row) => [...row.children].map((it) => it.textContent))"
        )
        return {test.split("::")[-1]: badges for test, *badges in rows if badges}

    def rows_with(self, colour):
        return self.run(_ROWS_WITH, colour)

    def contrasts(self):
        return self.run(Path(__file__).with_name("contrast.js").read_text())

    def hover(self, panel, seconds):
        actions = ActionBuilder(self.driver, duration=0)
        actions.pointer_action.move_to_location(*map(round, self.run(_PLACE, panel, seconds)))
        actions.perform()
        return self.tip()

    def tip(self):
        """Its figures by name, and its test."""
        pairs = self.run(
            "return [...document.querySelectorAll('#tip:not([hidden]) b')]"
            ".map((it) => [it.previousSibling.textContent, it.textContent])"
        )
        return dict(pairs) | {"test": next(iter(self.texts("#tip:not([hidden]) > code")), None)}

    def actions(self):
        return ActionChains(self.driver, duration=0)

    def press(self, *keys):
        self.actions().send_keys(*keys).perform()

    def press_with(self, modifier, key):
        self.actions().key_down(modifier).send_keys(key).key_up(modifier).perform()

    def pasted(self):
        self.run("document.body.appendChild(document.createElement('textarea')).focus()")
        self.press_with(Keys.CONTROL, "v")
        return self.run("const box = document.activeElement; box.remove(); return box.value")

    def address(self):
        return dict(parse_qsl(self.run("return location.hash.slice(1)")))


def attempt(test_id, start, seconds=0.1, growth_mib=0, worker="main", outcome="passed", level_mib=30):
    peak, growth = (level_mib + growth_mib) * MIB, growth_mib * MIB
    return AttemptResult(test_id, outcome, seconds, 0.0, peak, growth, 0, True, None, worker, at_seconds=float(start))


def report_with(attempts, memory_mib=None):
    """`memory_mib` has the job's samples, by their times."""
    report = diagnose(Script().end(0))
    report.tests = sorted(attempts, key=lambda each: each.at_seconds)
    samples = memory_mib or {0: 30}
    report.curves = [Curve("memory", "processes", None, list(samples), [each * MIB for each in samples.values()])]
    return report
