"""The HTML report's table of tests, its address and its accessibility, in the real Chromium."""

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from civitals.exporters import labels
from civitals.monitor.model.report import Change, Diff, Event
from rigs import MIB, wait_for
from rigs.browser import use_scheme, use_width
from rigs.page import attempt, report_with

LONG = "tests/integration/{}/test_pipeline.py::TestThumbnails::test_keeps_the_ratio[jpeg-quality=85-{}-strip=True  &#]"
LONG_IDS = [LONG.format(folder, profile) for folder in ("new", "old") for profile in ("profile=srgb", "profile=p3")]
SHOWN_IDS = """
    const shown = (part) => (part.className === "cut" ? "…" : part.textContent);
    return [...document.querySelectorAll(".name code")].map((code) => [...code.children].map(shown).join(""));
"""
CUT_OFF = """
    const isOutside = (node) => node.getBoundingClientRect().right > document.documentElement.clientWidth;
    const isClipped = (node) => node.matches("td, th, .name, #scroller") && node.scrollWidth > node.clientWidth;
    const found = [...document.querySelectorAll("body *")].filter((node) => isOutside(node) || isClipped(node));
    return found.map((node) => node.outerHTML.slice(0, 200));
"""


def many_tests(number=300):
    return report_with(attempt(f"t.py::test[{case}]", case, growth_mib=case % 7) for case in range(number))


@pytest.fixture
def everything(recorded):
    """A job with something in each part of the page."""
    report = recorded("gpu/earlier_test_leaks")
    report.findings += recorded("warnings/regression").findings
    report.findings[0].shares = dict.fromkeys(("test", "leak", "cache", "background", "parallelism", "cap"), MIB)
    report.findings[0].shares |= {"harness": MIB, "unexplained": MIB}
    report.findings[0].stack, report.findings[1].victim = "at load (app.py:1)", LONG_IDS[0]
    outcomes = ("passed", "failed", "skipped", "unfinished")
    report.tests += [
        attempt(test, 3600 + 900 * at, 900, 1000, "gw12", outcome)
        for at, (test, outcome) in enumerate(zip(LONG_IDS, outcomes, strict=True))
    ]
    report.events = [Event(each, LONG_IDS[0], "memory", "gw12", 3600, 2) for each in ("budget", "fit")]
    changes = [Change("test", LONG_IDS[0], "gpu_memory", None, 1000 * MIB), Change("fixture", "db", "time", 9, 1)]
    report.baseline = Diff(changes, report.job, report.job, [])
    return report


def test_a_large_table_is_sorted_searched_and_scrolled(show):
    report = report_with(
        attempt(f"t.py::test[{n}]", n, 2 if n == 5 else 0.1, 90 * (n == 777), outcome="failed" if n == 9 else "passed")
        for n in range(20_000)
    )
    page = show(report)
    assert (page.ids()[0], len(page.ids()) < 100) == ("t.py::test[777]", True)
    page.one("th [value=time]").click()
    assert page.ids()[0] == "t.py::test[5]"
    page.one("th [value=start]").click()
    page.run("document.getElementById('scroller').scrollTop = 1e9")
    wait_for(lambda: page.ids()[-1] == "t.py::test[19999]", "the last row")
    page.one("#search").send_keys("TEST[1234")
    assert (page.one("#found").text, page.ids()[0]) == ("11 of 20,000", "t.py::test[1234]")
    page.one("#search").clear()
    Select(page.one("#only")).select_by_visible_text("failed")
    assert page.ids() == ["t.py::test[9]"]


def test_gpu_memory_that_was_left_behind_has_a_column(show, recorded):
    page = show(recorded("gpu/earlier_test_leaks"))
    left = [each[labels.COLUMNS["gpu_retained"].title] for each in page.rows("#scroller")]
    assert left[:3] == ["716 MiB", "0 MiB", "20 MiB"]
    Select(page.one("#only")).select_by_visible_text(labels.BADGES["contributor"])
    assert page.ids() == ["g4_leak.py::test_leaker"]


def test_a_view_is_shared_by_its_address(show):
    report = report_with([attempt(each, at) for at, each in enumerate([*LONG_IDS, LONG_IDS[1], "t.py::other"])])

    def view(page):
        chosen = page.texts("[aria-selected=true], #chosen dl")
        return page.ids(), chosen, page.one("#range").text, page.one("#search").get_attribute("value")

    page = show(report)
    entries = page.run("return history.length")
    assert page.address() == {}
    page.one("#search").send_keys("p3 &#")
    Select(page.one("#only")).select_by_visible_text("passed")
    page.one("th [value=start]").click()
    page.one("[data-row='2']").click()
    page.one("#zoom-in").click()
    page.one("#search").send_keys("]")
    wait_for(lambda: page.address().get("search") == "p3 &#]", "the address")
    assert {"only": "passed", "sort": "start", "test": LONG_IDS[1], "attempt": "2"}.items() <= page.address().items()
    assert page.run("return history.length") == entries
    before, fragment = view(page), page.run("return location.hash")
    page = show(report, fragment)
    assert view(page) == before
    page.run("location.hash = 'search=other'")
    wait_for(lambda: page.ids() == ["t.py::other"], "the new view")
    assert page.texts("#chosen code") == []


def test_a_bad_address_does_no_harm(show):
    page = show(many_tests(5))
    usual = page.ids(), page.one("#range").text
    for fragment in (
        "%E0%A4%A",
        "from=NaN&to=Infinity&sort=__proto__&only=constructor&attempt=-1",
        "from=3&to=1&test=<img src=x>&sort=--growth",
        "from=-1e308&to=1e308&sort=gpu_peak",
        "from=-5&to=900&test=t.py::test[1]&attempt=length",
    ):
        page = show(many_tests(5), f"#{fragment}")
        assert (page.ids(), page.one("#range").text) == usual
        assert page.texts("#chosen code") == ["t.py::test[1]"] * ("test[1]" in fragment)


@pytest.mark.parametrize("width", [1280, 768, 375])
def test_long_ids_differ_and_nothing_is_cut_off(show, everything, width):
    page = show(everything, "#sort=-start", width)
    shown = page.run(SHOWN_IDS)[:4]
    assert len(set(shown)) == 4 and all("…" in each for each in shown)
    assert ["p3" in each for each in shown] == [True, False, True, False]
    page.one("[data-row='0']").click()
    page.hover("Tests", 6500)
    page.run("document.querySelectorAll('details').forEach((each) => (each.open = true))")
    assert page.run(CUT_OFF) == []
    assert page.rows("#scroller")[0]["Start"] == "1h45m00.0s"


def test_a_phone_can_sort_by_a_column_that_was_left_out(show):
    page = show(many_tests(), width=375)
    assert "Start" not in page.rows("#scroller")[0]
    Select(page.one("#order")).select_by_value("-start")
    assert page.rows("#scroller")[0] == {"Test": "t.py::test[299]", "Start": "4m59.0s"}


def test_a_copied_id_is_exact(show):
    page = show(report_with(attempt(each, at, outcome="failed") for at, each in enumerate(LONG_IDS)), "#sort=start")
    for selector, expected in (("#failures li:nth-child(4)", 3), ("[data-row='1'] td", 1), ("[data-row='2'] code", 2)):
        page.run("getSelection().selectAllChildren(document.querySelector(arguments[0]))", selector)
        page.press_with(Keys.CONTROL, "c")
        assert page.pasted() == LONG_IDS[expected]
    name = page.one("[data-row='1'] code")
    page.actions().click(name).click().click().perform()
    page.press_with(Keys.CONTROL, "c")
    assert page.pasted() == LONG_IDS[1]
    page.one("[data-row='0'] td:last-child").click()
    page.one("#chosen button").click()
    assert page.pasted() == LONG_IDS[0]


def test_picking_and_filtering_scroll_nothing(show):
    page = show(many_tests())
    use_width(page.driver, 1280, height=680)
    page.run("scrollTo(0, 1e6); document.getElementById('scroller').scrollTop = 3000")
    row = wait_for(lambda: page.driver.find_elements("css selector", "[data-row='105']"), "the rows")[0]
    places = "return [scrollY, arguments[0].getBoundingClientRect().top]"
    before = page.run(places, row)
    row.click()
    assert (page.run(places, row), row.get_attribute("aria-selected")) == (before, "true")
    page.one("#search").send_keys("test[299]")
    assert (page.ids(), page.run("return scrollY")) == (["t.py::test[299]"], before[0])


def test_the_keys_sort_and_walk_the_table(show):
    page = show(many_tests())
    page.run("document.getElementById('search').focus()")
    page.press(Keys.TAB * 4, Keys.ENTER, Keys.ENTER)
    assert (page.texts("th[aria-sort=descending]"), page.ids()[0]) == (["Start"], "t.py::test[299]")
    page.press_with(Keys.SHIFT, Keys.TAB * 3)
    page.press(Keys.DOWN * 3)
    assert page.texts("#chosen code") == ["t.py::test[297]"]
    page.press(Keys.END, Keys.UP, Keys.ENTER)
    active = page.driver.switch_to.active_element.get_attribute("aria-activedescendant")
    assert (page.texts(f"#{active} code"), page.run("return timeline.to < 2")) == (["t.py::test[1]"], True)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_enough_contrast(show, everything, driver, scheme):
    use_scheme(driver, scheme)
    page, found = show(everything, "#sort=-start"), []
    for view in ("choose(tests.at(-4)); timeline.view()", "choose(tests[1]); timeline.view(3.25, 3.3)"):
        page.run(f"{view}; pointByKey(timeline, 3.274, timeline.stopAt(3.274))")
        found += page.contrasts()
    assert {"Search", "12%", "test_leaker", "Capacity 1.0 GiB", "regression"} <= {text for text, _ in found}
    assert [each for each in found if each[1] < 4.5] == []
