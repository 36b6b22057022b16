"""--fit under real xdist workers. The guest shows it against a real limit, and the GPU tests on a GPU."""

import json
import os
import signal

import pytest

from rigs import wait_for
from rigs.product import PYTEST

pytestmark = pytest.mark.slow

SUITE = """
    import os, subprocess, sys, time, pytest

    def until(name):
        while not os.path.exists(name):
            time.sleep(0.02)

    @pytest.mark.parametrize("case", range(3))
    def test_heavy(case):
        data = b"x" * (200 << 20)
        open(f"began{case}", "w").write(str(os.getpid()))
        if "GATE" in os.environ:
            until("gate")
        if "NESTED" in os.environ:
            inner = [sys.executable, "-m", "pytest", "-p", "no:xdist", f"test_it.py::test_heavy[{case}]"]
            subprocess.run(inner, check=True, env={k: v for k, v in os.environ.items() if k != "NESTED"})
        time.sleep(0.7)
"""


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    from rigs.product import Product

    product = Product(tmp_path_factory.mktemp("baseline"))
    product.write("test_it.py", SUITE)
    assert product.run(*PYTEST).code == 0
    return product.report_file


def start(civitals, baseline, limit, *arguments, **options):
    civitals.write("test_it.py", SUITE)
    return civitals.start(*PYTEST, *arguments, flags=["--fit", limit, "--baseline", baseline], **options)


def most_at_once(report):
    spans = [(each["at_seconds"], each["at_seconds"] + each["duration_seconds"]) for each in report["tests"]]
    return max(sum(start <= at < end for start, end in spans) for at, _ in spans)


def began(civitals):
    return [int(each.read_text() or 0) for each in civitals.folder.glob("began*")]


@pytest.mark.parametrize(("limit", "at_once"), [("500MiB", 1), ("730MiB", 2), ("100MiB", 1)])
def test_heavy_tests_take_turns(civitals, baseline, limit, at_once):
    """Under the last limit none fits, so each runs alone."""
    job = start(civitals, baseline, limit, "-n3", env={"GATE": "1"})
    wait_for(lambda: len(began(civitals)) == at_once)
    civitals.write("gate", "")
    result = civitals.finish(job)
    assert (result.code, most_at_once(result.report)) == (0, at_once)
    assert [(each["type"], each["measure"]) for each in result.report["events"]] == [("fit", "memory")] * (3 - at_once)
    assert f"--fit made {3 - at_once} test" in result.err


def test_waiting_counts_against_no_clock(civitals, baseline):
    """Each takes its turn for as long as either limit allows, less a second."""
    civitals.write("conftest.py", "import time\ndef pytest_runtest_call(): time.sleep(2.5)")
    civitals.write("test_it.py", SUITE)
    flags = ["--fit", "500MiB", "--baseline", baseline, "--test-timeout", "6s"]
    result = civitals.run(*PYTEST, "-n3", "--timeout=6", "--junitxml=junit.xml", flags=flags)
    assert (result.code, result.report.verdicts) == (0, [])
    assert (
        max(each["seconds"] for each in result.report["events"])
        > 6
        > max(each["duration_seconds"] for each in result.report["tests"])
    )


def test_it_lets_go_when_run_dies(civitals, baseline):
    job = start(civitals, baseline, "500MiB", "-n3", env={"GATE": "1"})
    wait_for(lambda: began(civitals))
    job.kill()
    assert wait_for(lambda: len(began(civitals)) == 3, seconds=25)


def test_it_lets_go_when_a_worker_dies(civitals, baseline):
    job = start(civitals, baseline, "500MiB", "-n3", env={"GATE": "1"})
    os.kill(wait_for(lambda: sum(began(civitals))), signal.SIGKILL)
    wait_for(lambda: len(began(civitals)) == 2, seconds=25)
    civitals.write("gate", "")
    assert b"1 failed, 2 passed" in civitals.finish(job).out


def test_a_test_that_waits_for_a_held_one_is_no_deadlock(civitals, baseline):
    civitals.write("test_it.py", SUITE)
    sooner = "from civitals.monitor.run.fit import turns; turns.OVERDUE_SECONDS = -3"
    line = civitals.run_line(*PYTEST, "-n2", "-k", "0 or 1", flags=["--fit", "400MiB", "--baseline", baseline])
    job = civitals.spawn([*civitals.with_a_fault(sooner), *line[1:]], env={"GATE": "1"})
    wait_for(lambda: len(began(civitals)) == 2)
    civitals.write("gate", "")
    assert civitals.finish(job).code == 0


def test_a_session_inside_a_test_does_not_wait_for_that_test(civitals, baseline):
    result = civitals.finish(start(civitals, baseline, "300MiB", "-k", "0", env={"NESTED": "1"}))
    assert result.code == 0 and result.report["job"]["duration_seconds"] < 30


def test_auto_workers_are_capped_by_the_daemons_history(civitals):
    civitals.write("conftest.py", "DATA = b'x' * (60 << 20)")
    civitals.write("test_it.py", "import pytest\n@pytest.mark.parametrize('case', range(9))\ndef test_it(case): pass")
    civitals.daemon(env={"CIVITALS_DATA_DIR": str(civitals.folder / "of the daemon")})
    first = civitals.run(*PYTEST, flags=["--fit", "400MiB"])
    assert "--fit holds no test this time" in first.err
    result = civitals.run(*PYTEST, "-n", "auto", flags=["--fit", "400MiB"], env={"PYTEST_XDIST_AUTO_NUM_WORKERS": "8"})
    assert "--fit: -n auto gets 2 workers, since 8 don't fit" in result.err
    assert {each["worker"] for each in result.report["tests"]} == {"gw0", "gw1"}
    assert result.report["job"]["peak_memory_bytes"] < 400 << 20
    assert json.loads(civitals.cli("plan", "--memory", "400MiB", "--format", "json").out)["workers"] == 2
