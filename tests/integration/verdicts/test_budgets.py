"""Budgets, and `--fail-on`."""

import sys

import pytest

from rigs import MIB
from rigs.product import COMMAND, PYTEST

SUITE = """
    import time, pytest
    KEPT = []
    @pytest.fixture(scope="session")
    def model():
        return b"m" * (90 << 20)
    def test_uses_the_model(model): pass
    def test_spike(): assert len(b"x" * (80 << 20))
    def test_keeps(): KEPT.append(b"x" * (30 << 20))
    def test_slow(): time.sleep(0.3)
"""
GATE = ["--fail-on", "over_budget"]


@pytest.fixture
def budgets(civitals):
    civitals.write("test_it.py", SUITE)
    return lambda *rules: civitals.write("pyproject.toml", "".join(f"[[tool.civitals.budget]]\n{it}\n" for it in rules))


def test_each_measure_warns_and_a_shared_fixture_counts_against_no_test(civitals, budgets):
    budgets('memory = "50MiB"\nretained = "20MiB"', 'tests = "test_slow"\ntime = "0.2s"')
    result = civitals.run(*PYTEST)
    assert (result.code, sorted(result.report.warnings)) == (
        0,
        [
            ("over_budget", "memory", "test_spike"),
            ("over_budget", "retained", "test_keeps"),
            ("over_budget", "time", "test_slow"),
        ],
    )
    assert result.report.finding["contributors"][0]["amount"] == pytest.approx(80 * MIB, rel=0.05)
    assert "its budget is 50 MiB" in result.err


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["run's own", "the daemon", "xdist"])
def test_the_gate_fails_the_job_until_the_budget_is_raised(civitals, budgets, agent):
    if agent == "the daemon":
        civitals.daemon()
    command = [*PYTEST, *["-n", "2"] * (agent == "xdist")]
    budgets('memory = "50MiB"')
    result = civitals.run(*command, flags=GATE)
    assert result.code == 1
    assert result.err.endswith("--fail-on fails the job: over_budget/memory in test_it.py::test_spike\n")
    budgets('memory = "50MiB"', 'tests = "test_spike"\nmemory = "100MiB"', 'time = "1h"')
    result = civitals.run(*command, flags=GATE)
    assert (result.code, result.report["findings"], "--fail-on" in result.err) == (0, [], False)


@pytest.mark.slow
def test_the_gate_keeps_to_its_causes_and_to_a_failed_commands_code(civitals, budgets):
    budgets('memory = "50MiB"')
    assert civitals.run(*PYTEST, flags=["--fail-on", "over_budget/time,leak"]).code == 0
    assert civitals.run("sh", "-c", '"$@"; exit 7', "-", *PYTEST, flags=GATE).code == 7


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ('memroy = "1GiB"', "'memroy' is not a key; try memory"),
        ("memory = 2", '`memory` needs a unit and quotes, such as "2GiB"'),
        ('time = "soon"', "`time`: "),
        ('tests = "x"', "it has no limit"),
        ('memory = "1GiB', "can't read [tool.civitals]"),
    ],
)
def test_a_mistake_in_a_budget_closes_the_gate_before_the_tests(civitals, budgets, rule, complaint):
    budgets(rule)
    result = civitals.run("echo", "ran", flags=GATE)
    assert (result.code, result.out) == (1, b"")
    assert complaint in result.err


def test_without_the_gate_a_mistake_is_a_note(civitals, budgets):
    budgets('memroy = "1GiB"')
    result = civitals.run("true")
    assert (result.code, "'memroy' is not a key" in result.err) == (0, True)


def test_a_mistake_in_the_flag_is_named(civitals):
    result = civitals.run("echo", "ran", flags=["--fail-on", "leak,over_buget"])
    assert (result.code, result.out) == (2, b"")
    assert "'over_buget' is not a kind of finding; try over_budget" in result.err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "reason"),
    [(["true"], "no test's name was seen"), ([sys.executable, "-I", *PYTEST[1:], "-vv", "-pno:civitals"], "checked")],
    ids=["no tests", "no probe"],
)
def test_a_budget_that_could_not_be_checked_closes_the_gate(civitals, budgets, command, reason):
    budgets('memory = "50MiB"')
    result = civitals.run(*command, flags=GATE)
    assert (result.code, reason in result.err.splitlines()[-1]) == (1, True)


@pytest.mark.parametrize("env", [{}, {"CIVITALS_DISABLE": "1"}], ids=["no budget", "disabled"])
def test_a_gate_with_nothing_to_check_says_so(civitals, env):
    result = civitals.bare(COMMAND, "run", *GATE, "--", "true", env=env)
    assert (result.code, "--fail-on" in result.err) == (0, True)


@pytest.mark.slow
def test_a_fixtures_spike_and_its_server_are_no_tests(civitals):
    civitals.write("pyproject.toml", '[[tool.civitals.budget]]\nmemory = "50MiB"')
    suite = """
        import subprocess, sys, time, pytest
        @pytest.fixture(scope="session", autouse=True)
        def first(): return b"x" * (20 << 20)
        @pytest.fixture(scope="session")
        def spike(): return len(b"x" * (100 << 20))
        @pytest.fixture(scope="session")
        def server():
            code = "data = b'x' * (150 << 20); print(flush=True); open(0).read()"
            with subprocess.Popen([sys.executable, "-c", code], stdin=-1, stdout=-1) as child:
                child.stdout.readline(), time.sleep(0.5)
                yield
        def test_one(spike, server): time.sleep(0.5)
        def test_two(server): time.sleep(0.5)
    """
    civitals.write("test_it.py", suite)
    result = civitals.run(*PYTEST, flags=["--fail-on", "over_budget/memory,over_budget/time"])
    assert (result.code, "--fail-on over_budget/time checked nothing" in result.err) == (0, True)
    shared = {
        it["name"]: (it["memory_growth_bytes"] >> 20, it["retained_memory_bytes"] >> 20)
        for it in result.report["shared"]
    }
    assert [*shared["first"], *shared["spike"], *shared["server"]] == pytest.approx([20, 20, 100, 0, 155, 155], abs=6)
