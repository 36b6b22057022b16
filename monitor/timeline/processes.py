"""The job's processes, and what they held at each tick."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from civitals.monitor.model.readings import CgroupReading, HostReading, ProcessReading
from civitals.monitor.timeline.spans import Span

if TYPE_CHECKING:
    from civitals.monitor.timeline.worker import Worker

_RECENT_SNAPSHOTS = 110
_FOLLOWING_SNAPSHOTS = 10
_MAX_PINNED_SNAPSHOTS = 5000


@dataclass(eq=False, slots=True)
class Process:
    pid: int
    start_tick: int
    local_pid: int
    parent: Process | None
    started: float
    name: str
    cgroup: str | None
    step: str
    ours: bool = False  # `civitals run`, or a helper of it
    worker: Worker | None = None  # the one that it is, or works for
    starter: Span | None = None  # what that worker was doing when it appeared
    gone_at: float | None = None
    status: int | None = None  # an exit code, or minus the signal

    def __str__(self) -> str:
        return f"{self.name} (pid {self.local_pid})"

    def ancestors(self) -> Iterator[Process]:
        process = self.parent
        while process is not None:
            yield process
            process = process.parent

    def alive_at(self, t: float) -> bool:
        return self.started <= t and (self.gone_at is None or self.gone_at > t)


def memory_of(readings: Iterable[ProcessReading]) -> int:
    """Related processes tend to map the same shared memory, so only the largest mapping counts."""
    private = shared = 0
    for reading in readings:
        private += reading.private
        shared = max(shared, reading.shared)
    return private + shared


def is_within(cgroup: str | None, ancestor: str) -> bool:
    return cgroup is not None and f"{cgroup}/".startswith(ancestor.rstrip("/") + "/")


class Snapshot(NamedTuple):
    t: float
    processes: dict[Process, ProcessReading]
    cgroups: dict[str, CgroupReading]
    host: HostReading | None
    host_is_fresh: bool


class History:
    """The last ten seconds or so, and as much around each moment that may need explaining."""

    def __init__(self) -> None:
        self.latest = Snapshot(0.0, {}, {}, None, False)
        self._recent: deque[Snapshot] = deque(maxlen=_RECENT_SNAPSHOTS)
        self._pinned: dict[float, Snapshot] = {}
        self._still_to_pin = 0

    def add(self, snapshot: Snapshot) -> None:
        self.latest = snapshot
        self._recent.append(snapshot)
        if self._still_to_pin:
            self._still_to_pin -= 1
            self._pinned[snapshot.t] = snapshot

    def pin(self) -> None:
        if len(self._pinned) < _MAX_PINNED_SNAPSHOTS:
            self._pinned.update((snapshot.t, snapshot) for snapshot in self._recent)
            self._still_to_pin = _FOLLOWING_SNAPSHOTS

    def between(self, start: float, end: float) -> list[Snapshot]:
        found = {each.t: each for each in (*self._pinned.values(), *self._recent) if start <= each.t <= end}
        return [found[t] for t in sorted(found)]
