"""The job's processes, and the workers among them: those that run tests."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from civitals.monitor.model.containers import ENGINE_CLIENTS, container_id
from civitals.monitor.model.records import Entry
from civitals.monitor.timeline.session import Session
from civitals.monitor.timeline.spans import Attempt, Span

START_TIME_RESOLUTION = 0.011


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
    ours: bool = False  # not the job's: `civitals run`, a helper of it, or a neighbour
    worker: Worker | None = None  # the one that it is, or works for
    starter: Span | None = None  # what that worker was doing when it appeared
    gone_at: float | None = None
    status: int | None = None  # an exit code, or minus the signal
    uid: int | None = None
    entry: Entry | None = None
    pid_namespace: str | None = None  # of an entry in a container
    is_neighbour: bool = False  # the shell had it before it became `run`, or it descends from such a one
    forked: bool = False
    parents_threads: int = 1  # about when it began
    limit: tuple[str, int] | None = None  # its `ulimit -v` or `-d`
    peak: int = 0  # as sampled, like the next
    limited: int = 0  # the most that its limit counted
    cpu_seconds: float = 0.0
    threads: int = 0  # the most
    growth: list[tuple[float, Span, int]] | None = None  # of a helper that tests share, with the test of that moment
    own_size: int = 0  # the most that such a helper held for its start-up or its fixture
    read_at: float = 0.0  # when such a helper's reading last changed

    def __str__(self) -> str:
        return f"{self.name} (pid {self.local_pid})"

    @property
    def looks_like_python(self) -> bool:
        return self.name.lower().startswith(("python", "pypy", "pytest", "py.test", "tox", "nox"))

    @property
    def looks_like_node(self) -> bool:
        return self.name.startswith(("node", "npm")) or self.name == "MainThread"  # as Node 24 names itself

    @property
    def container(self) -> str | None:
        """Its id."""
        return container_id(self.cgroup)

    @property
    def is_engine_client(self) -> bool:
        return self.name in ENGINE_CLIENTS

    @property
    def is_worker(self) -> bool:
        return self.worker is not None and self.worker.process is self

    def ancestors(self) -> Iterator[Process]:
        process = self.parent
        while process is not None:
            yield process
            process = process.parent

    @property
    def top(self) -> Process:
        return [self, *self.ancestors()][-1]

    def alive_at(self, t: float) -> bool:
        return self.started <= t and self.outlived(t)

    def outlived(self, t: float) -> bool:
        return self.gone_at is None or self.gone_at > t


class Worker(Session):
    process: Process | None = None
    parent: Worker | None = None
    is_superseded = False  # by a probe in the same process

    @cached_property
    def helpers(self) -> dict[Span, list[Process]]:
        """The processes that each shared fixture started."""
        return {}

    def starter_of(self, process: Process) -> Span:
        """Several tests may fit in the tick in which it started; the pid counter tells which it was."""
        if process.started < self.packed_until:
            return self.owner_at(process.started)
        boundaries = self._pid_boundaries
        for index in range(bisect_left(boundaries, process.started, key=lambda each: each[0]), len(boundaries)):
            t, last_pid, owner = boundaries[index]
            if last_pid >= process.local_pid or t > process.started + START_TIME_RESOLUTION:
                return owner
        return self.owner

    def has_left(self, process: Process, t: float) -> bool:
        """Whether that is a child which has outlasted its session."""
        return process.starter is not None and self.exit is not None and self.exit.t <= t

    def pid_running(self, span: Span | None) -> int:
        """A test may run in a fork of it."""
        return getattr(span, "forked_pid", None) or self.header.pid

    def runs_tests_in(self, process: Process, span: Span | None) -> bool:
        """Whether that is the process which the probe's readings describe."""
        return process is self.process or (isinstance(span, Attempt) and span.forked_pid == process.local_pid)
