"""What the HTML report says, in the real Chromium."""

import tracemalloc

import pytest
from msgspec.structs import replace

from civitals.exporters import html, labels
from civitals.monitor.cli import formats
from civitals.monitor.diagnosis.report import diagnose
from civitals.monitor.model.packed import AllTests, PackedTests, pack
from civitals.monitor.model.report import Contributor
from rigs import MIB
from rigs.page import attempt, report_with
from rigs.product import PYTEST
from rigs.records import Script

HIT, CAUSE = [labels.BADGES["victim"]], [labels.BADGES["contributor"]]


def test_run_writes_a_page_with_the_verdict_first(civitals, show):
    file = civitals.folder / "out/report.html"
    report = civitals.scenario(
        "memory/earlier_test_leaks.py", flags=["--html", file], env={"SCENARIO_RLIMIT": "RLIMIT_AS"}
    ).report
    assert "curves" not in report
    assert civitals.cli("report", "--format", "html").out == file.read_bytes()
    page = show(file.read_bytes())
    assert page.one("main > :first-child .heading").text.split("\n") == [
        labels.title("alloc_failure", "leak"),
        "in memory/earlier_test_leaks.py::test_victim",
    ]
    assert page.one(".legend > div").text.startswith(labels.share_label("leak"))
    assert page.texts(".command")[-1] == f"civitals why {report['job']['id']} -- pytest"
    assert page.rows_with("memory")
    saved = show(civitals.cli("report", civitals.report_file, "--format", "html").out)
    assert ("has no samples" in saved.one("#timeline").text, len(saved.ids())) == (True, len(report["tests"]))


def test_the_verdict_and_the_short_tables_need_no_script(show, recorded, tmp_path):
    file = tmp_path / "plain.html"
    file.write_bytes(formats.encode(recorded("gpu/earlier_test_leaks"), "html"))
    page = show(diagnose(Script().end(0)))
    page.driver.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
    try:
        page.driver.get(file.as_uri())
        text = page.one("main").text
    finally:
        page.driver.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": False})
    assert all(each in text for each in ("g4_leak.py::test_leaker", "import torch", "need JavaScript"))
    assert "Show on the timeline" not in text


def test_plain_failures_come_before_a_warning(show):
    script = Script()
    for case in range(20):
        script.test(f"t.py::leaker[{case}]", keeps=20 * MIB)
    script.test("t.py::flaky", outcome="failed")
    script.test("t.py::flaky")
    for case in range(12):
        script.test(f"t.py::wrong[{case}]", outcome="failed")
    page = show(diagnose(script.end(1)))
    assert page.texts("main h2")[:2] == ["12 tests failed", labels.title("leak", "memory")]
    assert page.texts("#failures li") == [*(f"t.py::wrong[{case}]" for case in range(10)), "and 2 more"]
    assert page.texts(".heading code") == ["t.py::leaker"]


def test_an_errors_victims_are_not_listed_again(show):
    script = Script()
    script.test("t.py::wrong", outcome="failed")
    script.test("t.py::leaker", keeps=200 * MIB)
    script.refuse("t.py::victim", 231 * MIB)
    page = show(diagnose(script.end(1)))
    assert (page.texts("main h2")[1], page.texts("#failures li")) == ("1 other test failed", ["t.py::wrong"])


@pytest.mark.parametrize(
    ("name", "badges"),
    [
        ("gpu/too_many_workers", {"test_model[0]": HIT, "test_model[1]": CAUSE}),
        ("memory/too_many_workers-cgroup-v2", {"test_model[1]": HIT, "test_model[0]": CAUSE}),
        ("gpu/fragmented", {"test_victim": HIT, "test_pins": CAUSE}),
    ],
)
def test_the_test_that_was_hit_and_its_cause_are_marked(show, recorded, name, badges):
    page = show(recorded(name))
    assert page.badges() == badges
    page.one(".holders a").click()
    assert page.texts("#chosen .pill") == CAUSE


def test_a_light_test_on_a_full_worker_is_not_marked(show, recorded):
    report = recorded("memory/too_many_workers-cgroup-v2")
    report.tests = [replace(each, memory_growth_bytes=MIB) for each in report.tests]
    assert show(report).badges() == {"test_model[1]": HIT}


def test_only_cases_that_can_have_caused_it_are_marked(show, recorded):
    report = report_with(attempt(f"t.py::test[{case}]", case) for case in range(3))
    finding = recorded("gpu/earlier_test_leaks").findings[0]
    finding.victim, finding.at_seconds, finding.later_victims = "t.py::test[1]", 1.05, []
    report.findings, finding.contributors = [finding], [Contributor("test", "t.py::test", 700 * MIB)]
    assert show(report).badges() == {"test[0]": CAUSE, "test[1]": HIT}
    finding.cause, finding.contributors = "unknown", [Contributor("test", "t.py::test[0]", 700 * MIB)]
    assert show(report).badges() == {"test[0]": [labels.SECTIONS["involved"].lower()], "test[1]": HIT}
    finding.cause, finding.contributors = "test", [Contributor("test", "t.py::test", 700 * MIB)]
    assert show(report).badges() == {"test[1]": HIT}


@pytest.mark.parametrize(("name", "badge"), [("regression", "regression"), ("over_budget", "over budget")])
def test_a_warnings_test_wears_the_warnings_name(show, recorded, name, badge):
    assert list(show(recorded(f"warnings/{name}")).badges().values()) == [[badge]]


def test_our_backticks_become_code_and_a_tests_do_not(show):
    script, leaker = Script(), "t.py::`leaks` <b>a`lot"
    script.test(leaker, keeps=200 * MIB)
    script.refuse("t.py::victim", 231 * MIB)
    report = diagnose(script.end(1))
    report.findings[0].advise(f"Mend {leaker}, or run `pytest <x>`.")
    report.notes = ["Try `civitals doctor`."]
    page = show(report)
    assert f"Mend {leaker}, or run pytest <x>." in page.one(".advice").text
    assert (page.texts(".advice code:not(.command)"), page.texts("footer code")) == (
        ["pytest <x>"],
        ["civitals doctor"],
    )


def test_a_jobs_words_stay_text(show):
    name = "</script><img src=x onerror=alert(1)><!--<script> {{ 7 * 7 }} &amp; \"' \u202e"
    script = Script(name=name)
    script.test(f"leaker {name}", keeps=200 * MIB)
    script.test(f"wrong {name}", outcome="failed")
    script.refuse(f"victim {name}", 231 * MIB)
    report = diagnose(script.end(1))
    report.job.run_url, report.findings[0].stack, report.notes = "javascript:alert(1)", name, [name]
    page, shown = show(report), name.replace("\u202e", "\\u202e")
    assert page.texts("img, a:not([href^='#'])") == []
    assert (page.one("pre").text, page.ids()[0]) == (shown, f"leaker {shown}")
    assert page.texts("a") == [f"leaker {shown}", f"wrong {shown}"]


@pytest.mark.parametrize(
    "name",
    [
        "time/deadlock-cgroup-v2",
        "found/deadlock-cgroup-v2",
        "gpu/leftover_process-amd",
        "gpu/jax_preallocates",
        "limits/threads_leak-cgroup-v1",
        "false_alarms/page_cache-cgroup-v2",
        "frameworks/go-parallel",
        "memory/without_the_probe",
    ],
)
def test_other_kinds_of_job_render(show, recorded, name):
    report = recorded(name)
    assert len(show(report).texts("details.finding")) == len(report.findings)


def test_a_job_with_no_tests_or_samples_renders(show):
    assert "No finding" in show(diagnose(Script().end(0)), "#test=x&from=1&to=2").one("main").text


def test_packed_tests_give_the_same_page():
    report = report_with(attempt(f"t.py::test[{n}]", n, outcome="failed" if n == 7 else "passed") for n in range(1200))
    blocks = [
        PackedTests("main", at, at + 600, 600, not at, None, {}, pack(report.tests[at : at + 600]), b"")
        for at in (0, 600)
    ]
    packed = replace(report, tests=[], packed=AllTests({"passed": 1199, "failed": 1}, blocks))
    assert formats.encode(packed, "html") == formats.encode(report, "html")


def test_the_page_is_never_whole_in_memory():
    report = report_with([attempt("t.py::test_" + "x" * 1000, 0)] * 30_000)
    list(html.pieces(report_with([])))  # which compiles the templates
    tracemalloc.start()
    try:
        length, peak = sum(map(len, html.pieces(report))), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < length / 4


@pytest.mark.slow
def test_a_baseline_fixtures_and_processes_are_listed(civitals, show):
    suite = """
        import os, subprocess, sys, pytest
        MORE = int(os.environ["MORE"])
        @pytest.fixture(scope="session")
        def model():
            return b"x" * ((20 + MORE) << 20)
        def test_shrinks():
            data = b"x" * ((10 if MORE else 80) << 20)
        def test_loads(model):
            subprocess.run([sys.executable, "-c", "import time; data = b'x' * (60 << 20); time.sleep(0.3)"])
    """
    civitals.write("test_it.py", suite)
    baseline, file = civitals.folder / "main.json", civitals.folder / "report.html"
    civitals.run(*PYTEST, env={"MORE": "0"})
    civitals.report_file.rename(baseline)
    report = civitals.run(*PYTEST, flags=["--baseline", baseline, "--html", file], env={"MORE": "100"}).report
    assert report["baseline"]["changes"] == civitals.json("diff", baseline, civitals.report_file)["changes"]
    assert civitals.cli("report", "--format", "html").out == file.read_bytes()
    for made in (file.read_bytes(), civitals.cli("report", civitals.report_file, "--format", "html").out):
        page = show(made)
        changes = {each["What"]: each["Change"] for each in page.rows("#baseline")}
        assert (changes["fixture model"][0], changes["test test_it.py::test_shrinks"][0]) == ("+", "\N{MINUS SIGN}")
        fixture = next(each for each in page.rows("#shared") if each["What"] == "fixture model (session)")
        assert int(fixture["Kept"].removesuffix(" MiB")) == pytest.approx(120, abs=3)
        assert page.texts("#processes a") == ["test_it.py::test_loads"]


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
    assert all(max(page.rows_with(each)) > 300 for each in ("olive", "link"))
    tips = page.run("return timeline.lanes.valuesIn(0, 1000).map((each) => each[0])")
    assert sorted(tips) == ["Ended by a guard", "Over budget", "Waited for room"]
    (over,), (guard, fit) = page.rows("#budgets"), page.rows("#events")
    assert (over["Test"], over["Budget"], over["Took"][-3:]) == ("test_it.py::test_heavy[0]", "10 MiB", "MiB")
    assert (guard["Test"], fit["Measure"]) == ("test_it.py::test_heavy[1] ended by a guard", "memory")
    counts = daemon.series("civitals_job_test_events_total", slot="1")
    assert {(each.labels["type"], each.labels["measure"]): each.value for each in counts} == {
        ("guard", "time"): 1,
        ("budget", "memory"): 1,
        ("fit", "memory"): 1,
    }
    (ended,) = daemon.series("civitals_test_event_timestamp_seconds", type="guard")
    assert ended.labels["test"] == "test_it.py::test_heavy[1]" and daemon.promtool_complaints() == ""
    assert daemon.series("civitals_job_held_seconds_total")[0].value > 0
