"""`civitals why` where fixtures take part: what counts as the test's, and what is no fix."""

import subprocess

import pytest

from rigs.why import Why

pytestmark = pytest.mark.slow

FIXED = {"FIXED": "1"}


@pytest.fixture
def why(civitals):
    return Why(civitals)


def line(result):
    return result.code, result.answer["sites"][0]["line"]


def test_moving_a_leak_into_a_fixture_is_no_fix(why, civitals):
    suite = """
        import os, pytest, subprocess
        KEPT = []
        def leak(): KEPT.append(b"x" * (150 << 20))
        {}
        def test_victim(): assert b"x" * (120 << 20)
    """
    civitals.write("test_it.py", suite.format("def test_leaks(): leak()"))
    why.record(limit_mib=300)
    moved = """@pytest.fixture(scope="module")
        def loaded(): leak()
        def test_leaks(loaded): os.system("setsid sleep 600 > /dev/null 2>&1 & echo $! > detached")"""
    civitals.write("test_it.py", suite.format(moved))
    assert line(why.ask()) == (1, 4)
    assert subprocess.run(["kill", "-0", (civitals.folder / "detached").read_text().strip()]).returncode


def test_a_fixture_that_the_victim_still_uses(why, civitals):
    suite = """
        import os, pytest
        @pytest.fixture(scope="{}")
        def corpus(): return b"x" * (1 if "FIXED" in os.environ else 140 << 20)
        @pytest.fixture
        def batch(): return b"x" * (80 << 20)
        def test_first(corpus): pass
        def test_victim(corpus, batch): assert b"x" * (60 << 20)
    """
    civitals.write("test_it.py", suite.format("session"))
    assert why.record(limit_mib=300).verdicts == [("alloc_failure", "fixture", "test_victim")]
    assert why.ask(env=FIXED).code == 0
    civitals.write("test_it.py", suite.format("function"))
    result = why.ask()
    assert (line(result), result.answer["holders"][0]["path"]) == ((1, 4), "<pytest fixture corpus>")


def test_a_fixture_that_fails_while_it_is_set_up(why, civitals):
    suite = """
        import os, pytest
        @pytest.fixture(scope="module")
        def table(): return len([b"x" * (10 << 20) for _ in range(2 if "FIXED" in os.environ else 32)])
        def test_it(table): pass
    """
    civitals.write("test_it.py", suite)
    why.record(limit_mib=300)
    assert (line(why.ask()), why.ask(env=FIXED).code) == ((1, 4), 0)


def test_a_hang_in_a_sessions_teardown(why, civitals):
    suite = """
        import os, pytest, threading
        @pytest.fixture(scope="session")
        def server():
            yield
            "FIXED" in os.environ or threading.Event().wait()
        def test_it(server): pass
    """
    civitals.write("test_it.py", suite)
    why.record(flags=["--test-timeout", "2s"])
    assert (line(why.ask()), why.ask(env=FIXED).code) == ((1, 6), 0)


def test_a_time_budget_counts_only_the_tests_own_fixtures(why, civitals):
    suite = """
        import os, pytest, time
        @pytest.fixture(scope="module" if "FIXED" in os.environ else "function")
        def slow(): time.sleep(2)
        def test_it(slow): pass
    """
    civitals.write("test_it.py", suite)
    civitals.write("pyproject.toml", '[[tool.civitals.budget]]\ntime = "1s"')
    why.record()
    assert (line(why.ask()), why.ask(env=FIXED).code) == ((1, 4), 0)


def test_a_peak_of_address_space(why, civitals):
    civitals.write(
        "test_it.py", "import mmap, os\ndef test_it(): mmap.mmap(-1, 1 if 'FIXED' in os.environ else 1 << 30)"
    )
    why.record(limit_mib=300)
    assert (why.ask().code, why.ask(env=FIXED).code) == (1, 0)
