"""A job with so many tests that they are packed, from the probe to the verdict and the history."""

import sys

import msgspec
import pytest

pytestmark = pytest.mark.slow
TESTS = 7000
SUITE = f"""
import sys, time
from civitals_probe.session import open_session
recorder = open_session("pytest")
for number in range({TESTS}):
    recorder.start_test(f"test_it.py::test_{{number}}", None)
    recorder.start_phase("call")
    if number == 100:
        len(b"x" * (int(sys.argv[1]) << 20))
    elif number == 200:
        recorder.set_outcome("failed")
    elif number == 3000:
        time.sleep(1)  # only tests that are this old get packed
    recorder.start_phase("teardown")
    recorder.end_test()
recorder.end_session(0)
"""
OF_AN_EARLIER_RELEASE = """
from civitals.monitor.run import step
from msgspec.structs import replace
describe = step.describe_step
step.describe_step = lambda *arguments: replace(describe(*arguments), takes_packed=False)
"""
COUNTS_TIMELINES = """
import gc
from civitals.monitor.agent.agent import Agent
from civitals.monitor.timeline.job import Job
add = Agent.add
def add_and_count(*arguments):
    job = add(*arguments)
    print("timelines:", sum(type(each) is Job for each in gc.get_objects()), file=sys.stderr)
    return job
Agent.add = add_and_count
"""


@pytest.mark.parametrize("has_daemon", [False, True])
def test_every_test_is_reported_and_compared(civitals, has_daemon):
    daemon = has_daemon and civitals.daemon(fault=COUNTS_TIMELINES)
    first = civitals.run(sys.executable, "-c", SUITE, "20")
    assert f"{TESTS:,} tests (1 failed)" in first.err
    assert [each["id"] for each in first.report["tests"]] == [f"test_it.py::test_{each}" for each in range(TESTS)]
    assert civitals.json("report") == first.report
    (history,) = civitals.folder.glob("data/jobs/*/history-*")
    assert isinstance(msgspec.msgpack.decode(history.read_bytes()), list), "it is not packed"

    second = civitals.run_with_a_fault(OF_AN_EARLIER_RELEASE, sys.executable, "-c", SUITE, "200")
    assert "WARNING regression/memory in test_it.py::test_100\n" in second.err
    assert len(second.report["tests"]) == TESTS
    runs = civitals.json("history", "test_it.py::test_6000")["tests"]
    assert [each["outcome"] for each in runs] == ["passed", "passed"]
    if daemon:
        assert (civitals.folder / "daemon.log").read_text().count("timelines: 1\n") == 2, "the first job's is kept"
        assert max(each.value for each in daemon.series("civitals_job_tests_total", outcome="passed")) == TESTS - 1
