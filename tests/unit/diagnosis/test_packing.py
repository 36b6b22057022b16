"""A large job's tests are packed as they end. Its report must be the one that it would have had without."""

import math

import msgspec
import pytest
from msgspec.structs import replace

from civitals.exporters import json_report, terminal
from civitals.monitor.agent.metrics_state import MetricsState
from civitals.monitor.diagnosis import packing
from civitals.monitor.diagnosis.figures.gpu import GpuFigures
from civitals.monitor.diagnosis.report import diagnose, diagnose_packed
from civitals.monitor.history.comparison import compare
from civitals.monitor.history.run_summary import run_of
from civitals.monitor.model import marks, records
from civitals.monitor.model.history import Run
from civitals.monitor.model.readings import ProcessReading
from civitals.monitor.model.report_tests import unpacked
from civitals.monitor.store import history_files
from civitals.monitor.store.catalog import Catalog
from civitals.monitor.store.recording import read_records
from rigs import stored
from rigs.large_job import KIB, MIB, LargeJob

TESTS = 1500


@pytest.fixture
def replays(monkeypatch):
    """Of some records: without packing, and with it."""

    def both(records, block=64):
        monkeypatch.setattr(packing, "FROM_MARKS", math.inf)
        plain = packing.replay(records).job
        for name, value in (("FROM_MARKS", 0), ("MARKS_BETWEEN_LOOKS", 0), ("BLOCK", block)):
            monkeypatch.setattr(packing, name, value)
        return plain, packing.replay(records).job

    return both


def assert_same_findings(ours, theirs):
    def outline(each):
        return each.kind, each.cause, each.severity, each.victim, each.phase, each.later_victims, each.suspects

    assert [*map(outline, ours.findings)] == [*map(outline, theirs.findings)]
    for one, other in zip(ours.findings, theirs.findings, strict=True):
        slack = MIB if one.unit == "bytes" else 0.002
        for share in {*one.shares, *other.shares}:
            assert one.shares.get(share, 0) == pytest.approx(other.shares.get(share, 0), abs=slack, rel=0.01)
        for holder in (each for each in other.contributors[:1] if (each.amount or 0) > 4 * slack):
            (same,) = (each for each in one.contributors if each.name == holder.name)
            assert same.amount == pytest.approx(holder.amount, abs=slack, rel=0.01)


def assert_same_report(packed, plain):
    ours, theirs = diagnose(packed), diagnose(plain)
    assert_same_findings(ours, theirs)
    assert ours.tests == theirs.tests
    assert (ours.job, ours.notes, ours.events, ours.budgets) == (
        theirs.job,
        theirs.notes,
        theirs.events,
        theirs.budgets,
    )
    assert sorted(map(repr, ours.shared)) == sorted(map(repr, theirs.shared))
    return ours


def fill(job, tests=TESTS, family="test_it", **how):
    for number in range(tests):
        job.test(f"test_{family}_{number // 100}.py::test_{number}" if not how else f"a.py::{family}[{number}]", **how)


@pytest.mark.parametrize("name", stored.names())
def test_every_stored_recording(replays, monkeypatch, tmp_path, name):
    monkeypatch.setattr(packing, "_SMALLEST_BLOCK", 1)
    monkeypatch.setattr(packing, "_LATEST_LEFT", 1)
    monkeypatch.setattr(packing, "_SECONDS_TO_SETTLE", 0.3)  # most are over in a second
    monkeypatch.setattr(GpuFigures, "_context", lambda *_: 0)  # which no poll may have seen so soon
    plain, packed = replays(list(read_records(stored.unpack(name, tmp_path))), block=1)
    assert_same_report(packed, plain)


@pytest.mark.parametrize("workers", [1, 3])
def test_a_leak_and_a_refusal_long_before_the_end(replays, workers):
    job = LargeJob(workers)
    fill(job)
    job.workers[0].test("a.py::test_leaker", keeps=300 * MIB)
    fill(job, family="more")
    job.workers[0].test("a.py::test_victim", limit=400 * MIB)
    fill(job, 2 * TESTS, "later")
    plain, packed = replays(job.end(1))
    (finding,) = assert_same_report(packed, plain).findings
    assert packed.workers[0].packed_until > packed.started.t + finding.at_seconds
    assert (finding.victim, finding.contributors[0].name) == ("a.py::test_victim", "a.py::test_leaker")


def test_a_leak_of_amounts_that_are_merged(replays):
    job = LargeJob()
    fill(job)
    fill(job, family="test_drips", keeps=100 * KIB)
    fill(job, family="later")
    plain, packed = replays(job.end())
    (finding,) = assert_same_report(packed, plain).findings
    assert (finding.kind, finding.contributors[0].name) == ("leak", "a.py::test_drips")
    cases = int(finding.summary.partition(" cases of")[0].rpartition(" ")[2].replace(",", ""))
    assert cases == pytest.approx(TESTS, rel=0.05)
    assert len(packed.workers[0].usage.changes) < len(plain.workers[0].usage.changes) / 3


@pytest.mark.parametrize("how", [{"keeps": 250 * KIB}, {"on_gpu": 100 * KIB}])
def test_a_test_between_leaking_ones_gets_none_of_the_blame(replays, how):
    job = LargeJob(on_a_gpu=True)
    for number in range(TESTS):
        job.test(f"a.py::test_leaks[{number}]", **how)
        job.test(f"a.py::test_innocent[{number}]", keeps=8 * KIB)
    plain, packed = replays(job.end())
    (finding,) = assert_same_report(packed, plain).findings
    assert finding.contributors[0].name == "a.py::test_leaks"
    assert finding.summary == diagnose(plain).findings[0].summary


def test_a_leak_whose_cases_are_shuffled_among_other_tests(replays):
    job = LargeJob()
    tests = [(f"a.py::test_leaks[{each}]", 200 * KIB) for each in range(400)]
    tests += [(f"b{each % 50}.py::test_{each}", None) for each in range(3000)]
    for name, keeps in job.chance.sample(tests, len(tests)):
        job.test(name, keeps=keeps)
    plain, packed = replays(job.end())
    assert assert_same_report(packed, plain).findings[0].contributors[0].name == "a.py::test_leaks"


def test_a_leak_that_is_spread_over_tests_too_small_to_be_named(replays):
    job = LargeJob()
    for number in range(5000):
        job.test(f"a.py::test_{number}", keeps=60 * KIB)
    plain, packed = replays(job.end())
    assert assert_same_report(packed, plain).findings[0].summary == diagnose(plain).findings[0].summary


def test_a_fixtures_server_goes_on_loading_after_it_is_packed(replays):
    job = LargeJob()
    (worker,), began = job.workers, job.t + 0.0005
    job.apply(records.ProcessSeen(worker.pid, 0, worker.pid, None, job.t, "python", None, "step"))
    worker.test("a.py::test_first", fixture=("server", 0))
    job.tick(worker.t, always=True)
    job.apply(records.ProcessSeen(3, 5, 3, worker.pid, began, "server", None, "step"))
    fill(job)
    for each in (it for it in job.records[5:] if isinstance(it, records.Sample)):
        each.processes = [ProcessReading(3, "R", each.t, 0, int(each.t * 100) * MIB, 0, 0, 1)]
    plain, packed = (diagnose(each).shared for each in replays(job.end()))
    assert packed == plain and packed[0].memory_growth_bytes > 300 * MIB


def test_it_gives_no_count_of_tests_whose_amounts_were_merged(replays):
    job = LargeJob()
    for number in range(TESTS):
        job.test(f"a.py::test_{number}", keeps=40 * KIB)
    job.test("a.py::test_victim", limit=110 * MIB)
    plain, packed = (diagnose(each).findings[0].summary for each in replays(job.end(1)))
    assert packed != plain and packed == plain.replace(f"{TESTS:,} earlier tests", "Many earlier tests")


def test_what_pytest_keeps_of_each_test_is_no_leak(replays):
    job = LargeJob()
    fill(job, 4000, keeps=28 * KIB)
    assert not diagnose(replays(job.end())[1]).findings


def test_a_gpu_leak_and_shared_fixtures(replays):
    job = LargeJob(2, on_a_gpu=True)
    fill(job)
    fill(job, 10, "test_keeps_tensors", on_gpu=100 * MIB)
    fill(job, 10, "test_with_a_model", fixture=("model", 80 * MIB))
    fill(job, family="later")
    plain, packed = replays(job.end())
    report = assert_same_report(packed, plain)
    assert [(each.kind, each.cause) for each in report.findings] == [("leak", "gpu_memory")]
    assert report.findings[0].summary == diagnose(plain).findings[0].summary
    assert [each.name for each in report.shared] == ["model"]
    assert len(packed.workers[0].pools.lasting[0].moves) < len(plain.workers[0].pools.lasting[0].moves) / 2


def test_a_cancel_says_where_the_time_went(replays):
    job = LargeJob(2)
    fill(job)
    fill(job, 300, "test_slow", seconds=0.05)
    fill(job, family="later")
    plain, packed = replays(job.cancel())
    (finding,) = assert_same_report(packed, plain).findings
    assert (finding.cause, finding.contributors[0].name) == ("progressing", "a.py::test_slow")
    assert finding.summary == diagnose(plain).findings[0].summary


def test_the_verdict_and_the_json_need_no_unpacked_report(replays):
    job = LargeJob(3, on_a_gpu=True)
    fill(job, 100)
    job.workers[0].test("a.py::test_flaky", outcome="failed")
    job.workers[1].test("a.py::test_wait", seconds=0.01)
    job.workers[1].test("a.py::test_flaky")
    job.test("a.py::test_broken", outcome="failed")
    for number in range(20):
        job.test(f"a.py::test_heavy[{number}]", spike=(20 + number) * MIB)
        fill(job, 200, f"after{number}")
    plain, packed = replays(job.end(1))
    ours, theirs = diagnose_packed(packed, None, False), diagnose_packed(plain, None, False)
    assert len(ours.tests) <= 30 and "4,123 tests (1 failed)" in terminal.headline(ours)
    assert terminal.verdict(ours) == terminal.verdict(theirs)
    whole = msgspec.json.encode(replace(theirs, curves=msgspec.UNSET))
    assert json_report.encode(ours) == msgspec.json.format(whole, indent=1) + b"\n"


def test_a_late_scrape_ranks_the_packed_tests(replays):
    job = LargeJob(on_a_gpu=True)
    job.test("a.py::test_heavy", spike=200 * MIB, outcome="failed")
    fill(job)
    gauges = []
    for each in replays(job.cancel()):
        metrics = MetricsState(is_read=False)
        metrics.add(each, each.now)
        gauges += metrics.jobs(each.now)
    assert gauges[0].outcomes == gauges[1].outcomes == {"failed": 1, "passed": TESTS}
    assert gauges[0].top_tests == gauges[1].top_tests


def test_history_compares_packed_runs_as_it_does_others(replays, tmp_path):
    def runs(job_id, **heavy):
        job = LargeJob(job_id=job_id)
        for name in "test_grows", "test_loads_first", "test_loads_now", "test_new":
            fill(job, 1000, name)
            if name in heavy or name != "test_new":
                job.test(f"a.py::{name}", spike=heavy.get(name, 0) * MIB)
        fill(job, 1000)
        return [diagnose_packed(each, None, False) for each in replays(job.end())]

    before = runs("before", test_loads_first=500)
    after = runs("after", test_grows=200, test_loads_now=500, test_new=900)
    expected = compare(run_of(after[0]), [run_of(before[0])]).regressions
    assert {each.test for each in expected} == {"a.py::test_grows", "a.py::test_new"}
    for now, earlier in (1, 1), (1, 0), (0, 1):
        assert compare(run_of(after[now]), [run_of(before[earlier])]).regressions == expected

    catalog = Catalog(tmp_path)
    catalog.path("before").parent.mkdir(parents=True)
    history_files.save(catalog, 0, run := run_of(before[1]))
    assert len(run.tests) < len(run_of(before[0]).tests) / 2
    assert history_files.latest(catalog, 0, None, "unit") == [run_of(unpacked(before[1]))]
    (file,) = catalog.path("before").parent.iterdir()
    with pytest.raises(msgspec.ValidationError):  # as a release that can't unpack it reads it
        msgspec.msgpack.decode(file.read_bytes(), type=Run)


def packed_run(replays, job):
    return run_of(diagnose_packed(replays(job.end())[1], None, False))


def test_a_baseline_is_compared_when_every_test_runs_many_times(replays):
    before, after = LargeJob(), LargeJob()
    for job in (before, after) * 5:
        fill(job, 400)
    after.test("a.py::test_new", spike=900 * MIB)
    baseline = run_of(diagnose(replays(before.end())[0]))
    assert [each.test for each in compare(packed_run(replays, after), [], baseline).regressions] == ["a.py::test_new"]


def test_a_damaged_run_costs_only_itself(replays):
    jobs = [LargeJob() for _ in range(3)]
    for job, spike in zip(jobs, (500 * MIB, 0, 0), strict=True):
        job.test("a.py::test_grows", spike=spike)
        fill(job)
    now, damaged, good = (packed_run(replays, each) for each in jobs)
    damaged.tests.clear()
    damaged.packed[1] = replace(damaged.packed[1], figures=b"damaged")
    assert [each.test for each in compare(now, [damaged, good]).regressions] == ["a.py::test_grows"]


def test_history_keeps_the_rerun_of_a_test_whose_worker_died(replays):
    job = LargeJob(2)
    dead, other = job.workers
    dead.mark(marks.AttemptStart, dead.reading(), "a.py::test_crashes", True)
    for number in range(4000):
        other.test("a.py::test_crashes" if number == 700 else f"b.py::test_{number}")
    assert packed_run(replays, job).tests["a.py::test_crashes"].outcome == "passed"
