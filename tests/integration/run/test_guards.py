"""--test-timeout and --test-memory under pytest and unittest: one test ends, and the others run."""

import os
import re
import shlex
import sys
from xml.etree import ElementTree

import pytest

from rigs import program, wait_for
from rigs.product import PYTEST

pytestmark = pytest.mark.slow

TIME, MEMORY = ["--test-timeout", "1s"], ["--test-memory", "100MiB"]
PROPS = """
    import ctypes, os, subprocess, sys, threading, time
    def hang():
        time.sleep(600)
    def hold_the_gil():
        ctypes.PyDLL(None).pthread_mutex_lock(lock := ctypes.create_string_buffer(64))
        ctypes.PyDLL(None).pthread_mutex_lock(lock)
    def grow(kept, mib=400):
        for _ in range(mib):
            kept.append(b"x" * 2**20)
            time.sleep(0.001)
        hang()
    def start(name):
        child = subprocess.Popen(["sleep", "600"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        open(name, "w").write(str(child.pid))
        return child
    def lives(name):
        try:
            return ") Z " not in open(f"/proc/{open(name).read().strip()}/stat").read()
        except OSError:
            return False
    def until(condition):
        while not condition():
            time.sleep(0.01)
"""


def guarded(civitals, suite, *arguments, flags=TIME, command=PYTEST):
    civitals.write("props.py", PROPS)
    civitals.write("test_it.py", suite)
    return civitals.run(*command, *arguments, flags=flags)


def outcomes(report):
    return {name: test["outcome"] for name, test in report.tests.items()}


def test_a_hung_test_fails_with_its_stack_and_the_rest_run(civitals):
    suite = """
        import pytest
        from props import *
        @pytest.fixture(scope="session")
        def server():
            yield start("server")
            assert lives("server")
        def test_before():
            start("earlier")
        def test_hangs(server):
            start("child")
            try:
                hang()
            except Exception:
                pass
        def test_after():
            until(lambda: not lives("child"))
            assert lives("server") and lives("earlier")
    """
    result = guarded(civitals, suite, "--junitxml=junit.xml")
    report = result.report
    assert (result.code, report.verdicts) == (1, [("timeout", "blocked", "test_hangs")])
    assert outcomes(report) == {"test_before": "passed", "test_hangs": "failed", "test_after": "passed"}
    assert "at hang (props.py:4)\n  at test_hangs (test_it.py:13)" in report.finding["stack"]
    assert b"1 failed, 2 passed" in result.out and b"civitals_probe" not in result.out
    assert "civitals: ended test_it.py::test_hangs: it ran for longer than the 1.0s that --test-timeout" in result.err
    (failure,) = ElementTree.parse(civitals.folder / "junit.xml").iter("failure")
    assert "civitals ended this test" in failure.get("message")
    assert [(each["type"], each["measure"]) for each in report["events"]] == [("guard", "time")]


HARD_TO_END = {
    "swallows": "while True:\n        try: hang()\n        except BaseException: break",
    "subtests": "for each in range(999):\n        with subtests.test(each=each): time.sleep(0.3)",
    "system": "os.system('sleep 600')",
    "pool": "with ThreadPoolExecutor() as pool: pool.submit(hang).result()",
    "spins": "while True:\n        for each in range(9):\n            if each > 9: pass",
    "awaits": "async def waits(): await asyncio.Event().wait()\n    asyncio.run(waits())",
    "expected": "request.applymarker(pytest.mark.xfail); hang()",
    "teardown": "request.addfinalizer(lambda: open('cleaned', 'w')); request.addfinalizer(hang)",
}


def test_tests_that_are_hard_to_end(civitals):
    """The pool's thread is still stuck as Python exits."""
    suite = "import asyncio, pytest\nfrom concurrent.futures import ThreadPoolExecutor\nfrom props import *\n"
    suite += "".join(f"def test_{name}(request, subtests):\n    {code}\n" for name, code in HARD_TO_END.items())
    result = guarded(civitals, suite + "def test_last(): assert os.path.exists('cleaned')")
    expected = {f"test_{name}": "failed" for name in HARD_TO_END} | {"test_last": "passed"}
    assert (result.code, outcomes(result.report)) == (1, expected)
    findings = {each["victim"].partition("::test_")[2]: each for each in result.report["findings"]}
    assert {name: each["kind"] for name, each in findings.items()} == dict.fromkeys(HARD_TO_END, "timeout")
    assert (findings["spins"]["cause"], findings["teardown"]["phase"]) == ("busy", "teardown")
    assert "at waits (test_it.py" in findings["awaits"]["stack"]
    assert not re.search(rb"xfailed|INTERNALERROR", result.out)


def test_shared_work_has_limits_of_its_own(civitals):
    civitals.write("heavy.py", "import time; DATA = b'x' * (70 << 20); time.sleep(1.2)")
    suite = """
        import pytest
        from props import *
        @pytest.fixture(scope="session")
        def slow():
            time.sleep(1.2)
            yield b"x" * (70 << 20)
            time.sleep(1.2)
        @pytest.fixture(scope="module")
        def stuck():
            hang()
        def test_stuck(stuck): pass
        def test_fits(slow):
            import heavy
            own = b"x" * (50 << 20)
            time.sleep(0.3)
    """
    report = guarded(civitals, suite, flags=["--test-timeout", "3s", *MEMORY]).report
    assert outcomes(report) == {"test_stuck": "failed", "test_fits": "passed"}
    assert (report.contributors, report.finding["phase"]) == (["stuck"], "setup")
    assert "its fixture stuck ran for longer" in report.finding["summary"]


def test_a_slow_report_of_an_ended_test_is_no_second_ending(civitals):
    civitals.write("conftest.py", "import time\ndef pytest_runtest_makereport(call): time.sleep(bool(call.excinfo))")
    result = guarded(civitals, "import props\ndef test_hangs(): props.hang()", flags=["--test-timeout", "0.3s"])
    assert re.findall(r"civitals: ended (\S+): (\w+)", result.err) == [("test_it.py::test_hangs", "it")]


@pytest.mark.parametrize(
    "mode",
    [["-n1", "--dist=load"], ["-n1", "--dist=loadfile"], ["-n2", "--dist=loadgroup"], ["--forked"]],
    ids=" ".join,
)
def test_c_code_that_holds_the_gil_costs_only_its_process(civitals, mode):
    suite = """
        from props import *
        def test_before(): pass
        def test_stuck(): hold_the_gil()
        def test_after(): pass
    """
    civitals.write("test_more.py", "def test_one(): pass\ndef test_two(): pass")
    result = guarded(civitals, suite, *mode)
    assert (result.code, result.report.verdicts) == (1, [("timeout", "blocked", "test_stuck")])
    assert b"1 failed, 4 passed" in result.out and (b"civitals ended this test" in result.out or "--forked" in mode)
    assert "at hold_the_gil (props.py:7)" in result.report.finding["stack"]
    assert sorted(each["outcome"] for each in result.report["tests"]) == ["failed", *["passed"] * 4]


def test_what_later_tests_share_survives(civitals):
    suite = """
        import asyncio, pytest
        from concurrent.futures import ProcessPoolExecutor
        from props import *
        LOOP, TICKS = asyncio.new_event_loop(), []
        async def serve():
            while True:
                time.sleep(0.02)
                await asyncio.sleep(0)
        async def tick():
            while True:
                TICKS.append(await asyncio.sleep(0.01))
        SERVER = LOOP.create_task(serve())
        @pytest.fixture(scope="session")
        def pool():
            with ProcessPoolExecutor(1) as made: yield made
        @pytest.fixture(scope="session")
        def late(): start("late")
        def test_awaits(): LOOP.run_until_complete(tick())
        def test_hangs(pool, request):
            start("child"), request.getfixturevalue("late"), pool.submit(abs, 1).result(), hang()
        def test_grows():
            threading.Thread(target=grow, args=(KEPT := [],), daemon=True).start(), hang()
        def test_after(pool):
            TICKS.clear(), LOOP.run_until_complete(asyncio.sleep(0.5))
            assert not (TICKS or SERVER.done() or lives("child")) and lives("late") and pool.submit(abs, 1).result()
    """
    report = guarded(civitals, suite, flags=["--test-timeout", "2s", *MEMORY]).report
    assert [each["outcome"] for each in report["tests"]] == ["failed", "failed", "failed", "passed"]
    assert "at tick (test_it.py" in report.finding["stack"]


def test_an_earlier_tests_thread_gets_no_test_ended(civitals):
    suite = """
        from props import *
        GO, KEPT = threading.Event(), []
        def test_leaves_it(): threading.Thread(target=lambda: GO.wait() and grow(KEPT, 200), daemon=True).start()
        def test_innocent(): GO.set(), until(lambda: len(KEPT) == 200), time.sleep(0.3)
    """
    assert guarded(civitals, suite, flags=MEMORY).code == 0


def test_serial_pytest_in_c_code_says_what_never_ran(civitals):
    for name in ("a/test_a.py", "z/test_y.py", "z/test_z.py"):
        civitals.write(f"tests/{name}", "def test_one(): pass\ndef test_two(): pass")
    civitals.write("pytest.ini", "[pytest]\npythonpath = .")
    civitals.write("props.py", PROPS)
    civitals.write(
        "tests/m/test_m.py",
        """
        import pytest, props
        @pytest.mark.parametrize("case", ["a", "stuck", "b c"])
        def test_cases(case):
            if case == "stuck": props.hold_the_gil()
        class TestLater:
            def test_one(self): pass
        """,
    )
    report = civitals.run("sh", "-c", shlex.join(PYTEST) + "; exit", flags=TIME, cwd=civitals.folder / "tests").report
    assert report.verdicts == [("timeout", "blocked", "test_cases[stuck]")]
    assert "6 tests never ran." in report.finding["summary"]
    rest = shlex.split(report.finding["advice"].partition("options: pytest ")[2])
    assert rest == ["m/test_m.py::test_cases[b c]", "m/test_m.py::TestLater", "z"]
    assert b"6 passed" in civitals.bare(*PYTEST, *rest, cwd=civitals.folder / "tests").out


def test_memory_is_freed_for_the_next_test(civitals):
    suite = """
        from props import *
        def resident(): return int(open("/proc/self/statm").read().split()[1]) * 4096
        LEVEL = resident()
        def test_fits():
            data = b"x" * (60 << 20)
            time.sleep(0.2)
        def test_grows():
            kept = []
            grow(kept)
        def test_has_the_room(): assert resident() < LEVEL + (50 << 20)
        def test_child_grows():
            subprocess.run([sys.executable, "-c", "import props; props.grow([])"])
    """
    result = guarded(civitals, suite, flags=MEMORY)
    assert result.report.verdicts == [("over_budget", "memory", each) for each in ("test_grows", "test_child_grows")]
    assert b"2 failed, 2 passed" in result.out and "No OOM" not in result.err
    assert "at test_grows (test_it.py:10)" in result.report.finding["stack"]
    assert result.report.contributors == ["test_grows"]


def test_unittest(civitals):
    suite = """
        import unittest
        from props import *
        class A(unittest.TestCase):
            def test_grows(self): grow([])
            def test_hangs(self):
                start("child")
                self.addCleanup(open, "cleaned", "w")
                hang()
            def test_subtests(self):
                for each in range(999):
                    with self.subTest(each): time.sleep(0.3)
            @unittest.expectedFailure
            def test_swallows(self):
                try: hang()
                except BaseException: pass
        class B(unittest.TestCase):
            @classmethod
            def setUpClass(cls): hang()
            def test_never(self): pass
        class C(unittest.TestCase):
            def test_passes(self): assert os.path.exists("cleaned") and not lives("child")
    """
    result = guarded(
        civitals, suite, flags=["--test-timeout", "2s", *MEMORY], command=[sys.executable, "-m", "unittest"]
    )
    assert (result.code, "FAILED (errors=5)" in result.err) == (1, True)
    assert {victim.partition(".")[2]: kind for kind, _, victim in result.report.verdicts} == {
        "A.test_grows": "over_budget",
        **dict.fromkeys(("A.test_hangs", "A.test_subtests", "A.test_swallows", "B.test_never"), "timeout"),
    }
    assert result.report.tests["test_it.C.test_passes"]["outcome"] == "passed"


def test_unittest_in_c_code_says_what_never_ran(civitals):
    suite = """
        import unittest, props
        class A(unittest.TestCase):
            def test_a(self): props.hold_the_gil()
            def test_b(self): pass
        class B(unittest.TestCase):
            def test_c(self): pass
    """
    report = guarded(civitals, suite, command=[sys.executable, "-m", "unittest"]).report
    assert report.finding["advice"].endswith(": python -m unittest test_it.A.test_b test_it.B")


def test_a_process_that_a_test_left_with_no_parent(civitals):
    civitals.write("props.py", PROPS)
    suite = """
        from props import *
        def test_earlier(): os.system("sleep 600 >/dev/null 2>&1 & echo $! > earlier")
        def test_hangs(): os.system("sleep 600 >/dev/null 2>&1 & echo $! > orphan"); hang()
        def test_after(): until(lambda: not lives("orphan")); assert lives("earlier")
    """
    civitals.write("test_it.py", suite)
    alone = [program("unshare"), "--map-root-user", "--pid", "--fork", "--mount-proc", "sh", "-c", '"$@"; exit', "sh"]
    report = civitals.bare(*alone, *civitals.run_line(*PYTEST, flags=TIME), env={"CIVITALS_NO_DISCOVERY": "0"}).report
    assert [each["outcome"] for each in report["tests"]] == ["passed", "failed", "passed"]


@pytest.mark.parametrize("runner", ["pytest", "unittest"])
def test_a_debugger_suspends_the_time_guard(civitals, runner):
    suite = """
        import unittest
        class A(unittest.TestCase):
            def test_it(self):
                breakpoint()
                open("went on", "w")
    """
    civitals.write("test_it.py", suite)
    reader, writer = os.pipe()
    job = civitals.start(sys.executable, "-m", runner, flags=TIME, stdin=reader)
    wait_for(lambda: any(b'"is_debugged":true' in it.read_bytes() for it in civitals.folder.glob("data/**/*.state")))
    assert civitals.bare("sleep", "2").code == 0  # longer than the limit
    os.write(writer, b"continue\n")
    result = civitals.finish(job)
    os.close(reader), os.close(writer)
    assert (result.code, result.report["findings"], (civitals.folder / "went on").exists()) == (0, [], True)


def test_auto_follows_each_tests_history(civitals):
    """With a floor of 1 s in place of a minute."""
    suite = """
        from props import *
        def test_slow(): time.sleep(2 if "LATER" in os.environ else 0.8)
        def test_quick(): "LATER" in os.environ and hang()
        if "LATER" in os.environ:
            def test_new(): time.sleep(1.5)
    """
    guarded(civitals, suite, flags=["--name", "unit"])
    floor = "from civitals.monitor.run.guard import limits; limits.LEAST_SECONDS = 1"
    flags = ["--name", "unit", "--test-timeout", "auto"]
    report = civitals.run_with_a_fault(floor, *PYTEST, flags=flags, env={"LATER": "1"}).report
    assert outcomes(report) == {"test_slow": "passed", "test_quick": "failed", "test_new": "passed"}
    assert "going by earlier runs" in report.finding["summary"]


def test_limits_that_tests_only_just_meet_never_hit_the_next_test(civitals):
    suite = """
        import pytest
        from props import *
        @pytest.mark.parametrize("case", range(24))
        def test_it(case):
            if case % 2:
                time.sleep(0.3 + case / 100)
    """
    report = guarded(civitals, suite, flags=["--test-timeout", "0.4s"]).report
    failed = [each for each in report["tests"] if each["outcome"] != "passed"]
    assert len(report["tests"]) == 24 and all(each["duration_seconds"] >= 0.4 for each in failed)
    assert [each["test"] for each in report.get("events", [])] == [each["id"] for each in failed]


def test_it_says_when_it_guarded_nothing_or_a_limit_has_no_unit(civitals):
    assert "no test was guarded" in civitals.run("true", flags=TIME).err
    refused = civitals.run("true", flags=["--test-memory", "512"])
    assert (refused.code, "--test-memory: '512' needs a unit" in refused.err) == (2, True)
