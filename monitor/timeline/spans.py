"""The stretches of a worker's time that can be held responsible for something."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from civitals.monitor.model.marks import START_UP, Outcome, Reading
from civitals.monitor.model.report import Phase


@dataclass(slots=True)
class ChildUsage:
    """Memory and CPU time of the processes below an attempt's own."""

    at_start: int = 0
    lowest: int = 0
    highest: int = 0
    retained: int = 0
    surviving_cpu: float = 0.0  # used during the attempt by those that outlived it
    ended_cpu: float = 0.0  # seen to be used during it by those that didn't
    ended_cpu_earlier: float = 0.0  # used before it by those that didn't
    cpu: dict[Any, tuple[float, float]] = field(default_factory=dict)  # by process: at the start, and the latest


class _WeaklyReferable:
    __slots__ = ("__weakref__",)


@dataclass(eq=False, slots=True)
class Span(_WeaklyReferable):
    """A test's attempt, the setup of a fixture that outlives a test, or the harness's own work."""

    type: Literal["test", "fixture", "harness"]
    name: str
    start: float
    end: float | None = None
    scope: str = ""  # a fixture's
    role: Literal["", "loading", "import", "report", "output"] = ""  # of the harness's work: an import before the
    # tests, or what it does in the middle of one
    module: str = ""  # an import's
    in_background: bool = False  # it stands for the threads that a test left running
    peak: int = 0  # of the process, from the start of the test to the end of this fixture's setup
    failed: bool = False  # a fixture's setup raised
    teardown_at: float | None = None
    released: float | None = None  # when a fixture's teardown ended
    memory: int = 0  # how much the process grew while this was the innermost span

    def overlaps(self, start: float, end: float) -> bool:
        return self.start <= end and (self.end is None or self.end >= start)


@dataclass(eq=False, slots=True)
class Attempt(Span):
    outcome: Outcome = "unfinished"
    call_at: float | None = None
    first: Reading | None = None
    last: Reading | None = None
    peak_was_reset: bool = False
    forked_pid: int | None = None
    forked_status: int | None = None  # if that child died before the test ended
    time_limit: float | None = None
    is_guarded: bool = False  # a guard ended it, so it has failed however its process went
    sharers: tuple[str, ...] = ()  # it is only a stretch in which these ran, and none of them has figures
    is_whole: bool = False  # it is the whole of its process, and the other tests there are its cases
    told_seconds: float | None = None  # by its framework
    # From samples:
    sampled_peak: int = 0
    sampled_mapped_files: int = 0
    sampled_cpu_seconds: float = 0.0
    children: ChildUsage | None = None
    in_helpers: int = 0  # by how much the processes that tests share grew meanwhile
    stretches: Sequence[Attempt] = ()  # those that it ran in, if it has no figures of its own

    @property
    def is_notable(self) -> bool:
        """Some detector searches for such ones."""
        is_slow = self.time_limit and self.end and self.end - self.start > self.time_limit / 2
        return bool(is_slow or self.forked_status is not None or (self.outcome == "unfinished" and not self.sharers))

    @property
    def most_mapped(self) -> int:
        first, last = self.first, self.last
        return max(self.sampled_mapped_files, first.mapped_files if first else 0, last.mapped_files if last else 0)

    @property
    def own_peak(self) -> int | None:
        """Of its own process, from the kernel's high-water mark."""
        first, last = self.first, self.last
        if not (first and last and (self.peak_was_reset or last.peak_resident > first.peak_resident)):
            return None
        # That includes mapped files, which aren't use. Taking off the most ever seen mapped errs on the low side.
        return max(first.memory, last.memory, last.peak_resident - self.most_mapped)

    @property
    def highest_seen(self) -> int:
        """By the kernel's high-water mark, or by the samples."""
        return max(self.own_peak or 0, self.sampled_peak)

    def outlasted_its_limit(self, t: float) -> bool:
        """pytest-timeout's thread method then ends the process with `os._exit(1)`."""
        return self.time_limit is not None and t - self.start >= 0.95 * self.time_limit

    def phase_at(self, t: float) -> tuple[Phase, float]:
        """The phase, and when it began."""
        if self.teardown_at is not None and self.teardown_at <= t:
            return "teardown", self.teardown_at
        if self.call_at is not None and self.call_at <= t:
            return "call", self.call_at
        return "setup", self.start


@dataclass(eq=False, slots=True)
class Merged(Span):
    """Stands for some older tests of a large job, which each changed little. It has the last one's name."""

    outcome: Outcome = "passed"
    tests: int = 1
    is_named: bool = True  # they are all cases of one test


class Change(NamedTuple):
    """How the process grew between two readings, leaving out what malloc merely keeps or reserves."""

    t: float
    owner: Span
    fork: Attempt | None  # it happened in that test's forked child, and vanished with it
    memory: int
    virtual: int
    kept: int = 0
    reserved: int = 0
    threads: int = 0
    descriptors: int = 0


def tests_in(span: Span | None) -> list[str]:
    """Several, for a stretch in which tests shared their process."""
    return [each for each in span.sharers or [span.name] if each != START_UP] if isinstance(span, Attempt) else []


def tests_in_both(earlier: Span, now: Span | None) -> bool:
    """Whether a test of that stretch is still running."""
    return bool(getattr(earlier, "sharers", ())) and not set(tests_in(earlier)).isdisjoint(tests_in(now))
