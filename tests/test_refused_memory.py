"""Real allocation failures under an address-space limit (M10)."""

import sys

import pytest
from pytest import approx

from rigs import MIB, SCENARIOS
from rigs.product import PYTEST

LIMITED = {"SCENARIO_RLIMIT": "RLIMIT_AS"}


@pytest.mark.parametrize("limit", ["RLIMIT_AS", "RLIMIT_DATA"])
@pytest.mark.parametrize(
    ("scenario", "cause", "victim", "contributor"),
    [
        ("m1_greedy.py", "test", "test_greedy", "test_greedy"),
        ("m2_leak.py", "leak", "test_victim", "test_leaker"),
        ("m3_family.py", "leak", "test_victim", "test_case"),
        ("m4_fixture.py", "fixture", "test_victim", "graph"),
    ],
)
def test_cause_follows_from_the_shares(civitals, limit, scenario, cause, victim, contributor):
    result = civitals.scenario(scenario, env={"SCENARIO_RLIMIT": limit})
    assert result.report.verdicts == [("alloc_failure", cause, victim)]
    assert result.report.contributors[0] == contributor
    assert f"alloc_failure/{cause} in {scenario}::{victim} (call)" in result.err


@pytest.mark.parametrize("room", [120, 700])
def test_a_leak_is_sized_and_its_victims_are_one_finding(civitals, room):
    report = civitals.scenario("m2_leak.py", env=LIMITED | {"SCENARIO_ROOM_MIB": str(room)}).report
    assert report.finding["contributors"][0]["amount"] == approx(0.7 * room * MIB, rel=0.05)
    assert report.contributors == ["test_leaker", "test_keeps_a_little"]
    assert len(report["findings"]) == 1
    assert "1 later test failed the same way" in report.finding["evidence"]


def test_under_xdist_and_forked(civitals):
    roomy = LIMITED | {"SCENARIO_ROOM_MIB": "600"}
    assert civitals.scenario("m2_leak.py", "-n", "1", env=roomy).report.verdicts[0][:2] == ("alloc_failure", "leak")
    assert civitals.scenario("m1_greedy.py", "--forked", env=LIMITED).report.verdicts == [
        ("alloc_failure", "test", "test_greedy")
    ]


def run_limited(civitals, source):
    for name in ("conftest.py", "props.py"):
        civitals.write(name, (SCENARIOS / name).read_text())
    civitals.write("test_it.py", source)
    return civitals.run(*PYTEST, "-p", "no:rerunfailures", env=LIMITED).report


def test_a_request_that_could_never_fit_is_not_blamed_on_a_leak(civitals):
    report = run_limited(
        civitals,
        """
        from props import block
        KEPT = []
        def test_leaker():
            KEPT.append(block(0.7))
        def test_huge():
            raise MemoryError("Unable to allocate 8.00 GiB for an array with shape (32768, 32768)")
        """,
    )
    assert report.verdicts == [("alloc_failure", "test", "test_huge")]
    assert report.finding["shares"]["test"] == approx(8 << 30, rel=0.01)


def test_a_fixture_that_is_refused_is_the_cause(civitals):
    report = run_limited(
        civitals,
        """
        import pytest, props
        @pytest.fixture(scope="module")
        def model():
            return props.block(2)
        def test_one(model): pass
        def test_two(model): pass
        """,
    )
    assert report.verdicts == [("alloc_failure", "fixture", "test_one")]
    assert (report.finding["phase"], report.contributors) == ("setup", ["model"])


def test_an_import_that_is_refused(civitals):
    report = run_limited(civitals, "import props\nDATA = props.block(2)")
    assert report.verdicts == [("alloc_failure", "harness", "test_it.py")]
    assert report.finding["phase"] == "collection"


def test_a_mocks_memory_error_accuses_nobody(civitals):
    report = run_limited(civitals, "def test_mocked(): raise MemoryError")
    assert (report.verdicts, report.contributors) == ([("alloc_failure", "unknown", "test_mocked")], [])


def test_a_command_without_tests(civitals):
    assert civitals.run(sys.executable, "-c", "bytes(1 << 60)").report.verdicts == [("alloc_failure", "unknown", None)]
