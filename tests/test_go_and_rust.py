"""The real go test, cargo test and cargo-nextest. Each one's output also has to explain itself as a log."""

import subprocess

import pytest

from rigs import MIB, program
from rigs.native import ENV, built, nextest

STORE = "example.org/shop/store."


@pytest.fixture
def run(civitals):
    """The live report, and that of the log."""

    def run(scenario, tool, *arguments):
        result = civitals.run(program(tool), *arguments, cwd=built(scenario), env=ENV, stderr=subprocess.STDOUT)
        log = civitals.folder / "log"
        log.write_bytes(result.out.partition(b"civitals: ")[0])
        return result.report, civitals.json("explain", log)

    return run


def outcomes(report):
    return {test["id"]: test["outcome"] for test in report["tests"]}


def victims(report):
    return [victim for _, _, victim in report.verdicts]


@pytest.mark.parametrize(("flags", "prefix"), [(["-v", "./store"], ""), (["-json", "./..."], STORE)])
def test_go_tests_get_outcomes_figures_and_their_death(run, flags, prefix):
    live, logged = run("go", "go", "test", *flags, "-run", "Small|Big|Fails|Skips|Killed")
    wanted = {"Small": "passed", "Big": "passed", "Fails": "failed", "Skips": "skipped", "Killed": "unfinished"}
    for report in (live, logged):
        assert outcomes(report).items() >= {f"{prefix}Test{name}": each for name, each in wanted.items()}.items()
        assert victims(report) == [f"{prefix}TestKilled"]
    assert live.tests[f"{prefix}TestBig"]["memory_growth_bytes"] == pytest.approx(125 * MIB, abs=15 * MIB)
    assert live.tests[f"{prefix}TestBig"]["retained_memory_bytes"] is None  # it could be garbage
    if prefix:
        assert (live.tests["example.org/shop/net.TestSmall"]["peak_memory_bytes"] or 0) < 20 * MIB


def test_parallel_go_tests_are_reported_as_a_set(run):
    for report in run("go", "go", "test", "-v", "./store", "-run", "Together"):
        assert victims(report) == [None]
        assert sorted(report.finding["suspects"]) == ["TestTogetherDies", "TestTogetherWaits"]


def test_go_tests_own_time_limit(run):
    live, logged = run("go", "go", "test", "-json", "-timeout", "2s", "./store", "-run", "Hangs")
    assert live.verdicts == [("timeout", "blocked", f"{STORE}TestHangs")]
    assert logged.verdicts == [("timeout", "unknown", f"{STORE}TestHangs")]


def test_go_test_with_no_names_still_gives_the_signal(run):
    for report in run("go", "go", "test", "./store", "-run", "Killed"):
        assert report.verdicts == [("killed", "signal", None)]


def test_cargo_on_one_thread(run):
    live, logged = run("rust", "cargo", "test", "--", "--test-threads", "1", "memory", "outcome", "refused")
    wanted = {"memory_a_small": "passed", "memory_big": "passed", "outcome_fails": "failed", "outcome_skips": "skipped"}
    for report in (live, logged):
        assert outcomes(report) == wanted | {"refused": "unfinished"}
        assert [(kind, victim) for kind, _, victim in report.verdicts] == [("alloc_failure", "refused")]
        assert report.finding["figures"] == {"requested": 1 << 56}
    assert live.tests["memory_big"]["memory_growth_bytes"] == pytest.approx(120 * MIB, abs=5 * MIB)


def test_cargo_tests_that_share_their_process_get_its_peak_and_no_growth(run):
    tests = run("rust", "cargo", "test", "--", "--test-threads", "2", "memory")[0].tests
    assert tests["memory_big"]["peak_memory_bytes"] == pytest.approx(120 * MIB, abs=5 * MIB)
    assert tests["memory_big"]["shared_with"] == ["memory_a_small"]
    assert [each["memory_growth_bytes"] for each in tests.values()] == [None, None]


def test_a_death_on_several_threads_is_not_guessed_at(run):
    live, logged = run("rust", "cargo", "test", "--", "--test-threads", "2", "both")
    assert live.verdicts == logged.verdicts == [("killed", "signal", None)]
    assert sorted(live.finding["suspects"]) == ["both_dies", "both_waits"]


def test_nextest_gives_each_test_a_process(run):
    live, logged = run("rust", *map(str, nextest()), "-j3")
    for report in (live, logged):
        assert [(kind, victim) for kind, _, victim in report.verdicts] == [
            ("alloc_failure", "refused"),
            ("killed", "both_dies"),
        ]
        assert (outcomes(report)["outcome_fails"], len(report["tests"])) == ("failed", 6)
    assert live.tests["memory_big"]["peak_memory_bytes"] == pytest.approx(120 * MIB, abs=5 * MIB)
    assert live.tests["both_waits"]["peak_memory_bytes"] < 5 * MIB
