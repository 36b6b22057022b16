"""The real googletest, alone and under the real ctest."""

import signal
import sys

import pytest

from rigs import MIB, program
from rigs.native import built


@pytest.fixture
def suite(civitals):
    def start(cases, shell="{}", **options):
        command = shell.format(f"./suite '--gtest_filter={cases}'")
        return civitals.start("bash", "-c", command, cwd=built("googletest"), **options)

    return start


def outcomes(report):
    return {test["id"]: test["outcome"] for test in report["tests"]}


def test_each_case_gets_its_outcome_and_figures(civitals, suite):
    result = civitals.finish(suite("Memory.*:Outcome*"))
    tests = result.report.tests
    assert (result.code, result.report.verdicts) == (1, [])  # the CUDA error came from a case that passed
    assert {name: each for name, each in outcomes(result.report).items() if each != "passed"} == {
        "Outcome.Fails": "failed",
        "Outcome.Skips": "skipped",
    }
    assert len(result.report["tests"]) == 11
    assert "Outcome/Sizes.Fit/1" in tests
    assert tests["Memory.Spike"]["memory_growth_bytes"] == pytest.approx(120 * MIB, abs=5 * MIB)
    assert tests["Memory.Spike"]["retained_memory_bytes"] < 5 * MIB
    assert tests["Memory.Leak"]["retained_memory_bytes"] == pytest.approx(150 * MIB, abs=5 * MIB)
    assert tests["Memory.Modest"]["peak_memory_bytes"] == pytest.approx(230 * MIB, abs=5 * MIB)


@pytest.mark.slow
def test_the_victim_of_a_leak_is_told_from_the_case_that_leaked(civitals, suite):
    report = civitals.finish(suite("Memory.Small:Memory.Leak:Memory.Modest", "ulimit -v 220000; {}")).report
    assert (report.verdicts, report.contributors) == ([("alloc_failure", "leak", "Memory.Modest")], ["Memory.Leak"])


@pytest.mark.parametrize(
    ("case", "shell", "verdict"),
    [
        ("Killed", "{}", ("killed", "signal")),
        ("KilledAtOnce", "{}; exit $?", ("killed", "signal")),
        ("Segfault", "set -o pipefail; {} --gtest_color=yes | tee /dev/null", ("crash", "signal")),
        ("Refused", "{}", ("alloc_failure", "unknown")),
    ],
)
def test_a_death_is_tied_to_its_case(civitals, suite, case, shell, verdict):
    report = civitals.finish(suite(f"Outcome.Passes:Trouble.{case}", shell)).report
    assert report.verdicts == [(*verdict, f"Trouble.{case}")]


def test_output_that_goes_to_a_file_is_followed_there(civitals, suite):
    with (civitals.folder / "log").open("wb") as log:
        report = civitals.finish(suite("Trouble.Killed", stdout=log)).report
    assert report.verdicts == [("killed", "signal", "Trouble.Killed")]


@pytest.mark.slow
def test_a_hang_is_tied_to_its_case(civitals, suite):
    process = suite("Outcome.Passes:Trouble.Hangs")
    civitals.wait_until_ready()
    process.send_signal(signal.SIGTERM)
    report = civitals.finish(process).report
    assert report.verdicts == [("interrupted", "blocked", "Trouble.Hangs")]
    assert "py-spy" not in str(report.finding)


def test_two_programs_on_one_stream_get_no_figures_that_could_be_the_others(civitals, suite):
    both = "./suite --gtest_filter=Memory.Spike & {}; wait"
    report = civitals.finish(suite("Memory.Small", both)).report
    assert (outcomes(report), report.verdicts) == ({"Memory.Small": "passed", "Memory.Spike": "passed"}, [])
    assert (report.tests["Memory.Small"]["memory_growth_bytes"] or 0) < 5 * MIB


def test_a_filter_that_holds_output_back_does_not_get_an_old_case_accused(civitals, suite):
    process = suite("Memory.Small:Trouble.Killed", "set -o pipefail; {} | sed -u 3q | grep -v nothing")
    report = civitals.finish(process).report
    assert "Memory.Small" not in [victim for _, _, victim in report.verdicts]


def test_without_reading_the_output_the_verdict_names_the_process(civitals, suite):
    report = civitals.finish(suite("Trouble.Killed", flags=["--no-read-output"])).report
    assert (report.verdicts, report["tests"]) == ([("killed", "signal", None)], [])
    assert "suite (pid " in report.finding["summary"]


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--output-on-failure", "-V"])
def test_each_of_ctests_parallel_tests_is_tied_to_its_own_process(civitals, flag):
    result = civitals.run(program("ctest"), "-j3", flag, cwd=built("googletest"))
    report, kinds = result.report, ["alloc_failure", "killed", "timeout"]
    by_case = list(zip(kinds, ["Trouble.Refused", "Trouble.Killed", "Trouble.Hangs"], strict=True))
    by_test = list(zip(kinds, ["refused", "killed", "hangs"], strict=True))
    assert [(kind, victim) for kind, _, victim in report.verdicts] == (by_case if flag == "-V" else by_test)
    if flag == "-V":
        assert report.tests["Memory.Spike"]["memory_growth_bytes"] == pytest.approx(120 * MIB, abs=5 * MIB)
    peaks = {name: report.tests[name]["peak_memory_bytes"] or 0 for name in ("small", "spike", "modest")}
    assert peaks == pytest.approx({"small": 0, "spike": 120 * MIB, "modest": 80 * MIB}, abs=5 * MIB)
    log = civitals.folder / "log"
    log.write_bytes(result.out)
    assert [(kind, victim) for kind, _, victim in civitals.json("explain", log).verdicts] == by_case


@pytest.mark.slow
def test_every_round_is_listed_and_a_death_tests_child_is_not_taken_for_the_program(civitals, suite):
    report = civitals.finish(suite("ForkDeathTest.*:Memory.Spike", "{} --gtest_repeat=2")).report
    assert [each["id"] for each in report["tests"]] == ["ForkDeathTest.Dies", "Memory.Spike"] * 2
    assert [each["peak_memory_bytes"] for each in report["tests"][1::2]] == pytest.approx([120 * MIB] * 2, abs=5 * MIB)
    assert report.verdicts == []


def test_a_program_that_only_passes_the_output_on_is_not_measured(civitals):
    code = "BEGIN { $| = 1 } print '[ RUN' . '      ] A.b', $/; select undef, undef, undef, 0.6;"
    (test,) = civitals.run(program("perl"), "-e", code + "print '[       OK ] A.b (600 ms)', $/").report["tests"]
    assert (test["id"], test["outcome"], test["peak_memory_bytes"]) == ("A.b", "passed", None)


@pytest.mark.slow
def test_ctest_tells_how_a_session_with_a_probe_ended(civitals):
    civitals.write(
        "test_it.py",
        """
        import os, time, unittest
        class Case(unittest.TestCase):
            def test_killed(self): time.sleep(1); os.kill(os.getpid(), 9)
            def test_hangs(self): time.sleep(600)
        """,
    )
    civitals.write(
        "CTestTestfile.cmake",
        f"""
        add_test(killed {sys.executable} -m unittest -k killed)
        add_test(hangs {sys.executable} -m unittest -k hangs)
        add_test(naps sleep 0.7)
        add_test(quick true)
        set_tests_properties(hangs PROPERTIES TIMEOUT 2.5)
        set_tests_properties(quick PROPERTIES DEPENDS naps)
        """,
    )
    report = civitals.run(program("ctest"), "-j3").report
    assert sorted((kind, victim) for kind, _, victim in report.verdicts) == [
        ("killed", "test_it.Case.test_killed"),
        ("timeout", "test_it.Case.test_hangs"),
    ]
    assert outcomes(report)["quick"] == "passed"


@pytest.mark.slow
def test_a_guard_ends_the_program_and_gives_the_filter_for_the_rest(civitals, suite):
    cases = "Memory.Small:Outcome.Passes:Trouble.Hangs:ForkDeathTest.*"
    job = suite("Memory.Small:Outcome.Passes:Trouble.Hangs", flags=["--test-timeout", "2s"])
    report = civitals.finish(job).report
    assert report.verdicts == [("timeout", "blocked", "Trouble.Hangs")]
    assert outcomes(report) == {"Memory.Small": "passed", "Outcome.Passes": "passed", "Trouble.Hangs": "failed"}
    others = report.finding["advice"].partition("--gtest_filter=")[2].rstrip("'")
    assert outcomes(civitals.finish(suite(cases + others)).report) == {"ForkDeathTest.Dies": "passed"}


@pytest.mark.slow
def test_a_guard_ends_one_of_ctests_tests(civitals):
    program_file = built("googletest") / "suite"
    cases = {"hangs": "Trouble.Hangs", "large": "Memory.Leak", "small": "Memory.Small"}
    civitals.write(
        "CTestTestfile.cmake", "".join(f"add_test({it} {program_file} --gtest_filter={cases[it]})\n" for it in cases)
    )
    result = civitals.run(program("ctest"), flags=["--test-timeout", "3s", "--test-memory", "100MiB"])
    assert result.report.verdicts == [("timeout", "blocked", "hangs"), ("over_budget", "memory", "large")]
    assert outcomes(result.report) == {"hangs": "failed", "large": "failed", "small": "passed"}
    assert b"2 tests failed out of 3" in result.out
