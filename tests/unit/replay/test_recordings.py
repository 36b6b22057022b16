"""Real kernel kills and allocator errors, from the slow rigs' recordings (`--slow --update-recordings`)."""

import json
import random
import re

import msgspec
import pytest

from civitals.exporters import json_report, terminal
from civitals.monitor.model.gpu_marks import GpuMark
from civitals.monitor.model.records import Marked, Sample, Stopping
from civitals.monitor.replay.reports import report_of
from civitals.monitor.store.recording import read_records
from rigs import stored
from rigs.product import Report

# The errors, and the first finding's first contributor.
EXPECTED = {
    "memory/one_test_too_large": ([("oom_kill", "test", "test_greedy")], "test_greedy"),
    "memory/earlier_test_leaks": ([("oom_kill", "leak", "test_victim")], "test_leaker"),
    "memory/fixture_stays": ([("oom_kill", "fixture", "test_victim")], "graph"),
    "memory/neighbour_holds": ([("oom_kill", "neighbour", "test_victim")], "other processes in /shared.slice"),
    "memory/in_a_container": ([("oom_kill", "test", "test_greedy")], "test_greedy"),
    "memory/child_is_killed": ([("oom_kill", "test", "test_converter")], "test_converter"),
    "memory/slow_leak": ([("oom_kill", "leak", "test_victim")], "test_leaker"),
    "memory/machine_runs_out": ([("oom_kill", "leak", "test_victim")], "test_leaker"),
    "time/deadlock": ([("interrupted", "blocked", "test_deadlock_in_fork")], "test_deadlock_in_fork"),
    "false_alarms/stray_kill-ci": ([("killed", "signal", "test_bystander")], None),
    "false_alarms/stray_kill-root": ([("killed", "signal", "test_bystander")], None),
    "memory/background_work-thread": ([("oom_kill", "background", "test_victim")], "test_starts_thread"),
    "memory/background_work-child": ([("oom_kill", "background", "test_victim")], "test_starts_child"),
    "memory/files_on_tmpfs": ([("oom_kill", "leak", "test_victim")], "test_leaker"),
    "memory/earlyoom_kills": ([("oom_kill", "leak", "test_victim")], "test_leaker"),
    "memory/oomd_kills": ([("oom_kill", "leak", "test_victim")], "test_leaker"),
    "limits/shm_fills-test_maps": ([("exhausted", "shm", "test_maps")], "test_leaker"),
    "limits/shm_fills-test_writes": ([("exhausted", "shm", "test_writes")], "test_leaker"),
    "limits/threads_leak": ([("exhausted", "pids", "test_victim[0]")], "test_leaker"),
    "time/too_many_threads": ([("interrupted", "starved", "test_oversubscribed")], "test_oversubscribed"),
    "time/thrashing": ([("interrupted", "starved", "test_victim")], "test_leaker"),
    "found/unit_oom": ([("oom_kill", "leak", "test_victim")], "test_leaker"),
    "found/container_oom": ([("oom_kill", "leak", "test_victim")], "test_leaker"),
    "found/machine_oom": ([("oom_kill", "leak", "test_victim")], "test_leaker"),
    "found/deadlock": ([("interrupted", "blocked", "test_deadlock")], "test_deadlock"),
    "found/power_cut": ([("runner_lost", "unknown", "test_deadlock")], None),
    "memory/near_the_limit": ([], "test_spike"),
    "false_alarms/mapped_and_freed": ([("oom_kill", "test", "test_greedy")], "test_greedy"),
    "false_alarms/on_purpose": ([], None),
    "false_alarms/page_cache": ([], None),
    "false_alarms/neighbour_is_killed": ([], None),
}


def replay(name, tmp_path):
    report = report_of(stored.unpack(name, tmp_path))
    return Report(json.loads(json_report.encode(report))), terminal.full_report(report)


@pytest.mark.parametrize("name", EXPECTED)
def test_verdict(name, tmp_path):
    verdicts, contributor = EXPECTED[name]
    recordings = [each for each in stored.names() if each.startswith(f"{name}-cgroup-v")]
    assert recordings
    for each in recordings:
        report, text = replay(each, tmp_path)
        assert report.verdicts == verdicts
        assert text.count("ERROR") == len(verdicts)
        if contributor:
            assert report.contributors[0] == contributor


@pytest.mark.parametrize(
    ("name", "kind", "cause", "contributors", "words"),
    [
        ("buildkite-near-its-limit", "timeout", "blocked", ["sleep (pid 261)"], "1m00s time limit was reached"),
        ("gitlab-cancel", "interrupted", "blocked", ["sleep (pid 2403)"], "SIGTERM ended the step after 15.0s"),
        ("gitlab-crash", "crash", "signal", [], "python3 (pid 1802) died of it"),
        ("container-hang", "interrupted", "blocked", ["python3 (pid 3)"], "at stuck (h.py:2)"),
        ("polling-loop", "interrupted", "unknown", [], "still starting processes"),
        ("timeout-command", "timeout", "blocked", ["sleep (pid 784)"], "`timeout` command's limit"),
    ],
)
def test_a_found_job_with_no_probe(tmp_path, name, kind, cause, contributors, words):
    """From the installed daemon in the guest, where it sees exit statuses."""
    report, text = replay(f"found/no_probe-{name.replace('-', '_')}", tmp_path)
    assert (report.verdicts, report.contributors) == ([(kind, cause, None)], contributors)
    assert words in text


# The first finding, and its first contributor.
ON_GPUS = {
    "gpu/one_test_too_large": ("gpu_oom", "test", "test_greedy", "test_greedy"),
    "gpu/cache_kept": ("gpu_oom", "cache", "test_victim", "TestConvolution::test_sizes"),
    "gpu/fragmented": ("gpu_oom", "fragmentation", "test_victim", "test_pins"),
    "gpu/earlier_test_leaks": ("gpu_oom", "leak", "test_victim[0]", "test_leaker"),
    "gpu/other_holders-fixture": ("gpu_oom", "fixture", "test_victim", "model"),
    "gpu/other_holders-background": ("gpu_oom", "background", "test_victim", "test_starts_a_server"),
    "gpu/cap_lowered": ("gpu_oom", "cap", "test_victim", "test_lowers_the_cap"),
    "gpu/too_many_workers": ("gpu_oom", "parallelism", "test_model[", "test_model["),
    "gpu/leftover_process": ("gpu_oom", "neighbour", "test_victim", "test_starts_a_server"),
    "gpu/leftover_process-amd": ("gpu_oom", "neighbour", "test_victim", "test_starts_a_server"),
    "gpu/jax_preallocates": ("gpu_oom", "cache", "test_victim", "JAX's memory pool"),
    "gpu/allocator_retries": ("allocator_pressure", "retries", "test_needs_a_flush", "test_needs_a_flush"),
    "gpu/kernel_faults": ("gpu_fault", "context", "test_bad_index", "test_bad_index"),
}


@pytest.mark.parametrize("name", ON_GPUS)
def test_gpu_verdict(name, tmp_path):
    kind, cause, victim, contributor = ON_GPUS[name]
    report, text = replay(name, tmp_path)
    assert [(each["kind"], each["cause"]) for each in report["findings"]] == [(kind, cause)]
    assert f"::{victim}" in report.finding["victim"]
    assert report.contributors[0].startswith(contributor)
    assert f"{kind}/{cause} in " in text


def test_no_figure_or_lost_mark_of_a_gpu_costs_the_verdict(tmp_path):
    chance = random.Random(4)

    def damaged(struct):
        numbers = [name for name in struct.__struct_fields__ if type(getattr(struct, name)) is int and name != "pool"]
        figure = chance.choice([0, 1, 100 << 20, 1 << 30, 1 << 62])
        return msgspec.structs.replace(struct, **{chance.choice(numbers): figure}) if numbers else struct

    def damage(mark):
        if not isinstance(mark, GpuMark) or chance.random() < 0.6:
            return [mark]
        inner = {name: damaged(getattr(mark, name)) for name in ("stats", "error") if hasattr(mark, name)}
        return [msgspec.structs.replace(damaged(mark), **inner)] * chance.randrange(3)

    for name in (
        "gpu/cache_kept",
        "gpu/fragmented",
        "gpu/cap_lowered",
        "gpu/too_many_workers",
        "gpu/leftover_process",
        "gpu/jax_preallocates",
        "gpu/allocator_retries",
    ):
        file = stored.unpack(name, tmp_path)
        recorded = list(read_records(file))
        for _ in range(60):
            records = (
                msgspec.structs.replace(each, marks=[one for mark in each.marks for one in damage(mark)])
                if isinstance(each, Marked)
                else each
                for each in recorded
            )
            report = report_of(file, records)
            assert report.tests and not report.notes and terminal.full_report(report)


def test_workers_that_fit_alone_are_both_named(tmp_path):
    report, _ = replay("memory/too_many_workers-cgroup-v2", tmp_path)
    ((kind, cause, victim),) = report.verdicts
    assert (kind, cause) == ("oom_kill", "parallelism")
    assert {victim, report.contributors[0].rstrip(")")} == {"test_model[0]", "test_model[1]"}
    assert re.match(
        r"Run with `-n 1`. 2 workers need (at least \d+ MiB and have only|more than the) 384 MiB.*; 1 fits",
        report.finding["advice"],
    )


def test_a_leak_keeps_its_size_though_the_last_tick_shows_an_emptied_cgroup(tmp_path):
    report, _ = replay("memory/oomd_kills-cgroup-v2", tmp_path)
    assert report.finding["contributors"][0]["amount"] > 140 << 20


def test_starvation_is_seen_though_the_agent_was_starved_too(tmp_path):
    file = stored.unpack("time/too_many_threads-cgroup-v2", tmp_path)
    recorded = list(read_records(file))
    stop = next(each.t for each in recorded if isinstance(each, Stopping))
    last = max(each.t for each in recorded if isinstance(each, Sample) and each.t < stop)
    gap_from = stop - 0.55 * report_of(file).findings[0].contributors[0].amount  # of the stuck phase
    thinned = (each for each in recorded if not (isinstance(each, Sample) and gap_from < each.t < last))
    assert [each.cause for each in report_of(file, thinned).findings] == ["starved"]
