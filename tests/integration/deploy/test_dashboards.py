"""Every query of the dashboards, on Prometheus by scrape and on VictoriaMetrics by remote write."""

from collections import Counter

import pytest
from pytest import approx

from civitals.exporters.labels import title
from rigs import MIB
from rigs import fleet as rig
from rigs.fleet import ODD_NAME
from rigs.grafana import DASHBOARDS, View

pytestmark = pytest.mark.slow
LEAKER, DEADLOCK, GPU_LEAKER = (
    "memory/earlier_test_leaks.py::test_leaker",
    "time/deadlock.py::test_deadlock",
    "gpu/earlier_test_leaks.py::test_leaker",
)
CACHER = "test_it.py::test_fills_the_cache"
MACHINES = ["brief", "cpu-1", "gpu-1", "guest-1", "guest-2", "guest-3", "reclaimed"]
# Between them, these give each query something to show.
CHOICES = {
    "fleet": [{}],
    "runner": [{"instance": "gpu-1"}, {"instance": "guest-3"}, {"instance": "cpu-1"}],
    "tests": [
        {"test": "memory/earlier_test_leaks.py::test_spike"},
        {"test": LEAKER},
        {"test": GPU_LEAKER},
        {"test": CACHER},
    ],
    "gpu": [{}],
}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with rig.fleet(tmp_path_factory.mktemp("fleet")) as made:
        yield made


@pytest.fixture(params=["scraped", "pushed"])
def show(fleet, request):
    def opened(name, later=0, step=1, **chosen):
        return View(getattr(fleet, request.param), name, fleet.start, fleet.end + later, step, **chosen)

    return opened


def host(instance):
    """A `run`'s number depends on which other tests are pushing."""
    return instance.partition("/run")[0]


def columns(rows, *names):
    return [tuple(host(row[name]) if name == "Machine" else row[name] for name in names) for row in rows]


def amounts(rows, name, amount):
    return {row[name]: row[amount] for row in reversed(rows)}


@pytest.mark.parametrize("name", DASHBOARDS)
def test_no_query_is_empty_and_no_column_is_missing(show, name):
    views = [show(name, **chosen) for chosen in CHOICES[name]]
    a_minute_on = [show(name, later=60)]  # for bars, of which the last is not over yet
    for heading, panel in views[0].panels.items():
        for target in panel["targets"]:
            assert any(view.ask(panel, target) for view in (a_minute_on if "interval" in panel else views)), (
                heading,
                target["expr"],
            )
        if panel["type"] == "table":
            titles = panel["transformations"][-1]["options"]["renameByName"].values()
            assert {column for view in views for row in view.rows(heading) for column in row} == set(titles), heading
    for variable, definition in views[0].variables.items():
        assert definition["type"] != "query" or views[0].options(variable)


def test_from_red_to_the_test_at_fault_and_on_to_the_log(show):
    fleet = show("fleet")
    (row,) = (each for each in fleet.rows("Latest findings") if each["Job"] == ODD_NAME)
    assert (row["What happened"], row["Test hit"]) == (
        "Out of memory: earlier tests never freed theirs",
        "memory/earlier_test_leaks.py::test_victim",
    )
    test = fleet.click("Latest findings", row, "Caused by")
    assert (test.name, test.chosen) == ("tests", {"test": LEAKER})
    assert test.lines("This test's memory")[f"{ODD_NAME}: Left behind"][-1] == approx(140 * MIB, rel=0.05)
    assert max(test.lines("This test's time")["killed: Time"]) == approx(0.3, rel=0.1)
    findings = test.rows("This test's findings")
    assert columns(findings, "Job") == [(ODD_NAME,), ("unit",), ("killed",)]
    assert test.link("This test's findings", findings[0], "Run") == "https://github.example/acme/photos/actions/runs/77"
    assert fleet.click("Latest findings", row, "When").chosen == {"instance": "cpu-1"}


def test_the_fleet(show, fleet):
    view = show("fleet")
    tiles = [view.number(each) for each in ("OOMs", "GPU OOMs", "Timeouts and cancels", "Jobs running", "Agents")]
    assert tiles[:3] == [4, 1, 3]
    assert tiles[3:] in (
        [3, 5],
        [4, 6],
    )  # the machine that was pulled away lingers for as long as the server looks back
    findings = view.rows("Latest findings")
    assert all(fleet.start < row["When"] / 1000 < fleet.end for row in findings)
    assert columns(findings, "When") == sorted(columns(findings, "When"), reverse=True)
    assert sorted(columns(findings, "Job", "Machine", "What happened", "Caused by")) == [
        ("brief", "brief", title("alloc_failure", "test"), "memory/one_test_too_large.py::test_greedy"),
        ("killed", "guest-1", title("oom_kill", "leak"), LEAKER),
        ("late", "cpu-1", title("timeout", "blocked"), DEADLOCK),
        ("quota", "guest-3", title("interrupted", "starved"), "t7_threads.py::test_oversubscribed"),
        ("retries", "gpu-1", title("allocator_pressure", "retries"), "gpu/allocator_retries.py::test_needs_a_flush"),
        ("thrashes", "guest-2", title("interrupted", "starved"), "t8_thrash.py::test_leaker"),
        ("train", "gpu-1", title("gpu_oom", "leak"), GPU_LEAKER),
        ("unit", "cpu-1", title("alloc_failure", "leak"), LEAKER),
        (ODD_NAME, "cpu-1", title("alloc_failure", "leak"), LEAKER),
    ]
    stalled = [row for row in view.rows("Stalled now") if row["Machine"] == "cpu-1"]
    assert sorted(columns(stalled, "Job", "Test", "Cause")) == [
        ("hangs", DEADLOCK, "stuck waiting"),
        ("sleeps", "", ""),
    ]
    nearest = view.rows("Nearest their limits")
    assert columns(nearest[:1], "Machine", "Of", "Used") == [("guest-1", "the job's memory", approx(0.93, abs=0.02))]
    assert amounts(nearest, "Of", "Used")["a GPU's memory"] == approx(0.82, abs=0.01)


@pytest.mark.parametrize("step", [60, 300])
def test_each_failure_is_drawn_once_at_any_zoom(show, step):
    drawn = {kind: sum(values) for kind, values in show("fleet", step, step).lines("Failures over time").items()}
    assert drawn == {"alloc_failure": 3, "oom_kill": 1, "gpu_oom": 1, "timeout": 1, "interrupted": 2}


def test_kills_that_no_job_claims(show):
    for view in show("fleet"), show("runner", instance="guest-3"):
        assert view.number("OOMs of no job") >= 2  # increase() extrapolates, which tells in so short a range
        rows = view.rows("Killed outside any job")
        assert sorted(columns(rows, "Machine", "Process", "Container")) == [
            ("guest-3", "java", "search"),
            ("guest-3", "rsync", ""),
        ]
        assert view.click("Killed outside any job", rows[0], "When").chosen == {"instance": "guest-3"}
    other = show("runner", instance="cpu-1")
    assert (other.number("OOMs of no job"), other.rows("Killed outside any job")) == (0, [])


def test_agents_in_trouble(show, fleet):
    view = show("fleet", later=190)
    problems = set(columns(view.rows("Agents in trouble"), "Machine", "Problem"))
    assert {("reclaimed", "vanished"), ("cpu-1", "pushes failed")} <= problems
    assert (("gone", "down") in problems) == (view.server is fleet.scraped)
    assert "brief" not in dict(problems)


def test_filters(show):
    assert [*map(host, show("fleet").options("instance"))] == MACHINES
    assert show("fleet").options("repository") == ["acme/guest", "acme/models", "acme/photos"]
    assert show("fleet", repository="acme/models").options("job_name") == ["caches", "retries", "train"]
    assert show("runner", instance="guest-1").options("repository") == ["acme/guest"]
    assert show("gpu").options("instance") == ["gpu-1"]
    for jobs in [ODD_NAME], ["late", ODD_NAME]:
        assert sorted(row["Job"] for row in show("fleet", job_name=jobs).rows("Latest findings")) == jobs
    assert show("fleet", instance="gpu-1").number("OOMs") == 0


def test_a_runner(show, fleet):
    view = show("runner", instance="cpu-1")
    assert max(view.lines("Memory against the limit")["unit on runner-3"]) == approx(230 * MIB, rel=0.1)
    assert max(view.lines("CPU")["sleeps on runner-3"]) < 0.1
    lanes = view.rows("Running tests")
    assert [row["Time\\lane"] / 1000 for row in lanes] == list(range(int(fleet.start), fleet.end + 1))
    assert (lanes[-1]["runner-3 / hangs / 0 / main"], lanes[-1]["runner-3 / late / 0 / main"]) == (DEADLOCK, None)
    marks = show("runner", later=60, instance="cpu-1").annotations()
    assert {t * 1000 for t, *_ in marks} == {row["When"] for row in view.rows("Findings")}
    assert ("error: alloc_failure/leak", "memory/earlier_test_leaks.py::test_victim", LEAKER, "unit") in {
        each[1:] for each in marks
    }


def test_a_finding_is_shown_where_it_happened_though_its_job_ended_later(show):
    (row,) = show("runner", instance="guest-2").rows("Findings")
    view = show("runner", instance="guest-2")
    view.start, view.end = row["When"] / 1000 - 1, row["When"] / 1000 + 1
    assert (view.rows("Findings"), len(view.annotations())) == ([row], 1)
    view.start, view.end = view.start - 2, view.end - 2
    assert view.rows("Findings") == []


def test_a_runner_under_cgroup_limits(show):
    thrashing, throttled = show("runner", instance="guest-2"), show("runner", instance="guest-3")
    assert set(thrashing.lines("Memory against the limit")["thrashes on guest-2: limit"]) == {256 * MIB}
    assert max(thrashing.lines("Pressure")["thrashes on guest-2: memory"]) > 0.1
    assert "t8_thrash.py::test_victim" in {
        row["guest-2 / thrashes / 0 / main"] for row in thrashing.rows("Running tests")
    }
    assert set(throttled.lines("CPU")["quota on guest-3: limit"]) == {0.8}


def test_a_runners_gpus(show, fleet):
    lines = show("runner", instance="gpu-1").lines("GPU memory")
    levels = [lines[f"{fleet.uuids[3]}: {each}"][-1] / MIB for each in ("allocated", "reserved", "used", "capacity")]
    assert levels == [0, 256, 16 + 100 + 256, 16 + 1024]  # with the driver's own, and a context


def test_the_tests(show):
    view = show("tests", job_name=["unit", ODD_NAME, "late", "train"])
    assert columns(view.rows("Repeat offenders")[:1], "Caused by", "Findings") == [(LEAKER, 2)]
    assert amounts(view.rows("Heaviest"), "Test", "Growth")["memory/earlier_test_leaks.py::test_spike"] == approx(
        160 * MIB, rel=0.05
    )
    leakiest = amounts(view.rows("Leakiest"), "Test", "Left behind")
    assert [leakiest[LEAKER], leakiest.get("memory/earlier_test_leaks.py::test_spike", 0)] == approx(
        [140 * MIB, 0], abs=7 * MIB
    )
    assert 0 < amounts(view.rows("Slowest"), "Test", "Time")[DEADLOCK] < 20
    assert columns(view.rows("Heaviest on a GPU")[:1], "Test", "GPU growth") == [(GPU_LEAKER, 716 * MIB)]
    assert columns(view.rows("Leakiest on a GPU")[:1], "Test", "GPU left behind") == [(GPU_LEAKER, 716 * MIB)]
    leaker = view.click("Leakiest on a GPU", view.rows("Leakiest on a GPU")[0], "Test")
    assert set(leaker.lines("This test's GPU memory")["train: GPU left behind"]) == {716 * MIB}
    family = show("tests", test="gpu/earlier_test_leaks.py::test_victim")
    assert columns(family.rows("This test's findings"), "Test hit") == [("gpu/earlier_test_leaks.py::test_victim[0]",)]
    assert show("tests").rows("This test's findings") == []


def test_a_test_that_fit_held(show):
    (row,) = show("tests").rows("Guards, budgets and --fit")
    assert (row["Test"][:-3], row["By"], row["For"], row["Job"]) == (
        "test_turns.py::test_heavy",
        "fit",
        "memory",
        "turns",
    )
    assert set(
        show("runner", instance="cpu-1").lines("Guards, budgets and --fit")["turns on runner-3: fit, memory"]
    ) == {1}


def test_the_gpus(show, fleet):
    view, (busy, held, broken, cached) = show("gpu"), fleet.uuids
    assert columns(view.rows("GPU findings"), "What happened") == [
        (title("gpu_oom", "leak"),),
        (title("allocator_pressure", "retries"),),
    ]
    assert view.lines("Memory used")[f"gpu-1 {held}"][-1] == approx(628 / 1040)
    assert set(view.lines("Utilisation")[f"gpu-1 {busy}"]) == {0.6}
    assert columns(view.rows("Idle but occupied"), "Device", "Used") == [(held, 628 * MIB)]
    assert columns(view.rows("Held outside any job"), "Device", "Held") == [(held, 612 * MIB)]
    assert view.lines("Allocator caches")["gpu-1"][-1] == 256 * MIB
    assert view.lines("Allocator retries")["gpu-1"][-1] == 2 + 30
    faults = sorted(columns(view.rows("Device faults"), "Fault", "Device", "Count"))
    assert faults == [("Xid errors", broken, 1), ("lost by the driver", broken, 1)]
    assert cached not in {row["Device"] for row in view.rows("Held outside any job")}


def test_the_outage_cost_no_sample(fleet):
    began, ended = fleet.outage
    for machine in "cpu-1", "gpu-1":
        assert [t for t, _ in fleet.pushed.samples(f'civitals_host_cpus{{instance="{machine}"}}') if began < t < ended]
    assert {value for _, value in fleet.pushed.query("civitals_agent_push_dropped_total")} == {0}


def test_the_alerts_that_fire(fleet):
    fleet.scraped.wait_for('ALERTS{alertname="CivitalsJobHung", instance="guest-3"}')
    fleet.scraped.wait_for('ALERTS{alertname="CivitalsGpuLost"}')
    fleet.scraped.wait_for('ALERTS{alertname="CivitalsUnclaimedOomKill"}')
    firing = [labels for labels, _ in fleet.scraped.query('ALERTS{alertstate="firing"}')]
    assert Counter(each["alertname"].removeprefix("Civitals") for each in firing) == {
        "OutOfMemory": 5,
        "JobHung": 3,
        "AllocatorPressure": 1,
        "GpuLost": 1,
        "UnclaimedOomKill": 1,
    }
    summaries = {each["annotations"]["summary"] for each in fleet.scraped.api("alerts")["alerts"]}
    assert (
        "memory/one_test_too_large.py::test_greedy ran out of memory" in summaries
    )  # from a runner that had left by then
    assert {rule["health"] for group in fleet.scraped.api("rules")["groups"] for rule in group["rules"]} == {"ok"}
