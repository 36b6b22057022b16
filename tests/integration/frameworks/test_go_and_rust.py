"""The real go test, cargo test and cargo-nextest. Each one's output also has to explain itself as a log."""

import json
import shutil
import subprocess

import pytest

from civitals.monitor.frameworks.go.goroutines import Dump
from civitals.monitor.model.marks import Frame
from rigs import MIB, program
from rigs.native import ENV, built, nextest, read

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


@pytest.mark.slow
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


@pytest.mark.slow
def test_go_tests_own_time_limit(run):
    live, logged = run("go", "go", "test", "-json", "-timeout", "2s", "./store", "-run", "Hangs")
    assert live.verdicts == [("timeout", "blocked", f"{STORE}TestHangs")]
    assert logged.verdicts == [("timeout", "unknown", f"{STORE}TestHangs")]


def test_go_test_with_no_names_still_gives_the_signal(run):
    for report in run("go", "go", "test", "./store", "-run", "Killed"):
        assert report.verdicts == [("killed", "signal", None)]


@pytest.mark.slow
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


def test_cargos_newer_layout_of_programs(civitals):
    programs = [each for each in (built("rust") / "target/debug/deps").iterdir() if not each.suffix]
    (tests,) = (each for each in programs if b"memory_big" in each.read_bytes())
    name, _, digest = tests.name.rpartition("-")
    folder = civitals.folder / "target/debug/build" / name / digest / "out"
    folder.mkdir(parents=True)
    report = civitals.run(shutil.copy(tests, folder), "--test-threads", "1", "memory").report
    assert report.tests["memory_big"]["memory_growth_bytes"] == pytest.approx(120 * MIB, abs=5 * MIB)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "verdicts"),
    [
        ("--- FAIL: TestRounds (0.01s)\nFAIL\n", []),
        ("signal: killed\n", [("killed", "signal", "TestRounds")]),
        ("", [("crash", "unknown", "TestRounds")]),
    ],
)
def test_the_end_of_a_go_package_spares_the_test_of_another(civitals, ending, verdicts):
    output = (
        f"=== RUN   TestMigrates\n=== RUN   TestRounds\n{ending}FAIL\texample.org/shop/prices\t0.020s\n"
        "--- PASS: TestMigrates (0.90s)\nPASS\nok  \texample.org/shop/schema\t0.910s\n"
    )
    civitals.write("log", output)
    live = civitals.run("sh", "-c", 'while read -r line; do echo "$line"; sleep 0.1; done < log; exit 1').report
    for report in (live, civitals.json("explain", civitals.folder / "log")):
        assert report.verdicts == verdicts
        assert {each["id"]: each["outcome"] for each in report["tests"]} == {
            "TestMigrates": "passed",
            "TestRounds": "unfinished" if verdicts else "failed",
        }


def test_a_death_on_several_threads_is_not_guessed_at(run):
    live, logged = run("rust", "cargo", "test", "--", "--test-threads", "2", "both")
    assert live.verdicts == logged.verdicts == [("killed", "signal", None)]
    assert sorted(live.finding["suspects"]) == ["both_dies", "both_waits"]


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_guard_ends_one_of_nextests_tests(civitals):
    tool, *words = nextest()
    flags = ["--test-timeout", "2.2s", "--test-memory", "60MiB"]
    report = civitals.run(
        program(str(tool)), *words, "-j3", "memory", "waits", flags=flags, cwd=built("rust"), env=ENV
    ).report
    assert report.verdicts == [("timeout", "blocked", "both_waits"), ("over_budget", "memory", "memory_big")]
    assert outcomes(report) == {"both_waits": "failed", "memory_big": "failed", "memory_a_small": "passed"}


def go_events(*events):
    """Each an action, or else a line of output, and its test."""
    actions = ("run", "pass", "fail")
    lines = (
        {"Action": what if what in actions else "output", "Package": "p", "Test": test, "Output": what}
        for what, test in events
    )
    return "".join(json.dumps(each, separators=(",", ":")) + "\n" for each in lines)


OUTPUTS = {
    "a signal that a Go test prints is its child's": (
        "=== RUN   TestA\nsignal: killed\n--- FAIL: TestA (0.10s)\n=== RUN   TestB\n--- PASS: TestB (0.10s)\n",
        [("TestA", "failed"), ("TestB", "passed")],
    ),
    "also under -json": (
        go_events(
            ("run", "TestA"), ("signal: killed", "TestA"), ("--- FAIL: TestA (0.1s)", "TestA"), ("fail", "TestA")
        ),
        [("p.TestA", "failed")],
    ),
    "a result that Go held back until the kill": (
        go_events(("run", "TestA"), ("run", "TestB"), ("signal: killed", ""), ("pass", "TestA"), ("fail", "")),
        [("p.TestA", "passed"), ("p.TestB", "unfinished", -9)],
    ),
    "a Go result in the middle of a line": (
        go_events(("run", "TestA"), ("words--- PASS: TestA (0.10s)", "TestA"), ("fail", "")),
        [("p.TestA", "passed")],
    ),
    "a benchmark has no end": (go_events(("run", "BenchmarkA"), ("fail", "")), []),
    "nothing died in a package that passed": ("=== RUN   TestA\nok  \tp\t0.1s\n", []),
    "cargo's results after output with no newline": (
        "running 2 tests\nwordstest a ... ok\ntest b ... \nwordsFAILED\ntest result: FAILED.\n",
        [("a", "passed"), ("b", "failed")],
    ),
    "a docstring is no Rust test": ("test that it works ... ok\n", []),
    "nextest with --no-capture": (
        """
            Starting 1 test across 1 binary
               START [         ] shop a
        running 1 test
        test a ... ok
        test result: ok. 1 passed
                PASS [   0.307s] shop a
        """,
        [("a", "passed")],
    ),
}


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("name", OUTPUTS)
def test_awkward_output(name, live):
    output, wanted = OUTPUTS[name]
    assert read(output, live) == (wanted, [])


def test_a_result_that_nextest_hides_is_no_death(run):
    live = run("rust", *map(str, nextest()), "-j3", "--status-level", "fail", "memory", "outcome")[0]
    assert (live.verdicts, outcomes(live)) == ([], {"outcome_fails": "failed"})


def test_the_dump_of_a_childs_goroutines_hides_no_result():
    output = """
        === RUN   TestProvokes
        fatal error: runtime: out of memory
        goroutine 1 [running]:
        main.main()
        --- PASS: TestProvokes (0.00s)
        === RUN   TestWrong
        --- FAIL: TestWrong (0.00s)
        FAIL\tit\t0.1s
    """
    assert read(output) == ([("TestProvokes", "passed"), ("TestWrong", "failed")], [])


def test_a_line_of_the_log_is_not_taken_for_a_function():
    dump, lines = Dump(), ["goroutine 1 [sleep]:", "db.go:9: password hunter2 (0x1)", "\t/it/db.go:10 +0x1"]
    for number, line in enumerate(lines):
        dump.read(line, number)
    assert dump.stacks[0].frames == [Frame("/it/db.go", 10, "")]
