"""The HTML report, in the real Chromium."""

import random

import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.support.select import Select

from civitals.exporters import html
from civitals.monitor.diagnosis.report import diagnose
from civitals.monitor.replay.reports import report_of
from civitals.monitor.timeline.series import MAX_POINTS, Series
from rigs import MIB, stored, wait_for
from rigs.browser import chromium, use_scheme
from rigs.product import PYTEST
from rigs.records import Script

# The rows of the canvas in which the colour of a CSS variable appears, counted from its top.
ROWS_WITH = """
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


@pytest.fixture(scope="module")
def driver():
    with chromium() as made:
        yield made


@pytest.fixture
def show(driver, tmp_path):
    def show(report):
        page = tmp_path / "page.html"
        page.write_bytes(report if isinstance(report, bytes) else html.page(report).encode())
        driver.get(page.as_uri())
        assert driver.execute_script("return document.body.dataset.readyAt")
        return driver

    use_scheme(driver, "light")
    yield show
    assert driver.get_log("browser") == []  # a script's error, or anything that the page tried to load


@pytest.fixture
def recorded(tmp_path):
    def recorded(name):
        stored.unpack(name, tmp_path)
        return report_of(tmp_path / "recording")

    return recorded


def one(page, selector):
    return page.find_element("css selector", selector)


def ids(page):
    return page.execute_script("return [...document.querySelectorAll('tbody code')].map((each) => each.title)")


def test_run_writes_a_page_with_the_verdict_first(civitals, show):
    file = civitals.folder / "out/report.html"
    report = civitals.scenario(
        "memory/earlier_test_leaks.py", flags=["--html", file], env={"SCENARIO_RLIMIT": "RLIMIT_AS"}
    ).report
    assert "curves" not in report
    assert civitals.cli("report", "--format", "html").out == file.read_bytes()
    page = show(file.read_bytes())
    assert (
        one(page, "main > :first-child h2").text
        == "alloc_failure/leak in memory/earlier_test_leaks.py::test_victim (call)"
    )
    assert one(page, ".legend li").text.startswith("Earlier tests 1")
    assert page.execute_script(ROWS_WITH, "memory")
    saved = show(civitals.cli("report", civitals.report_file, "--format", "html").out)
    assert ("has no samples" in one(saved, "#timeline").text, len(ids(saved))) == (True, len(report["tests"]))


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_gpus_curves_and_the_tests_are_drawn_in_either_scheme(show, recorded, scheme):
    page = show(recorded("gpu/earlier_test_leaks"))
    use_scheme(page, scheme)
    order = ("cpu", "memory", "allocated", "contributor")
    wait_for(lambda: all(page.execute_script(ROWS_WITH, each) for each in order), "the curves")
    lowest = [max(page.execute_script(ROWS_WITH, each)) for each in order]
    assert lowest == sorted(lowest)
    red = int(one(page, "body").value_of_css_property("background-color").split("(")[1].split(",")[0])
    assert (red < 50) == (scheme == "dark")


def test_zoom_hover_and_the_way_from_a_contributor_to_its_test(show, recorded):
    page = show(recorded("memory/earlier_test_leaks-cgroup-v2"))
    canvas, whole = one(page, "canvas"), one(page, "#range").text
    ActionChains(page).move_to_element(canvas).click_and_hold().move_by_offset(300, 0).release().perform()
    assert one(page, "#range").text not in (whole, "")
    ActionChains(page).double_click(canvas).perform()
    assert one(page, "#range").text == whole
    one(page, ".linked").click()
    assert one(page, "tr.chosen code").get_attribute("title") == "m2_leak.py::test_leaker"
    ActionChains(page).move_to_element_with_offset(canvas, 33, 0).perform()
    tip = one(page, "#tip").text.split("\n")
    assert ("m2_leak.py::test_leaker" in tip, tip[tip.index("Retained") + 1]) == (True, "144 MiB")


def test_a_large_table_is_sorted_searched_and_scrolled(show):
    script = Script()
    for case in range(20_000):
        script.test(
            f"t.py::test[{case}]",
            90 * MIB * (case == 777),
            2.0 if case == 5 else 0.001,
            "failed" if case == 9 else "passed",
        )
    page = show(diagnose(script.end(1)))
    assert (ids(page)[0], len(ids(page)) < 100) == ("t.py::test[777]", True)
    page.find_element("xpath", "//th/button[.='Time']").click()
    assert ids(page)[0] == "t.py::test[5]"
    page.find_element("xpath", "//th/button[.='Start']").click()
    page.execute_script("document.getElementById('scroller').scrollTop = 1e9")
    wait_for(lambda: ids(page)[-1] == "t.py::test[19999]", "the last row")
    one(page, "#search").send_keys("TEST[1234")
    assert (one(page, "#found").text, ids(page)[0]) == ("11 of 20,000", "t.py::test[1234]")
    one(page, "#search").clear()
    Select(one(page, "#outcome")).select_by_visible_text("failed")
    assert ids(page) == ["t.py::test[9]"]


def test_a_jobs_words_stay_text(show):
    name = "</script><img src=x onerror=alert(1)><!--<script> {{ 7 * 7 }} &amp; \u202e"
    script = Script(name=name)
    script.test(f"leaker {name}", keeps=200 * MIB)
    script.refuse(f"victim {name}", 231 * MIB)
    report = diagnose(script.end(1))
    report.job.run_url, report.findings[0].stack, report.notes = "javascript:alert(1)", name, [name]
    page, shown = show(report), name.replace("\u202e", "\\u202e")
    assert page.find_elements("css selector", "img, a") == []
    assert (one(page, "pre").text, ids(page)[0]) == (shown, f"leaker {shown}")


@pytest.mark.parametrize(
    "name",
    [
        "time/deadlock-cgroup-v2",
        "found/deadlock-cgroup-v2",
        "gpu/leftover_process-amd",
        "gpu/jax_preallocates",
        "limits/threads_leak-cgroup-v1",
        "false_alarms/page_cache-cgroup-v2",
    ],
)
def test_other_kinds_of_job_render(show, recorded, name):
    report = recorded(name)
    assert len(show(report).find_elements("css selector", "details.finding")) == len(report.findings)


def test_a_leaks_heading_names_its_test(show):
    script = Script()
    for case in range(20):
        script.test(f"t.py::leaker[{case}]", keeps=20 * MIB)
    assert one(show(diagnose(script.end(0))), "summary h2").text == "leak/memory from t.py::leaker"


def test_a_job_with_no_tests_or_samples_renders(show):
    assert "No finding" in one(show(diagnose(Script().end(0))), "main").text


def test_thinning_keeps_each_peak_and_trough_where_it_was():
    chance, trace, extremes = random.Random(1), Series(), {1234: 900, 70_001: 0, 99_990: 700}
    for tick in range(100_000):
        trace.add(tick / 10, extremes.get(tick, chance.randrange(100, 200)))
    assert len(trace.times) <= MAX_POINTS
    assert {
        round(t * 10): value for t, value in zip(trace.times, trace.values, strict=True)
    }.items() >= extremes.items()


@pytest.mark.slow
def test_events_reach_the_timeline_and_the_metrics(civitals, show):
    civitals.write("pyproject.toml", '[[tool.civitals.budget]]\ntests = "*0]"\nmemory = "10MiB"')
    suite = """
        import os, time, pytest
        @pytest.mark.parametrize("case", range(2))
        def test_heavy(case):
            data = b"x" * (40 << 20)
            time.sleep(600 if case and "PYTEST_XDIST_WORKER" in os.environ else 1)
    """
    civitals.write("test_it.py", suite)
    daemon, file = civitals.daemon(), civitals.folder / "report.html"
    civitals.run(*PYTEST)
    civitals.run(*PYTEST, "-n2", flags=["--fit", "100MiB", "--test-timeout", "3s", "--html", file])
    page = show(file.read_bytes())
    assert all(max(page.execute_script(ROWS_WITH, each)) > 300 for each in ("olive", "link"))
    tips = page.execute_script("return timeline.lanes.valuesIn(0, 1000).map((each) => each[0])")
    assert sorted(tips) == ["Ended by a guard", "Over its budget", "Waiting for room (--fit)"]
    counts = daemon.series("civitals_job_test_events_total", slot="1")
    assert {(each.labels["type"], each.labels["measure"]): each.value for each in counts} == {
        ("guard", "time"): 1,
        ("budget", "memory"): 1,
        ("fit", "memory"): 1,
    }
    (ended,) = daemon.series("civitals_test_event_timestamp_seconds", type="guard")
    assert ended.labels["test"] == "test_it.py::test_heavy[1]" and daemon.promtool_complaints() == ""
    assert daemon.series("civitals_job_held_seconds_total")[0].value > 0
