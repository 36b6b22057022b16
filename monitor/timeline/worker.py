"""The job's processes, and the workers among them: those that run tests."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from civitals.monitor.model.containers import ENGINE_CLIENTS, container_id
from civitals.monitor.model.records import Entry
from civitals.monitor.model.report import TEST_PHASES
from civitals.monitor.timeline.session import Session
from civitals.monitor.timeline.spans import Attempt, Span
from civitals.monitor.timeline.time_spent import TimeSpent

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

    @property
    def root(self) -> str:
        """The folder in which its tests' ids begin, unless that is the working folder."""
        return self.plan.root if self.plan else ""

    def pid_running(self, span: Span | None) -> int:
        """A test may run in a fork of it."""
        return getattr(span, "forked_pid", None) or self.header.pid

    def runs_tests_in(self, process: Process, span: Span | None) -> bool:
        """Whether that is the process which the probe's readings describe."""
        return process is self.process or (isinstance(span, Attempt) and span.forked_pid == process.local_pid)

    @property
    def tests(self) -> Iterator[Attempt]:
        """Each attempt once. That is slow in a large job."""
        return chain(filter(self._is_a_test, self.attempts), self.without_figures)

    def has_run(self, test: str) -> bool:
        recent = (*self.recent_with_figures, *self.without_figures.recent)
        packed = (*self.attempts.results, *self.without_figures.results)
        return any(each.name == test for each in recent) or any(hash(test) in each.id_hashes for each in packed)

    @property
    def notable_tests(self) -> list[Attempt]:
        return [*filter(self._is_a_test, self.attempts.notable), *self.without_figures.notable]

    @property
    def failed_tests(self) -> Iterator[Attempt]:
        return chain(filter(self._is_a_test, self.attempts.failed()), self.without_figures.failed())

    @property
    def recent_with_figures(self) -> list[Attempt]:
        return list(filter(self._is_a_test, self.attempts.recent))

    def _is_a_test(self, attempt: Attempt) -> bool:
        """One whose end may have been lost is left out: it would pass for the one that was running."""
        return not (attempt.sharers or (self.has_lost_marks and attempt is self.attempt))

    def add_time(self, spent: TimeSpent, until: float) -> None:
        self.attempts.add_time(spent, until)
        self.without_figures.add_time(spent, until)

    def owner_at(self, t: float) -> Span:
        """A fixture that is being set up or torn down, or else the test or file."""
        span, phase, _ = self.activity_at(t)
        return (phase in TEST_PHASES and self.fixtures.busy_at(t)) or span or self.harness

    def grower_at(self, t: float) -> Span:
        """Who answers for growth that no reading has covered: as above, or an import or a plugin."""
        return self.owner if self.owner.role and self.owner.start <= t else self.owner_at(t)

    def requester(self, t: float) -> Span:
        """Whose request failed. The error is reported after the fixture that raised it has ended."""
        span, phase, _ = self.activity_at(t)
        return (phase == "setup" and self.fixtures.failed_at(t)) or span or self.harness

    def tests_with_live_threads(self, t: float) -> list[str]:
        return next((mark.left_by for mark in reversed(self._threads_left) if mark.t <= t), [])

    def attempts_between(self, start: float, end: float) -> Iterator[Attempt]:
        if self.is_unknown_at(start):
            return iter(())
        indices = range(max(0, self.attempts.count_before(start) - 1), self.attempts.count_before(end))
        return (attempt for attempt in map(self.attempts.__getitem__, indices) if attempt.overlaps(start, end))
