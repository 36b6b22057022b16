"""What some of a job's processes were doing just before a moment: waiting, computing, or going without."""

from collections.abc import Callable
from itertools import pairwise
from statistics import fmean, median_low
from typing import NamedTuple

from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.processes import Process, Snapshot, is_within

Involved = Callable[[Process], bool]

_WINDOW_SECONDS = 10.0
_BUSY_CORES = 0.1
_CROWD = 4  # busy threads in the job; with so many, each has to get the next figure
_CROWDED_CORES = 0.25
_THRASHING = 0.5  # of the time


class Effort(NamedTuple):
    cause: str  # blocked, busy, starved or unknown
    cores: float = 0.0
    seconds: float = 0.0
    waited_for_memory: float = 0.0  # the part of that time, if that is what starved it
    # The whole job's, typically:
    job_cores: float = 0.0
    job_threads: float = 0.0  # that had or wanted a CPU
    job_processes: float = 0.0


def effort(job: Job, since: float, t: float, involved: Involved) -> Effort:
    """The first half is left out: even a deadlock starts with work."""
    window = job.history.between(max(since, t - min(_WINDOW_SECONDS, max(0.6, (t - since) / 2))), t)
    window = [snapshot for snapshot in window if any(map(involved, snapshot.processes))]
    if len(window) < 2 or window[-1].t - window[0].t < 0.25:
        return Effort("unknown")

    def of_the_job(process: Process) -> bool:
        return not process.ours

    cores, wanted = _cores(window, involved), median_low(sum(_runnable(each, involved)) for each in window)
    crowd = [_runnable(each, of_the_job) for each in window]
    work = Effort(
        "busy" if cores >= _BUSY_CORES else "blocked",
        cores,
        window[-1].t - window[0].t,
        job_cores=_cores(window, of_the_job),
        job_threads=median_low(map(sum, crowd)),
        job_processes=median_low(sum(map(bool, each)) for each in crowd),
    )
    if (waited := _waited_for_memory(window, involved, cores)) > _THRASHING:
        return work._replace(cause="starved", waited_for_memory=min(1.0, waited))
    if (
        wanted
        and _seldom_idle(window, involved)
        and cores / wanted < (_CROWDED_CORES if work.job_threads >= _CROWD else _BUSY_CORES)
    ):
        return work._replace(cause="starved")
    return work


def _cores(window: list[Snapshot], involved: Involved) -> float:
    """The median of its thirds, so that a burst, such as the clean-up after a signal, doesn't decide."""
    edges = [window[index] for index in sorted({(len(window) - 1) * third // 3 for third in range(4)})]
    return median_low(
        max(0.0, _cpu_seconds(end, involved) - _cpu_seconds(start, involved)) / (end.t - start.t)
        for start, end in pairwise(edges)
    )


def _cpu_seconds(snapshot: Snapshot, involved: Involved) -> float:
    readings = (reading for process, reading in snapshot.processes.items() if involved(process))
    return sum(reading.cpu_seconds + reading.reaped_cpu_seconds for reading in readings)


def _runnable(snapshot: Snapshot, involved: Involved) -> list[int]:
    readings = (reading for process, reading in snapshot.processes.items() if involved(process))
    return [max(reading.runnable or 0, reading.state == "R") for reading in readings]


def _seldom_idle(window: list[Snapshot], involved: Involved) -> bool:
    return fmean(any(_runnable(each, involved)) for each in window) > 0.8


def _waited_for_memory(window: list[Snapshot], involved: Involved, cores: float) -> float:
    """The kernel's figure covers a whole cgroup, so it says nothing of a process that was asleep anyway."""
    first, last = window[0], window[-1]
    awake = fmean(
        any(
            reading.state in "RD" or reading.runnable
            for process, reading in each.processes.items()
            if involved(process)
        )
        for each in window
    )
    totals = [
        (first.cgroups[path].memory_pressure, now.memory_pressure)
        for path, now in last.cgroups.items()
        if path in first.cgroups and any(is_within(each.cgroup, path) for each in filter(involved, last.processes))
    ]
    if first.host and last.host and cores < 0.5:
        totals.append((first.host.pressure.memory, last.host.pressure.memory))
    waited = max((now - before for before, now in totals if before is not None and now is not None), default=0.0)
    return waited / (last.t - first.t) if awake >= 0.5 else 0.0
