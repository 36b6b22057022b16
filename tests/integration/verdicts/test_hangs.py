"""Each kind of hang is told apart, at the project's own line, and the change that the advice gives ends it."""

import contextlib
import os
import re
import shlex
import signal
import sys

import pytest

from rigs import program
from rigs.native import ENV
from rigs.product import PYTEST

pytestmark = pytest.mark.slow

# `ready` says that the hang has lasted a while. It is a process of its own, so that it adds no thread to the test's.
PROPS = """
import asyncio, fcntl, multiprocessing, os, queue, re, socket, subprocess, sys, threading, time
from concurrent.futures import ProcessPoolExecutor
import pytest
FIXED = bool(os.environ.get("FIXED"))
def test_starts_the_clock(): os.system("(sleep 3; echo 1 >$SCENARIO_READY) >/dev/null 2>&1 &" * (not FIXED))
"""
SERVER = """
import os, sys, threading
LOCK = threading.RLock() if os.environ.get("FIXED") else threading.Lock()
for line in sys.stdin:
    with LOCK, LOCK:  # here
        print(line, end="", flush=True)
"""
# The cause, what the advice says, and the test. "# here" marks the line that it has to point at.
HANGS = {
    "fork": ("blocked", 'get_context("spawn")', """
        LOCK = threading.Lock()
        def work():
            LOCK.acquire()  # here
        def test_it():
            held, done = threading.Event(), threading.Event()
            def hold():
                with LOCK: held.set(); done.wait()
            threading.Thread(target=hold).start(); held.wait(); time.sleep(1)
            child = multiprocessing.get_context("spawn" if FIXED else "fork").Process(target=work)
            child.start(); done.set(); child.join()
    """),
    "own_lock": ("blocked", "use an RLock", """
        def test_it():
            lock = threading.RLock() if FIXED else threading.Lock()
            with lock, lock: pass  # here
    """),
    "lock_order": ("blocked", "in the same order", """
        def test_it():
            locks, both = [threading.Lock(), threading.Lock()], threading.Barrier(1 if FIXED else 2)
            def take(first, second):
                with first, (both.wait(), second)[1]: pass  # here
            other = threading.Thread(target=take, args=locks if FIXED else locks[::-1], daemon=True)
            other.start(); take(*locks); other.join()
    """),
    "file_lock": ("blocked", "Close or unlock the file", """
        def test_it():
            first, second = open("lock", "w"), open("lock", "w")
            fcntl.flock(first, fcntl.LOCK_EX)
            if FIXED: first.close()
            fcntl.flock(second, fcntl.LOCK_EX)  # here
    """),
    "shared_lock": ("blocked", "Make every path release", """
        def test_it():
            lock = multiprocessing.Lock()
            child = multiprocessing.Process(target=lambda: lock.acquire() and FIXED and lock.release())
            child.start(); child.join()
            with lock: pass  # here
    """),
    "event": ("blocked", "Set the event in a `finally`", """
        def test_it():
            done = threading.Event()
            def work():
                try: sys.exit()
                finally: FIXED and done.set()
            threading.Thread(target=work).start()
            done.wait()  # here
    """),
    "consumer": ("blocked", "Tell the thread to stop", """
        def test_it():
            inbox = queue.Queue()
            def consume():
                while inbox.get(): pass  # here
            thread = threading.Thread(target=consume, daemon=True)
            thread.start(); inbox.put("one"); FIXED and inbox.put(None); thread.join()
    """),
    "full_queue": ("blocked", "lift its size limit", """
        def test_it():
            inbox = queue.Queue(0 if FIXED else 1)
            inbox.put(1); inbox.put(2)  # here
    """),
    "task_done": ("blocked", "task_done()", """
        def test_it():
            inbox = queue.Queue(); inbox.put(1); inbox.get(); FIXED and inbox.task_done()
            inbox.join()  # here
    """),
    "full_pipe": ("blocked", "use communicate()", """
        def test_it():
            child = subprocess.Popen(["seq", "100000"], stdout=subprocess.PIPE)
            child.communicate() if FIXED else child.wait()
    """),
    "input": ("blocked", "stdin=DEVNULL", """
        def test_it():
            subprocess.Popen(["cat"], stdin=subprocess.DEVNULL if FIXED else subprocess.PIPE).wait()  # here
    """),
    "inherited_pipe": ("blocked", "Redirect the output of sleep", """
        def test_it():
            script = "sleep 600 >/dev/null & kill $!" if FIXED else "sleep 600 & sleep 1"
            subprocess.run(script, shell=True, stdout=subprocess.PIPE, timeout=99)
    """),
    "child": ("blocked", "Tell the process to stop", """
        def test_it():
            child = subprocess.Popen(["sleep", "600"])
            FIXED and child.terminate(); child.wait()
    """),
    "lost_task": ("blocked", "ProcessPoolExecutor", """
        def test_it():
            with pytest.raises(RuntimeError), (ProcessPoolExecutor if FIXED else multiprocessing.Pool)(1) as pool:
                list(pool.map(os._exit, [1]))  # here
    """),
    "network": ("blocked", "a timeout", """
        def test_it():
            server = socket.create_server(("127.0.0.1", 0))
            with pytest.raises(TimeoutError):
                socket.create_connection(server.getsockname(), 0.1 if FIXED else None).recv(1)  # here
    """),
    "polling": ("blocked", "Give the wait a deadline", """
        def test_it():
            deadline = time.monotonic() + (0.2 if FIXED else 1e9)
            while time.monotonic() < deadline: time.sleep(0.5)  # here
    """),
    "server": ("blocked", "use an RLock", """
        @pytest.fixture(scope="session", autouse=True)
        def server():
            with subprocess.Popen([sys.executable, "server.py"], stdin=-1, stdout=-1, bufsize=0) as process:
                yield process
                process.kill()
        def test_it(server):
            server.stdin.write(b"key\\n"); server.stdout.readline()
    """),
    "pool_task": ("busy", "make the loop end", """
        def spin(endless):
            while endless: pass  # here
        def test_it():
            with multiprocessing.Pool(3) as pool: pool.map(spin, [False, False, not FIXED], chunksize=1)
    """),
    "pattern": ("busy", "without nested repeats", """
        def test_it():
            re.match("a+$" if FIXED else "(a+)+$", "a" * 60 + "b")  # here
    """),
    "long_diff": ("busy", "--assert=plain", """
        def test_it():
            one, other = ("".join(f"{n * k}\\n" for n in range(20_000)) for k in (7, 13))
            with pytest.raises(AssertionError):
                assert (hash(one) if FIXED else one) == (hash(other) if FIXED else other)  # here
    """),
}  # fmt: skip


def hang(civitals, *command, **options):
    process = civitals.start(*command, **options)
    civitals.wait_until_ready()
    process.terminate()
    process.wait()
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)  # an orphan would keep the pipes open
    return civitals.finish(process).report


def write(civitals, source):
    """Returns the marked line's place, if there is one."""
    file = civitals.write("test_it.py", source)
    file.write_text(PROPS + file.read_text())
    for each in (file, civitals.write("server.py", SERVER))[: 1 + ("server.py" in source)]:
        for number, line in enumerate(each.read_text().splitlines(), 1):
            if line.endswith("# here"):
                return f"{each.name}:{number}"
    return ""


@pytest.mark.parametrize("name", HANGS)
def test_the_advice_ends_the_hang(civitals, name):
    cause, advice, source = HANGS[name]
    place, command = write(civitals, source), [*PYTEST, "-vv", "-p", "no:timeout"]
    report = hang(civitals, *command)
    assert report.verdicts == [("interrupted", cause, "test_it")]
    assert advice in report.finding["advice"]
    assert place in report.finding["summary"] + report.finding["advice"]
    assert "/lib/python" not in report.finding["summary"] + report.finding["advice"]
    assert place in report.finding["stack"].partition("  at ")[2].split("\npid ")[0]
    assert report.contributors[0] == ("server" if name == "server" else "test_it")
    assert civitals.run(*command, env={"FIXED": "1"}).code == 0


def test_a_forked_test_that_takes_its_own_lock_twice_is_not_told_to_spawn(civitals):
    write(civitals, HANGS["own_lock"][2])
    advice = hang(civitals, *PYTEST, "-n1", "--forked").finding["advice"]
    assert "use an RLock" in advice and "spawn" not in advice


def test_the_flag_that_leaves_a_test_out(civitals):
    write(civitals, "@pytest.mark.parametrize('a', ['x y'])\ndef test_it(a): time.sleep(600)")
    flag = re.search("`(--deselect .*?)`", hang(civitals, *PYTEST).finding["advice"])[1]
    assert civitals.run(*PYTEST, *shlex.split(flag), env={"FIXED": "1"}).code == 0


def test_a_busy_worker_comes_before_the_one_that_waits_for_it(civitals):
    write(civitals, "def test_waits(): time.sleep(600)\ndef test_also(): pass\ndef test_spins():\n    while True: pass")
    assert [each[1:] for each in hang(civitals, *PYTEST, "-n2").verdicts] == [
        ("busy", "test_spins"),
        ("blocked", "test_waits"),
    ]
    civitals.ready_file.unlink()
    unnamed = hang(civitals, *PYTEST, "-n2", flags=["--no-probe"]).finding
    assert "test_spins" in unnamed["stack"].splitlines()[1]


def test_a_script_that_waits_for_its_thread(civitals):
    source = """
        test_starts_the_clock()
        threading.Thread(target=lambda: queue.Queue().get(), daemon=FIXED).start()  # here
    """
    place, advice = write(civitals, source), hang(civitals, sys.executable, "test_it.py").finding["advice"]
    assert place in advice and "daemon=True" in advice
    assert civitals.run(sys.executable, "test_it.py", env={"FIXED": "1"}).code == 0


def test_threads_that_an_earlier_test_left_spinning(civitals):
    source = """
        def spin():
            while not FIXED: pass  # here
        def test_leaves(): [threading.Thread(target=spin, daemon=True).start() for _ in range(3)]
        @pytest.mark.parametrize("case", range(1000))
        def test_later(case): os.stat(".")
    """
    place, report = write(civitals, source), hang(civitals, *PYTEST)
    assert (report.contributors, place in report.finding["advice"]) == (["test_leaves"], True)
    assert civitals.run(*PYTEST, env={"FIXED": "1"}).code == 0


@pytest.mark.skipif(sys.version_info < (3, 11), reason="only then does asyncio cancel the task on SIGINT")
def test_a_coroutine_is_shown_where_it_waits(civitals):
    source = """
        async def wait():
            await asyncio.Queue().get()  # here
        def test_it():
            with pytest.raises(TimeoutError): asyncio.run(asyncio.wait_for(wait(), 0.1) if FIXED else wait())
    """
    place, finding = write(civitals, source), civitals.run(*PYTEST, flags=["--timeout", "8s"]).report.finding
    assert f"asyncio.wait_for() around what it awaits at {place}" in finding["advice"]
    assert civitals.run(*PYTEST, env={"FIXED": "1"}).code == 0


def test_a_slow_shared_fixture_is_not_its_first_tests_fault(civitals):
    write(civitals, "@pytest.fixture(scope='session')\ndef model(): time.sleep(5)\ndef test_it(model): pass")
    report = civitals.run(*PYTEST, "--timeout", "3").report
    assert (report.contributors, "--deselect" in report.finding["advice"]) == (["model"], False)
    assert civitals.run(*PYTEST, "--timeout", "3", *report.finding["advice"].split("`")[-2].split()).code == 0


def test_pytest_timeout_gets_the_childs_stack_too(civitals):
    write(civitals, HANGS["full_pipe"][2])
    report = civitals.run(*PYTEST, "--timeout", "6", "-k", "test_it.py and not clock").report
    assert (report.verdicts, "full pipe" in report.finding["summary"]) == ([("timeout", "blocked", "test_it")], True)


@pytest.mark.parametrize("flags", [[], ["-v"], ["-json"]])
@pytest.mark.parametrize(("wait", "advice"), [("ch <- 1", "Give it a buffer"), ("<-ch", "Close it")])
def test_a_goroutine_that_waits_on_a_channel(civitals, flags, wait, advice):
    source = """package it
        import "testing"
        func TestFine(t *testing.T) {}
        func TestWaits(t *testing.T) {
            %s
        }
    """
    civitals.write("go.mod", "module it")
    civitals.write("it_test.go", source % f"ch := make(chan int); {wait}")
    command = [program("go"), "test", "-timeout", "3s", *flags]
    report = civitals.run(*command, env=ENV).report
    assert [(*each[:2], each[2].removeprefix("it.")) for each in report.verdicts] == [
        ("timeout", "blocked", "TestWaits")
    ]
    assert advice in report.finding["advice"] and "at it_test.go:5" in report.finding["advice"]
    civitals.write("it_test.go", source % f"ch := make(chan int, 1); {'close(ch);' * (wait == '<-ch')} {wait}")
    assert civitals.run(*command, env=ENV).code == 0


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("def test_case(case): time.sleep(0 if FIXED else 0.2)", "mock sleeps"),
        (
            "def test_case(case, slow): pass\n@pytest.fixture(scope='module' if FIXED else 'function')\n"
            "def slow(): yield; time.sleep(0.2)",
            "went to teardown",
        ),
        (
            "def test_case(case, slow): pass\n@pytest.fixture(scope='module' if FIXED else 'function')\n"
            "def slow(): time.sleep(0.2); yield; time.sleep(0.2)",
            "went to setup and teardown",
        ),
    ],
)
def test_a_slow_suite_is_told_where_its_time_went(civitals, source, advice):
    write(civitals, f"@pytest.mark.parametrize('case', range(1000))\n{source}")
    report = civitals.run(*PYTEST, flags=["--timeout", "10s"]).report
    assert (report.finding["cause"], advice in report.finding["advice"]) == ("progressing", True)
    assert civitals.run(*PYTEST, flags=["--timeout", "100s"], env={"FIXED": "1"}).code == 0


@pytest.mark.parametrize("packages", [".", "./..."])
def test_a_go_package_that_is_only_too_slow(civitals, packages):
    tests = "".join(f"func Test{n}(t *testing.T) {{ time.Sleep(300 * time.Millisecond) }}\n" for n in range(20))
    civitals.write("go.mod", "module it")
    civitals.write("it_test.go", f'package it\nimport ("testing"; "time")\n{tests}')
    finding = civitals.run(program("go"), "test", "-v", "-timeout", "4s", packages, env=ENV).report.finding
    assert (finding["kind"], finding["cause"], finding["advice"][:14]) == ("timeout", "progressing", "Raise -timeout")
    assert civitals.run(program("go"), "test", "-v", "-timeout", "60s", packages, env=ENV).code == 0
