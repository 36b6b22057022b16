"""The HTML report's timeline, in the real Chromium."""

import random

import pytest
from selenium.webdriver import Keys

from civitals.exporters import labels
from civitals.monitor.timeline.series import MAX_POINTS, Series
from rigs import wait_for
from rigs.browser import use_scheme
from rigs.page import attempt, report_with

SPIKE = "Spike between samples"


def two_workers(*heavy, samples):
    """Each holds 30 MiB, and so does their controller. Light tests fill the time around the heavy ones."""
    light = (attempt(f"t.py::light[{at}-{worker}]", at / 10, 0.099, 0, worker) for at in range(100) for worker in "ab")

    def is_free(test):
        starts = ((each.at_seconds, each.duration_seconds) for each in heavy if each.worker == test.worker)
        return not any(start <= test.at_seconds < start + seconds for start, seconds in starts)

    return report_with([*heavy, *filter(is_free, light)], {0: 90} | samples)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_gpus_curves_and_the_tests_are_drawn_in_either_scheme(show, recorded, scheme):
    page = show(recorded("gpu/earlier_test_leaks"))
    use_scheme(page.driver, scheme)
    order = ("cpu", "memory", "allocated", "cause")
    wait_for(lambda: all(map(page.rows_with, order)), "the curves")
    lowest = [max(page.rows_with(each)) for each in order]
    assert lowest == sorted(lowest)
    red = int(page.one("body").value_of_css_property("background-color").split("(")[1].split(",")[0])
    assert (red < 50) == (scheme == "dark")


@pytest.mark.parametrize(
    ("name", "figures", "test"),
    [
        ("fragmented", ["8.0", "776", "876", "306"], "test_victim"),
        ("earlier_test_leaks", ["736", "736", "836", "358"], "test_victim[0]"),
        ("too_many_workers", ["562", "562", "762", "562"], "test_model[1]"),
        ("leftover_process", ["0", "0", "814", "460"], "test_victim"),
    ],
)
def test_a_gpus_chart_shows_what_was_held_when_it_ran_out(show, recorded, name, figures, test):
    report = recorded(f"gpu/{name}")
    page, names = show(report), ("Allocated", "Reserved from the GPU", "In use on the GPU", "Refused request")
    hovered = page.hover("GPU", report.findings[0].at_seconds)
    page.one("[data-finding]").click()
    for tip in (hovered, page.tip()):
        assert ([tip[each].removesuffix(" MiB") for each in names], tip["test"].split("::")[1]) == (figures, test)


def test_a_gpu_is_drawn_as_empty_once_a_poll_says_so(show, recorded):
    tip = show(recorded("gpu/jax_preallocates")).hover("GPU", 4.7)
    assert (tip["Allocated"], tip["In use on the GPU"]) == ("0 MiB", "100 MiB")


def test_the_peak_names_the_test_that_made_it(show):
    """Not one that failed meanwhile, nor one whose greater peak came at another time, nor the next on its worker."""
    longer = attempt("t.py::longer", 1, 5, 300, "a", "failed")
    maker = attempt("t.py::maker", 4, 0.2, 200, "b")
    page = show(two_workers(longer, maker, samples={1.5: 390, 2: 90, 4.19: 290, 4.29: 90}))
    assert [page.hover("Memory", at)["test"] for at in (1.7, 4.2, 4.27)] == [longer.id, maker.id, maker.id]
    assert longer.id in page.tip()
    assert page.hover("Tests", 4.1)["test"] == longer.id
    page = show(two_workers(longer, maker, samples={4.19: 290, 4.29: 90}))  # now the longer one's is a bar
    assert [page.hover("Memory", at)["test"] for at in (1.7, 4.2)] == [longer.id, maker.id]


def test_a_spike_that_the_samples_missed_stands_on_what_the_other_workers_held(show):
    holder, seen = attempt("t.py::holder", 5, 3, 300, "a"), attempt("t.py::seen", 3, 0.5, 50, "a")
    spikes = [attempt(f"t.py::spike[{at}]", at, 0.05, 50, "b") for at in (1, 1.1, 1.2, 6)]
    page = show(two_workers(holder, seen, *spikes, samples={3.1: 140, 3.55: 90, 5.1: 390, 8.05: 90}))
    tips = [page.hover("Memory", at) for at in (1.125, 6.025, 3.3, 7)]
    assert [(each["test"], each.get(SPIKE)) for each in tips] == [
        ("t.py::spike[1.1]", "about 140 MiB"),
        ("t.py::spike[6]", "about 440 MiB"),
        (seen.id, None),
        (holder.id, None),
    ]
    top = page.run("return timeline.places[0].top")
    assert any(top < row < top + 8 for row in page.rows_with("text"))


@pytest.mark.parametrize("name", ["gpu/too_many_workers", "memory/too_many_workers-cgroup-v2"])
def test_workers_that_grow_side_by_side_have_no_spikes(show, recorded, name):
    report = recorded(name)
    page = show(report)
    assert [SPIKE in page.hover("Memory", each.at_seconds + 1) for each in report.tests] == [False, False]


def test_zoom_hover_and_the_way_from_a_contributor_to_its_test(show, recorded):
    report = recorded("memory/earlier_test_leaks-cgroup-v2")
    page, leaker = show(report), next(each for each in report.tests if each.id.endswith("test_leaker"))
    canvas, whole = page.one("canvas"), page.one("#range").text
    page.actions().move_to_element(canvas).click_and_hold().move_by_offset(300, 0).release().perform()
    assert page.one("#range").text not in (whole, "")
    page.actions().double_click(canvas).perform()
    assert page.one("#range").text == whole
    page.one(".holders a").click()
    assert page.texts("[aria-selected=true] code") == [leaker.id]
    tip = page.hover("Memory", leaker.at_seconds + leaker.duration_seconds / 2)
    assert (tip["test"], tip[labels.COLUMNS["retained"].title]) == (leaker.id, "144 MiB")


def test_the_keys_reach_a_peak_pick_its_test_and_zoom(show):
    maker = attempt("t.py::maker", 0.5, 0.01, 200, "b")
    page = show(two_workers(maker, samples={0.505: 290, 0.51: 90}))
    whole = page.one("#range").text
    page.press(Keys.TAB * 6, Keys.HOME)
    assert page.one("#keys").is_displayed()
    for _ in range(10):
        if page.tip()["test"] != maker.id:
            page.press(Keys.RIGHT)
    assert (page.tip()["The job's processes"], len(page.texts("#tip div code"))) == ("290 MiB", 1)
    page.press(Keys.ENTER, "++")
    assert (page.texts("#chosen code"), page.run("return timeline.from < 0.5 && timeline.to < 4")) == ([maker.id], True)
    page.press(Keys.DOWN)
    assert page.tip()["test"].endswith("-a]")
    page.press(Keys.END, Keys.RIGHT * 20)
    assert page.run("return timeline.from") > 0.5
    page.press("0", Keys.ESCAPE)
    assert (page.one("#range").text, page.tip()) == (whole, {"test": None})


def test_thinning_keeps_each_peak_and_trough_where_it_was():
    chance, trace, extremes = random.Random(1), Series(), {1234: 900, 70_001: 0, 99_990: 700}
    for tick in range(100_000):
        trace.add(tick / 10, extremes.get(tick, chance.randrange(100, 200)))
    assert len(trace.times) <= MAX_POINTS
    assert {
        round(t * 10): value for t, value in zip(trace.times, trace.values, strict=True)
    }.items() >= extremes.items()
