"""`civitals why`: what it reruns for each cause, what it says, and that it sees the fix."""

import json
import re
import shlex
import subprocess
import sys

import pytest

from rigs import MIB, program
from rigs.native import built
from rigs.product import as_typed
from rigs.why import Why, tools_python

pytestmark = pytest.mark.slow

FIXED = {"FIXED": "1"}
LEAK = """
    import os, pytest
    KEPT = []
    def load(mib):
        return b"x" * (mib << 20)
    def test_first(): open("ran", "a").write("first ")
    @pytest.mark.parametrize("case", range(3))
    def test_leaks(case):
        open("ran", "a").write(f"{case} ")
        KEPT.append(load(50))
        if "FIXED" in os.environ: KEPT.clear()
    def test_between(): open("ran", "a").write("between ")
    def test_victim():
        open("ran", "a").write(f"victim{os.environ.get('PYTEST_XDIST_WORKER', '')}")
        load(120)
"""


@pytest.fixture
def why(civitals):
    return Why(civitals)


def place(result):
    site = result.answer["sites"][0]
    return site["file"], site["line"], site["function"]


def names(result):
    return [each.partition("::")[2] for each in result.answer["tests"]]


def test_from_the_verdict_to_the_line_and_the_fix(why, civitals):
    civitals.write("test_it.py", LEAK)
    civitals.write("test_other.py", "open('imported', 'w')\ndef test_it(): pass")
    report = why.record(limit_mib=300)
    assert f" civitals why {report['job']['id']} -- pytest\n" in why.verdict
    for name in ("ran", "imported"):
        (civitals.folder / name).unlink()
    civitals.write("conftest.py", "def pytest_collection_modifyitems(items): items.reverse()")
    result = why.ask(more=["-n", "2", "-x", "--timeout=0.001"])
    assert (result.code, place(result)) == (1, ("test_it.py", 5, "load"))
    assert ((civitals.folder / "ran").read_text(), (civitals.folder / "imported").exists()) == ("0 1 2 victim", False)
    assert result.answer["sites"][0]["amount"] == pytest.approx(150 * MIB, rel=0.01)
    assert [each["path"] for each in result.answer["holders"]] == ["test_it.KEPT"]
    assert f"this exits 0: civitals why {report['job']['id']} -- {why.command[0]} -m pytest" in result.out.decode()
    (civitals.folder / "conftest.py").unlink()
    plain = [
        each
        for each in shlex.split(re.search("only these tests: (.*)", result.out.decode())[1])
        if "timeout" not in each
    ]
    assert b"4 passed" in civitals.bare(sys.executable, *plain[1:]).out
    fixed = why.ask(env=FIXED)
    assert (fixed.code, b"The memory is no longer left behind" in fixed.out, fixed.answer["sites"]) == (0, True, [])
    assert len(civitals.json("jobs")) == 1


def test_git_bisect_finds_the_commit(why, civitals):
    def git(*words):
        identity = ["-c", "user.name=ci", "-c", "user.email=ci@example.org"]
        done = civitals.bare(program("git"), *identity, *words)
        return done.out.decode()

    git("init", "-q")
    versions = [LEAK.replace('"FIXED" in os.environ', str(each < 2)) + f"    # {each}\n" for each in range(4)]
    versions.insert(1, LEAK.replace("test_leaks", "test_of_another_name"))
    for number, version in enumerate(versions):
        civitals.write("test_it.py", version)
        git("add", "test_it.py"), git("commit", "-qm", f"version {number}")
    why.record(limit_mib=300)
    git("bisect", "start", "HEAD", "HEAD~4")
    said = git("bisect", "run", *civitals.run_line()[:1], "why", "--", *why.command)
    assert re.search(r"is the first bad commit.*version 3", said, re.DOTALL)


def test_a_leak_that_takes_an_earlier_test_too(why, civitals):
    suite = """
        import pytest
        KEPT, SETTINGS = [], {}
        @pytest.mark.parametrize("case", range(12))
        def test_other(case): SETTINGS["debug"] = SETTINGS.get("debug") or case == 7
        def test_leaks(): KEPT.append(SETTINGS.get("debug") and b"x" * (150 << 20))
        def test_victim(): assert b"x" * (120 << 20)
    """
    civitals.write("test_it.py", suite)
    why.record(limit_mib=300)
    result = why.ask()
    assert (result.code, names(result)) == (1, ["test_other[7]", "test_leaks", "test_victim"])
    assert "with 6 of them: it comes back" in result.err and b"only after test_it.py::test_other[7]" in result.out
    assert "with 6" not in why.ask().err  # it remembers


def test_an_unknown_cause_is_found_by_bisection(why, civitals):
    civitals.write("test_it.py", LEAK.replace("load(50)", "load(150 * (case == 1))"))
    why.record(limit_mib=300)
    unknown = civitals.report()
    unknown.finding.update(cause="unknown", contributors=[], shares={"unexplained": 280 * MIB})
    result = why.ask(civitals.write("unknown.json", json.dumps(unknown)))
    assert (result.code, names(result), place(result)[1]) == (1, ["test_leaks[1]", "test_victim"], 5)


PEAKS = {
    "held": "parts = [b'x' * (40 << 20) for _ in range(size // 40)]",
    "gone_at_once": "len(b'x' * (size << 20))",
    "within_one_call": "sorted([b'x'] * (size << 16), key=len)",
    "never_ends": "parts = []\n    while size > 100 or len(parts) < 9: parts.append(b'x' * 2**20)",
}


@pytest.mark.parametrize("name", PEAKS)
def test_a_tests_own_peak(why, civitals, name):
    civitals.write(
        "test_it.py",
        f"import os\nsize = 40 if 'FIXED' in os.environ else 320\ndef test_it():\n    {PEAKS[name]}\n    pass",
    )
    assert why.record(limit_mib=300).verdicts == [("alloc_failure", "test", "test_it")]
    result = why.ask()
    assert (result.code, place(result)) == (1, ("test_it.py", 4 + (name == "never_ends"), "test_it"))
    assert result.answer["amount"] < 900 * MIB and why.ask(env=FIXED).code == 0


def test_a_request_that_no_machine_can_meet(why, civitals):
    civitals.write("test_it.py", "def test_it():\n    bytearray(1 << 50)")
    why.record()
    result = why.ask()
    assert (result.code, place(result)) == (1, ("test_it.py", 2, "test_it"))


def test_it_stops_before_the_machine_runs_short(why, civitals):
    """The machine has 200 MiB to spare."""
    suite = """import time
        KEPT = []
        def test_leaks():
            for _ in range(int(open("size").read())):
                KEPT.append(b"x" * 2**20), time.sleep(0.001)
    """
    civitals.write("test_it.py", " " * 8 + suite)
    civitals.write("size", "100")
    why.record()
    civitals.write("size", "1500")
    small = """
        from civitals.monitor.run.memory_room import MemoryRoom, Room
        from civitals.monitor.run.process_sizes import ProcessSizes
        sizes = ProcessSizes()
        MemoryRoom.rooms = lambda self: [Room((500 << 20) - sizes.of_the_job(), 500 << 20, None, 0)]
    """
    result = why.ask("--test", "test_leaks", fault=small)
    assert (result.code, place(result)[1], result.answer["amount"] < 500 * MIB) == (1, 5, True)
    assert b"so that this machine would not run short" in result.out


def test_a_fixture(why, civitals):
    suite = """
        import os, pytest
        @pytest.fixture(scope="function" if "FIXED" in os.environ else "session")
        def corpus():
            return {"text": b"x" * (170 << 20)}
        def test_first(): pass
        def test_uses_it(corpus): pass
        def test_victim(): assert b"x" * (100 << 20)
    """
    civitals.write("test_it.py", suite)
    assert why.record(limit_mib=300).verdicts == [("alloc_failure", "fixture", "test_victim")]
    result = why.ask()
    assert (result.code, names(result), place(result)[1:]) == (1, ["test_uses_it", "test_victim"], (5, "corpus"))
    assert result.answer["holders"][0]["path"] == "<pytest fixture corpus>['text']"
    assert why.ask(env=FIXED).code == 0


@pytest.mark.parametrize("importer", ["conftest.py", "test_first.py", None])
def test_an_import(why, civitals, importer):
    heavy = "import os\nTABLE = None if 'FIXED' in os.environ else b'x' * (170 << 20)\n"
    civitals.write("tables.py" if importer else "test_first.py", heavy)
    civitals.write(importer or "unused.py", "import tables")
    civitals.write("test_it.py", "def test_victim(): assert b'x' * (100 << 20)")
    assert why.record(limit_mib=300).verdicts == [("alloc_failure", "harness", "test_victim")]
    result, module = why.ask(), "tables" if importer else "test_first"
    assert (result.code, place(result)) == (1, (f"{module}.py", 2, "<module>"))
    assert (result.answer["holders"][0]["path"], why.ask(env=FIXED).code) == (f"{module}.TABLE", 0)


def test_a_budget_and_a_regression(why, civitals):
    suite = "import os\ndef test_it():\n    assert b'x' * ((10 if 'FIXED' in os.environ else 200) << 20)"
    civitals.write("test_it.py", suite)
    why.record(env=FIXED)
    assert why.record().warnings == [("regression", "memory", "test_it")]
    assert [why.ask(env=env).code for env in ({}, FIXED)] == [1, 0]
    civitals.write("pyproject.toml", '[[tool.civitals.budget]]\nmemory = "50MiB"')
    assert why.record().warnings[0] == ("over_budget", "memory", "test_it")
    assert [why.ask(env=env).code for env in ({}, FIXED)] == [1, 0]


HANDLES = {
    "descriptors": "KEPT.extend(open(__file__) for _ in range(20))",
    "threads": "[threading.Thread(target=time.sleep, args=(600,), daemon=True).start() for _ in range(5)]",
    "processes": "subprocess.Popen(['sleep', '600'], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)",
}


@pytest.mark.parametrize("kind", HANDLES)
def test_descriptors_threads_and_processes(why, civitals, kind):
    suite = f"""
        import os, subprocess, threading, time, pytest
        KEPT = []
        @pytest.mark.parametrize("case", range(8))
        def test_it(case):
            open(__file__).close(), subprocess.run("true")
            if "FIXED" not in os.environ:
                {HANDLES[kind]}
    """
    civitals.write("test_it.py", suite)
    assert why.record().warnings == [("leak", kind, None)]
    result = why.ask()
    assert (result.code, place(result)) == (1, ("test_it.py", 8, "test_it"))
    assert result.answer["sites"][0]["amount"] == {"descriptors": 160, "threads": 40, "processes": 8}[kind]
    assert why.ask(env=FIXED).code == 0


def test_a_hang(why, civitals):
    suite = """
        import os, subprocess, sys, threading, time
        def pump(): threading.Event().wait()
        def test_before(): pass
        def test_hangs():
            threading.Thread(target=pump, daemon=True).start()
            if "FIXED" not in os.environ:
                subprocess.run([sys.executable, "child.py"])
    """
    civitals.write("test_it.py", suite)
    civitals.write("child.py", "import os, time\nopen('child', 'w').write(str(os.getpid()))\ntime.sleep(600)")
    why.record(flags=["--test-timeout", "2s"])
    result = why.ask()
    assert (result.code, names(result), place(result)) == (1, ["test_hangs"], ("test_it.py", 8, "test_hangs"))
    stacks = result.answer["stacks"]
    assert "at pump (test_it.py:3)" in stacks and "(child.py:3)" in stacks and "libc" in stacks
    assert subprocess.run(["kill", "-0", (civitals.folder / "child").read_text()], capture_output=True).returncode
    assert why.ask(env=FIXED).code == 0


@pytest.mark.parametrize("has_memray", [False, True])
def test_native_memory(civitals, has_memray):
    why = Why(civitals, tools_python(*["memray"] * has_memray))
    suite = """
        import sqlite3
        DATABASE = sqlite3.connect(":memory:")
        def test_leaks():
            DATABASE.execute("create table it(data)")
            DATABASE.executemany("insert into it values (zeroblob(1 << 20))", [()] * 100)
    """
    civitals.write("test_it.py", suite)
    why.record()
    result = why.ask("--test", "test_leaks")
    assert (result.code, result.answer["holders"][0]["way"]) == (1, "native")
    if has_memray:
        assert place(result) == ("test_it.py", 6, "test_leaks")
    else:
        assert re.search(rb"1\d\d MiB was taken by C code.*pip install memray", result.out)


def test_address_space_that_is_never_touched(why, civitals):
    suite = """
        import mmap, os
        KEPT = []
        def test_leaks(): "FIXED" in os.environ or KEPT.append(mmap.mmap(-1, 160 << 20))
        def test_victim(): assert b"x" * (120 << 20)
    """
    civitals.write("test_it.py", suite)
    why.record(limit_mib=300)
    result = why.ask()
    assert (result.code, result.answer["holders"][0]["path"], why.ask(env=FIXED).code) == (1, "test_it.KEPT[0]", 0)


def test_unittest(why, civitals):
    suite = """
        import os, unittest
        class A(unittest.TestCase):
            seen = []
            @classmethod
            def setUpClass(cls): cls.shared = b"y" * (30 << 20)
            def test_first(self): pass
            def test_leaks(self):
                "FIXED" in os.environ or self.seen.append(b"x" * (150 << 20))
            def test_victim(self): assert b"x" * (120 << 20)
    """
    civitals.write("tests/test_it.py", suite)
    why.command = [sys.executable, "-m", "unittest", "discover", "-s", "tests"]
    why.record(limit_mib=300)
    result = why.ask()
    assert (result.code, result.answer["tests"]) == (1, ["test_it.A.test_leaks", "test_it.A.test_victim"])
    assert [each["line"] for each in result.answer["sites"]] == [9]
    assert [each["path"] for each in result.answer["holders"]] == ["test_it.A.seen[0]"]
    plain = civitals.bare(*as_typed(re.search("only these tests: (.*)", result.out.decode())[1]))
    assert (plain.code, "Ran 2 tests" in plain.err) == (0, True)
    assert why.ask(env=FIXED).code == 0


def test_another_framework_gets_its_narrowed_command(why, civitals):
    suite = built("googletest") / "suite"
    civitals.run("sh", "-c", f"ulimit -v 220000; {suite} --gtest_filter=Memory.Small:Memory.Leak:Memory.Modest")
    why.command = [suite]
    result = why.ask()
    assert (result.code, "gtest_filter" in str(result.answer)) == (125, False)
    assert result.err.endswith(f": {suite} --gtest_filter=Memory.Leak:Memory.Modest\n")


def test_where_it_cannot_tell(why, civitals):
    def last_line(*words, is_one_line=False, **options):
        result = why.ask(*words, **options)
        assert (result.code, result.answer["reproduced"], result.out) == (125, None, b"")
        return result.err.splitlines()[-1] if "rerunning" in result.err and not is_one_line else result.err

    assert "no job has been recorded" in last_line()
    civitals.write("test_it.py", LEAK)
    why.record("-k", "first")
    assert "passed, and has no finding; to look" in last_line()
    job = why.record(limit_mib=300)["job"]["id"]
    assert "has no test called test_none" in last_line("--test", "test_none")
    using, error = last_line(more=["-k", "first"], is_one_line=True).splitlines()
    assert re.fullmatch(rf"civitals: using the newest job, {job} \(.+, \d+s ago\)", using)
    assert error.startswith("civitals: the command doesn't run test_it.py::") and f"of job {job}" in error
    assert "Only 1 of the 3 tests that matter ran" in last_line(more=["-k", "1 or victim"], env=FIXED)
    assert "ended before it ran any test" in last_line(more=["--no-such-flag"])
    for change, words in {
        "KEPT.append(pytest.skip())": "was skipped here",
        "KEPT.append(1 / 0)": "failed here",
        "os._exit(0)": "ended early",
        "KEPT.append(": "could not import test_it.py",
        "__import__('time').sleep(600)": "The time ran out",
    }.items():
        civitals.write("test_it.py", LEAK.replace("KEPT.append(load(50))", change))
        assert words in last_line("--timeout", "4s" if "time" in change else "5m")
    why.command = ["true"]
    assert "started neither pytest nor unittest" in last_line()
    why.command = [sys.executable, "-m", "pytest"]
    why.record("-k", "first", limit_mib=300)
    assert last_line().endswith(f"that has one: civitals why {job} -- {shlex.join(why.command)}\n")
    assert civitals.cli("why").code == civitals.cli("why", "--no-such-flag", "--", "true").code == 125


def test_a_suite_with_a_run_of_its_own(why, civitals):
    """As Django's for --parallel."""
    script = """
        import unittest
        KEPT = []
        class A(unittest.TestCase):
            def test_leaks(self): KEPT.append(b"x" * (50 << 20))
            def test_other(self): pass
        class Parallel(unittest.TestSuite):
            subsuites = [unittest.defaultTestLoader.loadTestsFromTestCase(A)]
            def __iter__(self): return iter(self.subsuites)
            def run(self, result): [test(result) for each in self for test in each]
        unittest.TextTestRunner().run(Parallel())
    """
    why.command = [sys.executable, civitals.write("all.py", script)]
    why.record()
    result = why.ask("--test", "test_leaks")
    assert (result.code, place(result)) == (1, ("all.py", 5, "test_leaks"))
