"""Judges whether a worker is getting on with it, and if not, in what way."""

from collections.abc import Callable
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.processes import Process, Snapshot
from civitals.monitor.timeline.steps import Step
from civitals.monitor.timeline.worker import Activity, Worker

WINDOW_SECONDS = 10.0
_SHORTEST_STALL = 1.0
_BUSY_CORES = 0.1
_DIED_WITH_THE_STOP = 1.0  # a signal to the whole group can reach the tests before `run` hears of it


class Effort(NamedTuple):
    cause: str  # blocked, busy, starved or unknown
    cores: float
    seconds: float


class Pace(NamedTuple):
    worker: Worker
    activity: Activity
    t: float
    stuck: bool
    lengthy: bool = True  # long enough to matter, even if other tests have taken as long

    @property
    def age(self) -> float:
        return self.t - self.activity.since

    def involves(self, process: Process) -> bool:
        """The test's own process, and those started during it."""
        span = self.activity.span
        started_since = process.starter is not None and (span is None or process.starter.start >= span.start)
        return process.worker is self.worker and (self.worker.runs_tests_in(process, span) or started_since)


def stall_threshold(elapsed: float, longest: float) -> float:
    """Long enough to matter to the step, and far longer than its tests have taken."""
    unusual = min(3 * longest, max(longest, elapsed / 2))
    return max(_SHORTEST_STALL, min(60.0, elapsed / 10), unusual)


def paces_at(job: Job, step: Step, t: float) -> list[Pace]:
    """The workers on which the step was waiting."""
    everyone = job.workers_of(step)
    alive = [worker for worker in everyone if _alive(worker, t)]
    controllers = {worker.parent for worker in alive}
    elapsed = t - step.started.t
    longest = (worker.longest_before(t - _DIED_WITH_THE_STOP) for worker in everyone)
    threshold = stall_threshold(elapsed, max(longest, default=0.0))
    paces = []
    for worker in alive:
        if worker not in controllers:
            moment = _last_undisturbed(worker, t)
            activity = worker.activity_at(moment)
            age = moment - activity.since
            paces.append(Pace(worker, activity, moment, age >= threshold, age >= stall_threshold(elapsed, 0.0)))
    # One that is idle or leaving is only waiting for the others, while there are any.
    return [pace for pace in paces if pace.activity.phase not in (None, "exit")] or paces


def _alive(worker: Worker, t: float) -> bool:
    if worker.header.t > t:
        return False
    if worker.process is None:  # never sampled: only its marks tell
        return worker.exit is None or worker.exit.t > t - _DIED_WITH_THE_STOP
    gone_at = worker.process.gone_at
    left_in_peace = worker.exit is not None and not worker.interruptions
    return gone_at is None or gone_at > t - (0 if left_in_peace else _DIED_WITH_THE_STOP)


def _last_undisturbed(worker: Worker, t: float) -> float:
    return next((each.t for each in worker.interruptions if t - _DIED_WITH_THE_STOP < each.t < t), t)


def effort(job: Job, since: float, t: float, involved: Callable[[Process], bool]) -> Effort:
    """What those processes did just before `t`. The first half is left out: even a deadlock starts with work."""
    window = job.history.between(max(since, t - min(WINDOW_SECONDS, max(0.6, (t - since) / 2))), t)
    window = [snapshot for snapshot in window if any(map(involved, snapshot.processes))]
    if len(window) < 2 or window[-1].t - window[0].t < 0.25:
        return Effort("unknown", 0.0, 0.0)
    seconds = window[-1].t - window[0].t
    # The median of its thirds, so that a burst, such as the clean-up after a signal, doesn't decide.
    edges = [window[index] for index in sorted({(len(window) - 1) * third // 3 for third in range(4)})]
    cores = median_low(
        max(0.0, _cpu_seconds(end, involved) - _cpu_seconds(start, involved)) / (end.t - start.t)
        for start, end in pairwise(edges)
    )
    runnable = sum(
        any(reading.state == "R" and involved(process) for process, reading in snapshot.processes.items())
        for snapshot in window
    )
    if _memory_stall(window[0], window[-1]) > seconds / 2 or (cores < _BUSY_CORES and runnable > 0.8 * len(window)):
        return Effort("starved", cores, seconds)
    return Effort("busy" if cores >= _BUSY_CORES else "blocked", cores, seconds)


def _cpu_seconds(snapshot: Snapshot, involved: Callable[[Process], bool]) -> float:
    readings = (reading for process, reading in snapshot.processes.items() if involved(process))
    return sum(reading.cpu_seconds + reading.reaped_cpu_seconds for reading in readings)


def _memory_stall(first: Snapshot, last: Snapshot) -> float:
    stalls = (
        now.memory_pressure - (first.cgroups[path].memory_pressure or 0.0)
        for path, now in last.cgroups.items()
        if now.memory_pressure is not None and path in first.cgroups
    )
    return max(stalls, default=0.0)
