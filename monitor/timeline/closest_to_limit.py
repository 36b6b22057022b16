"""Keeps the moment at which a step came closest to a memory limit."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from civitals.monitor.timeline.limits import Limit, limits_over
from civitals.monitor.timeline.snapshots import Snapshot
from civitals.monitor.timeline.spans import Attempt
from civitals.monitor.timeline.worker import Worker

_JOBS_PART = 0.25  # of what is in use; a limit that others have filled says nothing about this job


class ClosestToLimit(NamedTuple):
    used: int
    limit: Limit
    snapshot: Snapshot  # taken then, or just before a spike
    spike: tuple[Worker, Attempt] | None  # one that fell between two ticks

    @property
    def fraction(self) -> float:
        return self.used / self.limit.size


def highest(before: Snapshot, now: Snapshot, active: Iterable[Worker]) -> ClosestToLimit | None:
    """At this tick, or since the last in one of the attempts that have ended, whose exact peaks are known."""
    limits = [each for each in limits_over(now) if each.cgroup is not None or now.host_is_fresh]
    marks = [
        ClosestToLimit(each.used, each, now, None) for each in limits if each.inside(now) >= _JOBS_PART * each.used
    ]
    for worker in active:
        attempt = max(worker.attempts.part(worker.settled), key=lambda each: each.own_peak or 0, default=None)
        process, peak = worker.process, attempt.own_peak if attempt else None
        if process is None or attempt is None or peak is None or process not in before.processes:
            continue
        for limit in limits_over(before):
            # The others count at the lower of the two ticks, since either may hold a spike of their own.
            later = [(each, now) for each in limits if each.cgroup == limit.cgroup and process in now.processes]
            others = min(each.used - at.processes[process].size for each, at in [(limit, before), *later])
            if limit.covers(process) and peak >= _JOBS_PART * (others + peak):
                marks.append(ClosestToLimit(min(others + peak, limit.size), limit, before, (worker, attempt)))
    return max(marks, key=lambda each: each.fraction, default=None)
