"""Who is blamed when the running test isn't at fault: under an address-space limit, and the descriptor limit."""

import re
from functools import partial

import pytest

from rigs import MIB, SCENARIOS
from rigs.planted import CAUSES
from rigs.planted_runs import first_that_is_decided, under_an_address_limit
from rigs.product import PYTEST

LIMITED = {"SCENARIO_RLIMIT": "RLIMIT_AS", "MALLOC_ARENA_MAX": "1"}
HEADER = "import errno, os, resource, subprocess, threading, time, pytest\nfrom props import block, grow\nKEPT = {}\n"
VICTIM = "\ndef test_victim(): block(0.6)"


def run(civitals, source, *arguments, env=LIMITED):
    for name in ("conftest.py", "props.py"):
        civitals.write(name, (SCENARIOS / name).read_text())
    civitals.write("test_it.py", HEADER + source)
    return civitals.run(*PYTEST, *arguments, env=env).report


@pytest.mark.slow
@pytest.mark.parametrize("cause", CAUSES)
def test_a_planted_cause(civitals, cause):
    seeds = range(CAUSES.index(cause), 3 * len(CAUSES), len(CAUSES))
    assert first_that_is_decided(partial(under_an_address_limit, civitals), seeds) == "right"


@pytest.mark.slow
def test_a_thread_that_keeps_allocating(civitals):
    report = civitals.scenario("memory/background_work.py", "-k", "not child", env=LIMITED).report
    assert (report.verdicts, report.contributors) == (
        [("alloc_failure", "background", "test_victim")],
        ["test_starts_thread"],
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "leftover",
    [
        "def churn():\n while True: bytearray(34 << 20); time.sleep(0.01)\n"
        "def test_first(): threading.Thread(target=churn, daemon=True).start()\n"
        "def test_leaker(): KEPT[0] = grow(0.72, 0.004)",
        "from concurrent.futures import ThreadPoolExecutor\npool = ThreadPoolExecutor(1)\n"
        "def test_first(): pool.submit(int).result()\n"
        "def test_leaker(): KEPT[0] = pool.submit(grow, 0.72, 0.004).result()",
    ],
    ids=["one that frees what it takes", "a pool's"],
)
def test_a_thread_that_is_not_at_fault(civitals, leftover):
    report = run(civitals, leftover + VICTIM, env=LIMITED | {"SCENARIO_ROOM_MIB": "400"})
    assert (report.verdicts, report.contributors[0]) == ([("alloc_failure", "leak", "test_victim")], "test_leaker")


@pytest.mark.parametrize(
    ("scenario", "contributor"),
    [
        ("memory/report_plugin.py", "test reports kept by report_plugin"),
        ("memory/late_import.py", "the first import of heavy"),
    ],
)
def test_a_plugin_or_an_import(civitals, scenario, contributor):
    report = civitals.scenario(scenario, env=LIMITED | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}).report
    assert (report.verdicts, report.contributors[0]) == ([("alloc_failure", "harness", "test_victim")], contributor)


def test_a_plugin_that_fills_mallocs_pool(civitals):
    """Memory then stands still, which must not pass for a plugin that keeps nothing."""
    source = (
        "from report_plugin import _plugin\n"
        "def test_frees(): pieces = [b'1' * 30_000 for _ in range(5200)]; KEPT[0] = b'1' * 90_000\n"
        "@pytest.mark.parametrize('n', range(40))\ndef test_quick(n): pass\n"
        "@pytest.mark.parametrize('n', range(20))\ndef test_logged(n): pass"
    )
    civitals.write("report_plugin.py", (SCENARIOS / "memory/report_plugin.py").read_text())
    report = run(civitals, source + VICTIM, env=LIMITED | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    assert report.contributors[0] == "test reports kept by report_plugin"


def test_output_that_pytest_keeps(civitals):
    report = run(
        civitals, "@pytest.mark.parametrize('n', range(30))\ndef test_loud(n): print('x' * (4 << 20))" + VICTIM
    )
    assert report.verdicts == [("alloc_failure", "harness", "test_victim")]
    assert report.finding["contributors"][0]["name"] == "output captured from test_it.py::test_loud"


def test_advice_names_a_fixtures_scope_size_and_last_user(civitals):
    fixture = "@pytest.fixture(scope='session')\ndef graph(): return block(0.7)\n"
    users = "def test_a(graph): pass\ndef test_b(): pass\ndef test_c(graph): pass\ndef test_d(): pass"
    advice = run(civitals, fixture + users + VICTIM).finding["advice"]
    assert "narrow fixture `graph` (session scope, 140 MiB, last used by test_it.py::test_c)" in advice
    scope = re.search('to scope="(.*?)"', advice)[1]
    assert run(civitals, fixture.replace("session", scope) + users + VICTIM)["job"]["exit_code"] == 0
    advice = run(civitals, fixture + users + VICTIM.replace("victim()", "victim(graph)")).finding["advice"]
    assert advice.startswith("Shrink fixture `graph`")


def test_a_leak_is_not_hidden_by_a_fixtures_teardown_in_the_same_test(civitals):
    source = (
        "@pytest.fixture(scope='class')\ndef data(): return block(0.3)\n"
        "class TestIt:\n def test_first(self, data): pass\n def test_leaker(self, data): KEPT[0] = block(0.55)"
    )
    report = run(civitals, source + VICTIM)
    assert report.contributors == ["TestIt::test_leaker"]
    assert report.finding["shares"].get("fixture", 0) < MIB


def test_a_free_that_could_be_eithers_accuses_neither(civitals):
    source = "def test_a(): KEPT[0] = block(0.48)\ndef test_b(): KEPT[1] = block(0.48)\ndef test_frees(): del KEPT[0]"
    report = run(civitals, source + "\ndef test_c(): KEPT[2] = block(0.2)\n" + VICTIM)
    assert (report.verdicts, report.contributors) == ([("alloc_failure", "unknown", "test_victim")], [])
    assert any("test_a" in line and "test_b" in line for line in report.finding["evidence"])


def test_what_was_freed_into_mallocs_pool_is_no_longer_blamed(civitals):
    source = (
        "def test_borrows(): KEPT[0] = [b'1' * 30_000 for _ in range(4500)]; KEPT[1] = b'1' * 90_000\n"
        "def test_frees(): del KEPT[0]\ndef test_leaker(): KEPT[2] = [b'1' * 30_000 for _ in range(4200)]"
    )
    assert run(civitals, source + VICTIM).contributors == ["test_leaker"]


@pytest.mark.parametrize("mode", [(), ("-n", "1")], ids=["plain", "xdist"])
def test_leaked_descriptors(civitals, mode):
    report = civitals.scenario("limits/descriptors_leak.py", *mode).report
    assert (report.verdicts, len(report["findings"])) == ([("exhausted", "descriptors", "test_victim[0]")], 1)
    assert [(each["amount"]) for each in report.finding["contributors"]] == [160, 30]
    assert (report.contributors, sum(report.finding["shares"].values())) == (["test_leaker", "test_leaks_a_few"], 256)


FEW_DESCRIPTORS = "resource.setrlimit(resource.RLIMIT_NOFILE, (128, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))\n"


def test_descriptors_that_stay_used_up(civitals):
    """pytest itself can then open nothing."""
    source = "@pytest.mark.parametrize('n', range(200))\ndef test_leaker(n): KEPT[n] = os.open(os.devnull, 0)"
    report = run(civitals, "os.dup2(0, 250)  # more are then open than the limit\n" + FEW_DESCRIPTORS + source, env={})
    assert report.finding["shares"]["leak"] > 100
    assert any(line.startswith("still open: 1") and " files" in line for line in report.finding["evidence"])
    assert [verdict[:2] for verdict in report.verdicts] == [("exhausted", "descriptors")]
    assert report.contributors == ["test_leaker"]


def test_one_test_that_opens_too_many(civitals):
    report = run(civitals, FEW_DESCRIPTORS + "def test_greedy(): [open(os.devnull) for _ in range(200)]", env={})
    assert (report.verdicts, report.contributors) == ([("exhausted", "descriptors", "test_greedy")], ["test_greedy"])


@pytest.mark.parametrize(("arenas", "room"), [("1", "200"), ("16", "700")])
def test_threads_that_use_up_the_address_space_are_no_pids_limit(civitals, arenas, room):
    source = (
        "@pytest.mark.parametrize('n', range(40))\n"
        "def test_leaker(n): threading.Thread(target=time.sleep, args=(99,), daemon=True).start()"
    )
    report = run(civitals, source, "-x", env=LIMITED | {"MALLOC_ARENA_MAX": arenas, "SCENARIO_ROOM_MIB": room})
    assert "To fix it, stop the threads" in report.finding["advice"]
    assert ([verdict[:2] for verdict in report.verdicts], report.contributors) == (
        [("alloc_failure", "leak")],
        ["test_leaker"],
    )


def test_errors_that_the_readings_do_not_bear_out(civitals):
    source = (
        "def test_a(): raise OSError(errno.ENOSPC, 'No space left on device', '/tmp/x')\n"
        "def test_b(): raise OSError(errno.EMFILE, 'Too many open files')\n"
        "def test_c(): raise RuntimeError('Resource temporarily unavailable')\n"
        'def test_d(): raise RuntimeError("can\'t start new thread")\n'
        "def test_e(): assert 'Bus error' == 'SIGBUS'\n"
        "def test_f(): reader, _ = os.pipe2(os.O_NONBLOCK); os.read(reader, 1)"
    )
    assert run(civitals, source, env={})["findings"] == []


def test_no_space_on_no_known_disk_accuses_nobody(civitals):
    report = run(civitals, "def test_it(): os.write(os.open('/dev/full', os.O_WRONLY), b'1')", env={})
    assert (report.verdicts, report.contributors) == ([("exhausted", "unknown", "test_it")], [])


def test_a_bus_error_with_room_to_spare_is_a_crash(civitals):
    source = (
        "import mmap\ndef test_it(tmp_path):\n resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        " file = open(tmp_path / 'f', 'w+b'); file.truncate(4096)\n"
        " mapped = mmap.mmap(file.fileno(), 0); file.truncate(0); mapped[0]"
    )
    assert run(civitals, source, env={}).verdicts == [("crash", "signal", "test_it")]


def test_a_limit_that_the_test_lowers_and_restores(civitals):
    source = (
        "def test_it():\n limits = resource.getrlimit(resource.RLIMIT_NOFILE)\n"
        " resource.setrlimit(resource.RLIMIT_NOFILE, (5, limits[1]))\n"
        " try: open(os.devnull)\n finally: resource.setrlimit(resource.RLIMIT_NOFILE, limits)"
    )
    report = run(civitals, source, env={})
    assert (report.verdicts, report.finding["shares"]) == ([("exhausted", "descriptors", "test_it")], {})


COLLECTS = """
import gc
class Collector:
    def pytest_runtest_logreport(self, report):
        if "victim" in report.nodeid and report.failed: gc.collect()  # as building a report may
@pytest.fixture(autouse=True, scope="session")
def no_other_collection(pytestconfig): gc.disable(); pytestconfig.pluginmanager.register(Collector())
"""


@pytest.mark.parametrize(
    ("kept", "asked", "verdict"),
    [
        ("block(0.7)", "block(0.45)", ("alloc_failure", "leak")),
        ("files(140)", "files(70)", ("exhausted", "descriptors")),
    ],
)
def test_garbage_that_is_collected_while_the_error_is_reported(civitals, kept, asked, verdict):
    source = f"""
def files(number):
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
    return [open(os.devnull) for _ in range(number)]
def test_fails(): kept = {kept}; assert not len(kept)
def test_victim(): {asked}
"""
    report = run(civitals, COLLECTS + source)
    assert (report.verdicts, report.contributors[0]) == ([(*verdict, "test_victim")], "test_fails")
