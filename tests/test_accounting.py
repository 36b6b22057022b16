"""The shares' invariants, over seeded random suites, and the thresholds of a stall."""

import random

import pytest

from civitals.monitor.diagnosis.pace import stall_threshold
from civitals.monitor.diagnosis.report import diagnose
from civitals.monitor.diagnosis.shares import Holding, Split
from civitals.monitor.model import records
from civitals.monitor.model.readings import CgroupReading, ProcessReading
from civitals.monitor.timeline.spans import family
from rigs import MIB
from rigs.records import Script


@pytest.mark.parametrize("seed", range(50))
def test_shares_add_up_and_what_was_freed_is_not_blamed(seed):
    chance, script = random.Random(seed), Script()
    lent = [size * MIB for size in chance.sample([40, 90, 400, 900], 3)]
    events = [("leaker", 200 * MIB), *((f"borrows_{size}", size) for size in lent)]
    events += [(f"noise_{number}", chance.randrange(100_000)) for number in range(100)]
    chance.shuffle(events)
    for name, amount in events:
        script.test(f"t.py::{name}", amount)
    for size in chance.sample(lent, 3):
        script.test(f"t.py::frees_{size}", -size)
    limit = script.memory + 20 * MIB
    script.refuse("t.py::victim", limit)
    (finding,) = diagnose(script.end(1)).findings
    assert sum(finding.shares.values()) == limit
    assert (finding.cause, finding.contributors[0].name) == ("leak", "t.py::leaker")
    assert not any("borrows" in each.name for each in finding.contributors)


def test_a_leak_that_every_test_shares_singles_nobody_out():
    script = Script()
    for number in range(300):
        script.test(f"t.py::test_{number}", MIB)
    script.refuse("t.py::victim", script.memory + MIB)
    (finding,) = diagnose(script.end(1)).findings
    assert "300 earlier tests each left a little" in finding.summary
    assert "test_" not in finding.summary + finding.advice


@pytest.mark.parametrize(
    ("shares", "cause", "runner_up"),
    [
        ({"leak": 65, "test": 25}, "leak", None),
        ({"leak": 46, "test": 44}, "leak", "test"),
        ({"test": 30}, "unknown", None),
        ({"test": 52, "parallelism": 44}, "parallelism", "test"),
        ({"test": 80, "parallelism": 15}, "test", None),
    ],
)
def test_cause(shares, cause, runner_up):
    split = Split([Holding(share, "test", share, amount) for share, amount in shares.items()], 100)
    assert (split.cause, split.runner_up) == (cause, runner_up)


@pytest.mark.parametrize(
    ("elapsed", "longest", "threshold"),
    [(3, 0.01, 1), (100, 0.01, 10), (2100, 5, 60), (2100, 100, 300), (2100, 600, 1050), (700, 600, 600)],
)
def test_stall_threshold(elapsed, longest, threshold):
    assert stall_threshold(elapsed, longest) == threshold


def test_family():
    assert family("a[1]/t.py::T::test_x[b]::c[d]") == "a[1]/t.py::T::test_x"


def test_many_kills_in_other_cgroups_do_not_crowd_out_the_jobs_own():
    script = Script()
    script.job.apply(records.ProcessSeen(2, 0, 2, None, 0.0, "python", "/all/job", "step"))
    script.start("t.py::victim")

    def ticks(number, own, others, processes=(), gone=()):
        cgroups = [CgroupReading("/all/job", own, own, 100 * MIB, 90 * MIB), CgroupReading("/all", own + others, 0)]
        for index in range(number):
            script.t += 0.1
            script.job.apply(records.Sample(script.t, script.t, list(processes), list(gone) * (index == 0), cgroups))

    for others in range(60):
        ticks(120, 0, others, [ProcessReading(2, "R", 0, 0, 90 * MIB, 0, 0, 1)])
    ticks(120, 1, 59, gone=[(2, -9)])
    for others in range(60, 120):
        ticks(120, 1, others)
    script.job.apply(records.StepEnded(script.t, "step", 1))
    assert [(each.kind, each.victim) for each in diagnose(script.job).findings] == [("oom_kill", "t.py::victim")]


@pytest.mark.parametrize("seconds_to_die", [0.1, 12])
def test_a_victim_that_is_slow_to_go_is_still_the_victim(seconds_to_die):
    """It is listed at its last size while its cgroup empties, and a thrashing machine draws that out."""
    script = Script()
    script.job.apply(records.ProcessSeen(2, 0, 2, None, 0.0, "python", "/shared/job", "step"))
    script.start("t.py::victim")

    def tick(seconds, kills, used, **changes):
        script.t += seconds
        cgroups = [
            CgroupReading("/shared/job", kills, 0),
            CgroupReading("/shared", kills, kills, 320 * MIB, used * MIB),
        ]
        script.job.apply(records.Sample(script.t, script.t, cgroups=cgroups, **changes))

    for _ in range(3):
        tick(0.1, 0, 315, processes=[ProcessReading(2, "R", 0, 0, 100 * MIB, 0, 0, 1)])
    tick(0.1, 1, 210)
    tick(seconds_to_die, 1, 210, gone=[(2, -9)])
    script.job.apply(records.StepEnded(script.t, "step", -9))
    assert [(each.kind, each.cause) for each in diagnose(script.job).findings] == [("oom_kill", "neighbour")]
