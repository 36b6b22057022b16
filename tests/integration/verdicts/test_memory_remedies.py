"""Each way out of a refused allocation is applied to the failing job, which then passes."""

import re
import shlex
import sys

import pytest
from pytest import approx

from civitals.monitor.model.units import parse_size
from rigs import MIB, program
from rigs.native import ENV
from rigs.product import PYTEST, as_typed

pytestmark = pytest.mark.slow

PROPS = """
import mmap, os, resource, subprocess, sys, threading, time
import pytest
FIXED, KEPT = bool(os.environ.get("FIXED")), []
def block(mib): return b"x" * (mib << 20)
"""
FIXED = {"FIXED": "1"}


def write(civitals, source, name="test_it.py"):
    file = civitals.write(name, source)
    file.write_text(PROPS + file.read_text())


def limited(civitals, mib, *command, flag="-v", **options):
    return civitals.run("sh", "-c", f'ulimit {flag} {mib << 10}; exec "$@"', "sh", *command, **options)


@pytest.mark.parametrize(
    ("cause", "culprit", "source"),
    [
        ("leak", None, "@pytest.mark.parametrize('n', range(60))\ndef test_it(n): KEPT.append(block(10))"),
        ("leak", "test_a", "def test_a(): KEPT.append(block(350))\ndef test_b(): block(250)"),
        ("leak", None, "def test_a(): KEPT.append(block(350))\ndef test_a_too(): block(250)"),
        (
            "fixture",
            "test_a",
            "@pytest.fixture(scope='session')\ndef f(): return block(350)\n"
            "def test_a(f): pass\ndef test_b(): block(250)",
        ),
    ],
)
def test_a_process_for_the_culprit_or_for_each_test(civitals, cause, culprit, source):
    write(civitals, source)
    finding = limited(civitals, 580, *PYTEST).report.finding
    assert finding["cause"] == cause
    step = finding["advice_steps"][0]
    flags = shlex.split(re.match(r"To pass today, .*?`(?:pytest )?(.*?)`", step["text"])[1])
    assert flags == (["--deselect", f"test_it.py::{culprit}"] if culprit else ["--forked"])
    commands = [[*PYTEST, *flags], *[as_typed(step["command"])] * bool(culprit)]
    results = [limited(civitals, 580, *each) for each in commands]
    assert {each.code for each in results} == {0}
    assert sum(len(each.report.tests) for each in results) == (60 if "range(60)" in source else 2)


def test_the_limit_that_it_gives_is_large_enough_and_so_is_skipping(civitals):
    source = """
        def take(mib):
            try: return block(mib)
            except MemoryError: pass
            raise MemoryError(f"Unable to allocate {mib} MiB")  # as NumPy words it
        def test_small(): pass
        def test_copies(): KEPT.append((take(300), take(300)))
    """
    write(civitals, source)
    advice = limited(civitals, 250, *PYTEST).report.finding["advice"]
    assert limited(civitals, parse_size(re.search(r"about (.*?B)", advice)[1]) // MIB, *PYTEST).code == 0
    assert limited(civitals, 250, *PYTEST, *shlex.split(re.search("`(.*)`", advice)[1])).code == 0
    assert "at test_it.py:10" in advice


@pytest.mark.parametrize(
    ("flag", "mib", "work", "then"),
    [
        ("-v", 700, "bytearray(4096)", "block(250)"),
        ("-d", 450, "[b'x' * 50_000 for _ in range(1000)], KEPT.append(b'x' * 50_000)", "block(200)"),
    ],
    ids=["reserved", "freed"],
)
def test_mallocs_arenas(civitals, flag, mib, work, then):
    source = f"""
        def test_it():
            threading.stack_size(256 << 10)
            turn, together = threading.Lock(), threading.Barrier(8)
            def work():
                with turn: {work}
                together.wait()
            threads = [threading.Thread(target=work) for _ in range(8)]
            [each.start() for each in threads], [each.join() for each in threads]
            {then}
    """
    write(civitals, source)
    report = limited(civitals, mib, *PYTEST, flag=flag).report
    assert (report.verdicts, report.contributors[0]) == (
        [("alloc_failure", "harness", "test_it")],
        "malloc's arenas for threads",
    )
    setting = re.match(r"Set (\w+)=(\d)", report.finding["advice"])
    assert limited(civitals, mib, *PYTEST, flag=flag, env=dict([setting.groups()])).code == 0


def test_too_many_threads_for_the_address_space(civitals):
    source = """
        def test_it():
            done, _ = threading.Event(), threading.stack_size(64 << 20)
            try:
                for _ in range(2 if FIXED else 100): KEPT.append(threading.Thread(target=done.wait)); KEPT[-1].start()
            finally: done.set(); [each.join() for each in KEPT if each.is_alive()]
    """
    write(civitals, source)
    report = limited(civitals, 500, *PYTEST, "-p", "no:timeout", env={"MALLOC_ARENA_MAX": "1"}).report
    assert (report.verdicts, report.finding["advice"][:19]) == (
        [("alloc_failure", "test", "test_it")],
        "Start fewer threads",
    )
    assert limited(civitals, 500, *PYTEST, env=FIXED | {"MALLOC_ARENA_MAX": "1"}).code == 0


@pytest.mark.parametrize(
    ("importer", "mib", "victim"),
    [("conftest.py", 200, "test_it"), ("test_it.py", 200, "test_it"), ("conftest.py", 280, None)],
)
def test_a_heavy_import_is_named_by_its_module(civitals, importer, mib, victim):
    write(civitals, f"PLACES = block({mib})", "gazetteer.py")
    write(civitals, "FIXED or __import__('gazetteer')\n" + "block(100)" * (victim is None), "app.py")
    write(civitals, "import app\n" * (importer == "test_it.py") + "def test_it(): block(150)")
    civitals.write("conftest.py", "import app" * (importer == "conftest.py"))
    report = limited(civitals, 350, *PYTEST).report
    assert report.verdicts == [("alloc_failure", "harness", victim)]
    assert report.contributors[0].startswith(f"the import of gazetteer by {importer[:-3]}")
    assert report.finding["contributors"][0]["amount"] == approx(mib * MIB, rel=0.05)
    assert limited(civitals, 350, *PYTEST, env=FIXED).code == 0


def test_the_limit_on_mappings(civitals):
    with open("/proc/sys/vm/max_map_count") as file:
        most = int(file.read())
    if most > 300_000:
        pytest.skip("vm.max_map_count is too high to reach cheaply")
    source = f"""
        def test_it():
            room = [bytes(60_000) for _ in range(400)][-1]  # at the limit, pytest lives on what malloc has left
            shards = []
            for _ in range({most}): shards.append(mmap.mmap(-1, 4096)); FIXED and shards[-1].close()
    """
    write(civitals, source)
    report = civitals.run(*PYTEST).report
    assert report.verdicts == [("alloc_failure", "test", "test_it")]
    assert "vm.max_map_count" in report.finding["summary"]
    assert civitals.run(*PYTEST, env=FIXED).code == 0


def test_a_refusal_that_no_limit_explains_is_unknown(civitals):
    source = """
        def test_it():
            before = resource.getrlimit(resource.RLIMIT_AS)
            resource.setrlimit(resource.RLIMIT_AS, (100 << 20, before[1]))
            try: mmap.mmap(-1, 200 << 20)
            finally: resource.setrlimit(resource.RLIMIT_AS, before)
    """
    write(civitals, source)
    assert civitals.run(*PYTEST).report.verdicts == [("alloc_failure", "unknown", "test_it")]


def test_a_refusal_that_another_error_replaced(civitals):
    write(civitals, "def test_it():\n    try: block(900)\n    except MemoryError: {}['missing']")
    assert limited(civitals, 300, *PYTEST).report.verdicts == [("alloc_failure", "test", "test_it")]


def test_later_victims_are_named(civitals):
    write(civitals, "def test_hog():\n    while True: KEPT.append(block(10))\ndef test_innocent(): block(60)")
    result = limited(civitals, 300, *PYTEST)
    assert result.report.finding["later_victims"] == ["test_it.py::test_innocent"]
    assert "failed the same way: test_it.py::test_innocent" in result.err


def test_a_leaks_amount_is_the_whole_and_a_fixture_has_its_own_row(civitals):
    source = """
        @pytest.fixture(scope="session")
        def corpus(): return block(250)
        def test_empty(corpus): pass
        @pytest.mark.parametrize("mib", [20, 20, 20, 180, 20, 20, 20])
        def test_leaks(mib): KEPT.append(block(mib))
    """
    write(civitals, source)
    result = civitals.run(*PYTEST)
    assert result.report.finding["shares"]["leak"] == approx(300 * MIB, rel=0.02)
    assert [(each["type"], each["name"]) for each in result.report["shared"]] == [("fixture", "corpus")]
    rows = result.err.partition("Heaviest tests\n")[2]
    assert rows.splitlines()[0].endswith("fixture corpus") and "test_empty" not in rows


GROWS = "import time\nrows = []\nfor _ in range(40): rows.append(b'x' * (10 << 20)); time.sleep(0.02)"


@pytest.mark.parametrize(
    ("call", "runner"),
    [
        ("subprocess.run(COMMAND, check=True)", PYTEST),
        ("subprocess.run(COMMAND, check=True)", [*PYTEST, "-s"]),
        ("subprocess.run(COMMAND, check=True)", [sys.executable, "-m", "unittest"]),
        ("subprocess.run(COMMAND, check=True, capture_output=True)", PYTEST),
        (
            "done = subprocess.run(COMMAND, capture_output=True, text=True); assert not done.returncode, done.stderr",
            PYTEST,
        ),
    ],
    ids=["captured", "shown", "unittest", "in_the_error", "in_an_assertion"],
)
def test_a_childs_own_message(civitals, call, runner):
    source = f"""
        import unittest
        COMMAND = ["prlimit", f"--as={{(900 if FIXED else 200) << 20}}", sys.executable, "-c", {GROWS!r}]
        class Case(unittest.TestCase):
            def test_provokes_it(self): subprocess.run(COMMAND)
            def test_tool(self): {call}
    """
    write(civitals, source)
    report = civitals.run(*runner).report
    assert [(*each[:2], each[2][-9:]) for each in report.verdicts] == [("alloc_failure", "test", "test_tool")]
    assert "its 200 MiB limit" in report.finding["summary"]
    assert civitals.run(*runner, env=FIXED).code == 0


def test_a_sanitizers_limit(civitals):
    civitals.write("grow.c", "#include <stdlib.h>\nint main(void) { char *volatile it = malloc(600 << 20); free(it); }")
    assert civitals.bare(program("gcc"), "-fsanitize=address", "grow.c", "-o", "grow").code == 0
    write(civitals, "def test_tool(): subprocess.run(['setarch', '-R', './grow'], check=True)")
    report = civitals.run(*PYTEST, env={"ASAN_OPTIONS": "max_allocation_size_mb=256"}).report
    assert (report.verdicts, "ASAN_OPTIONS" in report.finding["advice"]) == (
        [("alloc_failure", "test", "test_tool")],
        True,
    )
    assert civitals.run(*PYTEST, env={"ASAN_OPTIONS": "max_allocation_size_mb=700:detect_leaks=0"}).code == 0


def test_nodes_heap(civitals):
    script = "const a = []; for (let i = 0; i < 250; i++) a.push(new Array(1e5).fill(1.5))"
    write(civitals, f"def test_tool(): subprocess.run([{program('node')!r}, '-e', {script!r}], check=True)")
    report = civitals.run(*PYTEST, env={"NODE_OPTIONS": "--max-old-space-size=60"}).report
    assert report.verdicts == [("alloc_failure", "test", "test_tool")]
    assert "--max-old-space-size" in report.finding["advice"]
    assert civitals.run(*PYTEST, env={"NODE_OPTIONS": "--max-old-space-size=600"}).code == 0


@pytest.mark.parametrize(("before", "is_doubtful"), [("pass", False), ("subprocess.run(['sleep', '0.5'])", True)])
def test_words_that_no_process_was_seen_to_mean(civitals, before, is_doubtful):
    write(civitals, f"def test_it(): {before}; print('MemoryError', file=sys.stderr); assert False")
    report = civitals.run(*PYTEST).report
    assert (report["findings"], report["incomplete"]) == ([], is_doubtful)


def test_an_earlier_tests_words_do_not_explain_an_abort(civitals):
    write(
        civitals, "def test_prints(): print('\\nMemoryError', flush=True); time.sleep(1)\ndef test_aborts(): os.abort()"
    )
    assert civitals.run(*PYTEST, "-s").report.verdicts == [("crash", "signal", "test_aborts")]


def test_a_fixtures_server_that_dies_of_one_request(civitals):
    source = """
        @pytest.fixture(scope="session")
        def server():
            command = ["prlimit", f"--as={200 << 20}", sys.executable, "-c", "for line in open(0): bytes(int(line))"]
            with subprocess.Popen(command, stdin=-1, stdout=-1, bufsize=0) as process: yield process
        def test_before(server): time.sleep(1)
        def test_asks(server): server.stdin.write(b"900000000\\n"); assert server.stdout.readline()
        def test_after(server): time.sleep(1)
    """
    write(civitals, source)
    assert civitals.run(*PYTEST).report.verdicts == [("alloc_failure", "test", "test_asks")]


def test_what_a_fixtures_server_keeps_is_the_test_s_that_made_it_grow(civitals):
    source = """
        SERVER = "kept = []\\nfor line in open(0): kept.append(b'x' * (int(line) << 20)); print(flush=True)"
        @pytest.fixture(scope="function" if FIXED else "session")
        def load():
            command = ["prlimit", f"--as={400 << 20}", sys.executable, "-c", SERVER]
            with subprocess.Popen(command, stdin=-1, stdout=-1, bufsize=0) as server:
                yield lambda mib: (server.stdin.write(b"%d\\n" % mib), server.stdout.readline(), time.sleep(1.5))[1]
        def test_ping(load): assert load(0)
        def test_big(load): assert load(300)
        def test_small(load): assert load(150)
    """
    write(civitals, source)
    report = civitals.run(*PYTEST).report
    assert (report.verdicts, report.contributors[0]) == ([("alloc_failure", "leak", "test_small")], "test_big")
    assert report.tests["test_big"]["retained_memory_bytes"] == approx(300 * MIB, rel=0.1)
    assert 'scope="function"' in report.finding["advice"]
    assert civitals.run(*PYTEST, env=FIXED).code == 0


SEEN_AFTER_IT_ALLOCATES = """
    import time
    from civitals.monitor.frameworks.cargo.reader import CargoTest
    look = CargoTest.look
    CargoTest.look = lambda self, *rest: time.sleep(0 if self._program else 0.005) or look(self, *rest)
"""


@pytest.mark.parametrize(
    ("module", "suspects"), [("m", ["m::b_big", "m::c_small"]), ("longer_than_a_threads_name", ["longer_than_a_t..."])]
)
def test_cargos_threads(civitals, module, suspects):
    source = """
        fn hold(mib: usize, wait: u64, keep: u64) {
            std::thread::sleep(std::time::Duration::from_millis(wait));
            let _block = std::hint::black_box(vec![1u8; mib << 20]);
            std::thread::sleep(std::time::Duration::from_millis(keep));
        }
        #[test] fn a_quick() { hold(1, 0, 400) }
        #[test] fn b_big() { hold(250, 0, 4000) }
        #[test] fn c_small() { hold(200, 800, 2000) }
    """
    civitals.write("src/lib.rs", f"mod {module} {{ {source} }}")
    civitals.write("Cargo.toml", '[package]\nname = "it"\nversion = "0.1.0"\nedition = "2021"')
    command = [program("cargo"), "test", "--lib"]
    assert civitals.bare(*command, "--no-run", env=ENV).code == 0
    line = ["sh", "-c", 'ulimit -d 409600; exec "$@"', "sh", *command, "--", "--test-threads", "2"]
    finding = civitals.run_with_a_fault(SEEN_AFTER_IT_ALLOCATES, *line, env=ENV).report.finding
    assert (finding["cause"], finding["suspects"], "leak" in finding["shares"]) == (
        "parallelism",
        suspects,
        False,
    )
    assert (
        limited(civitals, 400, *command, *re.search("`(.*)`", finding["advice"])[1].split(), flag="-d", env=ENV).code
        == 0
    )


GO = """package it
    import ("bytes"; "runtime"; "testing"; "time")
    func hold(mib int) {
        var rows [][]byte
        for i := 0; i < mib/10; i++ {
            rows = append(rows, bytes.Repeat([]byte{1}, 10<<20))
            time.Sleep(20 * time.Millisecond)
        }
        time.Sleep(2 * time.Second)
        runtime.KeepAlive(rows)
        runtime.GC()
    }
    func beside(t *testing.T) { t.Parallel(); defer runtime.GC(); hold(300) }
    func TestOne(t *testing.T) { beside(t) }
    func TestOther(t *testing.T) { beside(t) }
    func TestCases(t *testing.T) { t.Run("a", beside); t.Run("b", beside) }
    func TestGrows(t *testing.T) { hold(900) }
"""


def go_test(civitals, *flags):
    civitals.write("go.mod", "module it")
    civitals.write("it_test.go", GO)
    return civitals.run(program("go"), "test", "-exec", f"prlimit --data={550 << 20}", *flags, env=ENV)


@pytest.mark.parametrize("flags", [["-v", "-run", "One|Other"], ["-v", "-run", "Cases"], ["-run", "One|Other"]])
def test_gos_parallel_tests(civitals, flags):
    finding = go_test(civitals, *flags, "-parallel", "2").report.finding
    assert (finding["kind"], finding["cause"], "leak" in finding["shares"]) == ("alloc_failure", "parallelism", False)
    assert set(finding["suspects"] or [finding["victim"]]) <= {"TestOne", "TestOther", "TestCases"}
    assert go_test(civitals, *flags, *re.search(r"-parallel \d", finding["advice"])[0].split()).code == 0


def test_plain_go_test_names_its_victim(civitals):
    assert go_test(civitals, "-run", "Grows").report.verdicts == [("alloc_failure", "unknown", "TestGrows")]


def test_a_childs_simulated_error_is_no_refusal(civitals):
    child = "raise MemoryError('simulated')"
    write(civitals, f"def test_tool(): assert subprocess.run([sys.executable, '-c', {child!r}]).returncode == 3")
    assert civitals.run(*PYTEST).report["findings"] == []


def test_a_leak_that_several_tests_share_is_given_whole(civitals):
    write(civitals, "\n".join(f"def test_{n}(): KEPT.append(block(60))" for n in range(9)))
    assert re.search(r"[3-6] other tests left \d{3} MiB more", limited(civitals, 450, *PYTEST).report.finding["advice"])


def test_a_process_that_fills_its_limit_and_ends_without_a_word(civitals):
    source = """
        def test_grows():
            try:
                while True: KEPT.append(block(1))
            except MemoryError:
                time.sleep(1); os._exit(3)
    """
    write(civitals, source)
    assert limited(civitals, 300, *PYTEST).report.verdicts == [("alloc_failure", "test", "test_grows")]
