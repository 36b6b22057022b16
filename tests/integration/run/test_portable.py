"""The path of macOS and Windows, run on Linux."""

import os
import re
import signal
import sys

import pytest

from rigs import MIB, wait_for


@pytest.fixture(autouse=True)
def portable(civitals):
    civitals.env["CIVITALS_PORTABLE"] = "1"


SUITE = """
    import os, time, unittest
    class Case(unittest.TestCase):
        def test_a_small(self): time.sleep(0.5)
        def test_b_big(self):
            held = b"x" * (150 << 20)
            time.sleep(0.8)
        def test_c_refused(self): bytes(1 << 60)
        def test_d_killed(self): time.sleep(0.5); os.kill(os.getpid(), 9)
"""


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["pytest", "unittest"])
def test_tests_get_sampled_peaks_and_verdicts(civitals, runner):
    civitals.write("test_it.py", SUITE)
    result = civitals.run(sys.executable, "-m", runner)
    report, (small, big, *_) = result.report, result.report["tests"]
    assert result.code == 137
    assert [(kind, victim.rpartition("test_")[2]) for kind, _, victim in report.verdicts] == [
        ("alloc_failure", "c_refused"),
        ("killed", "d_killed"),
    ]
    assert big["peak_memory_bytes"] - small["peak_memory_bytes"] == pytest.approx(150 * MIB, abs=10 * MIB)
    assert (big["peak_exact"], big["retained_memory_bytes"]) == (False, None)
    assert "can't be ruled out" in result.err
    assert re.search(r"Heaviest tests\n.*b_big\n", result.err)
    assert civitals.json("report") == report
    assert [job["id"] for job in civitals.json("jobs")] == [report["job"]["id"]]


def test_a_finding_has_its_history(civitals):
    reports = [civitals.run("sh", "-c", "kill -9 $$").report for _ in range(2)]
    assert [each.finding["history"] and len(each.finding["history"]["labels"]) for each in reports] == [None, 1]
    assert civitals.json("history")["findings"][0]["times"] == 2


def test_nothing_that_needs_linux_is_imported(civitals):
    civitals.write("test_it.py", "def test(): pass")
    result = civitals.run(sys.executable, "-m", "pytest", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = set(re.findall(r"\| +(civitals\S+)", result.err))
    assert {"civitals_probe.portable_recorder", "civitals.monitor.recorder.samplers.portable"} <= imported
    assert not [
        each for each in imported if re.search(r"\.(linux_calls|libc|relay|client|sources\.proc)|probe\.recorder", each)
    ]


def test_output_input_and_exit_code_are_the_commands(civitals):
    process = civitals.start("sh", "-c", "cat; exit 3", stdin=-1)
    result = civitals.finish(process, b"\xff\r\n")
    assert (result.code, result.out, result.report.verdicts) == (3, b"\xff\r\n", [])
    assert civitals.run("no-such-program").code == 127
    assert civitals.run("sh", "-c", "exit 4", env={"CIVITALS_DISABLE": "1"}).code == 4


@pytest.mark.slow
def test_a_cancel_is_passed_on_and_explained(civitals):
    process = civitals.start_scenario("time/deadlock.py")
    civitals.wait_until_ready()
    assert civitals.json("report")["job"]["status"] == "running"
    process.send_signal(signal.SIGTERM)
    result = civitals.finish(process)
    assert (result.code, [each[:2] for each in result.report.verdicts]) == (143, [("interrupted", "blocked")])


def test_the_time_limit_ends_children_too(civitals):
    result = civitals.run("sh", "-c", "sleep 600 & echo $!; wait", flags=["--timeout", "1s"])
    assert (result.code, result.report["job"]["status"]) == (124, "timed_out")
    stat = f"/proc/{int(result.out)}/stat"
    wait_for(lambda: not os.path.exists(stat) or civitals.bare("grep", "-q", ") Z", stat).code == 0)


def test_the_daemon_says_that_it_needs_linux_and_a_hook_fails_no_job(civitals):
    agent = civitals.cli("agent")
    assert (agent.code, agent.err) == (1, "civitals: `agent` needs Linux\n")
    assert civitals.cli("hook", "started").code == civitals.cli("mark", "start", "x").code == 0


@pytest.mark.slow
def test_a_cancel_at_the_cis_time_limit_is_a_timeout(civitals):
    process = civitals.start_scenario("time/deadlock.py", env={"CIVITALS_TIME_LIMIT": "0.1s"})
    civitals.wait_until_ready()
    process.send_signal(signal.SIGTERM)
    assert civitals.finish(process).report.finding["kind"] == "timeout"
