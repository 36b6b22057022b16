"""Folds the marks of one process into its tests, fixtures and readings. `Worker` answers questions about them."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from civitals.monitor.frameworks import framework_of
from civitals.monitor.model import marks
from civitals.monitor.model.case_ids import one_of
from civitals.monitor.model.gpu_marks import GpuMark
from civitals.monitor.model.kinds import kind_of
from civitals.monitor.model.report import Phase, SharedUse
from civitals.monitor.timeline.attempt_list import AttemptList, PackedResults
from civitals.monitor.timeline.fixtures import Fixtures
from civitals.monitor.timeline.gpu_allocators import GpuAllocators
from civitals.monitor.timeline.spans import Attempt, Span
from civitals.monitor.timeline.unprobed_tests import UnprobedTests
from civitals.monitor.timeline.usage_changes import SpaceChange, UsageChanges

_MAX_FAILURES = 200
_MAX_OPEN_SPANS = 50
_ASIDES = {"import": "the first import of {}", "report": "test reports kept by {}"}


class Activity(NamedTuple):
    span: Span | None  # the test, or the file being collected
    phase: Phase | None  # `None` between tests
    since: float

    @property
    def victim(self) -> str | None:
        return self.span.name if self.span else None


class Failure(NamedTuple):
    mark: marks.Refused | marks.RanShort | marks.TimedOut | marks.HeapFull
    activity: Activity


class HeapReading(NamedTuple):
    mark: marks.Heap
    owner: Span  # of the time that ended with it


class Session:
    def __init__(self, header: marks.Header, step: str, stream: str, name: str) -> None:
        self.header = header
        self.step = step
        self.stream = stream
        self.name = name
        self.framework = framework_of(header.framework)
        self.harness = Span("harness", self.framework.harness, header.t)
        self.is_outside, self._has_a_heap = not self.framework.has_probe, self.framework.has_a_heap
        self.stretches = UnprobedTests()
        self.printed: list[marks.Printed] = []
        self.in_passing: list[marks.Printed] = []
        self.attempts = AttemptList()
        self.packed_until = 0.0
        self.packed_shared: list[SharedUse] = []  # the heaviest until then
        self.collections: list[Span] = []
        self.files: list[Span] = []
        self.heap: list[HeapReading] = []
        self.fixtures = Fixtures()
        self.usage = UsageChanges()
        self.pools = GpuAllocators()
        self.settings: marks.Settings | None = None
        self.failures: list[Failure] = []
        self.guarded: list[tuple[marks.Guarded, Activity]] = []
        self.held: list[marks.Held] = []
        self.interruptions: list[marks.Interrupted] = []
        self.has_failures = self.is_listed = False  # the second once its framework has printed its totals
        self.told_failures = 0  # by its framework's summary
        self.plan: marks.Plan | None = None
        self.exit: marks.SessionEnd | None = None
        self.attempt: Attempt | None = None
        self._duration_records = [(0.0, 0.0)]  # when each new longest attempt or collection ended, and its length
        self.last_mark_at = header.t
        self.has_lost_marks = False  # after the last one, so that nothing is known of what it did since
        self.settled = 0  # how many attempts have had all their samples
        self.address_limit: marks.AddressLimit | None = None
        self._threads_left: list[marks.ThreadsLeft] = []
        self._open: list[Span] = []
        self._file: Span | None = None
        self._memory_before_tests: int | None = None
        self._level_before_fork: marks.Reading | None = None
        self._pid_boundaries: list[tuple[float, int, Span]] = []

    @property
    def owner(self) -> Span:
        """Who answers for what happens now."""
        return self._open[-1] if self._open else self._file or self.harness

    @property
    def runs_tests(self) -> bool:
        """Unlike a controller, which only hands them out."""
        return bool(self.attempts or self.collections)

    @property
    def after_last_mark(self) -> float:
        return self.last_mark_at + 1e-6

    def apply(self, mark: marks.Mark) -> None:
        t = self.last_mark_at = mark.t if mark.t > self.last_mark_at else self.last_mark_at
        self.has_lost_marks, attempt = False, self.attempt
        if self._has_a_heap and isinstance(mark, marks.Measured) and mark.r:
            mark = replace(mark, r=self._with_garbage(mark.r))
        # Every test has these four, and `isinstance` is slow to say no.
        if type(mark) is marks.Call:
            if attempt:
                attempt.call_at = t
        elif type(mark) is marks.Teardown:
            if attempt:
                attempt.teardown_at = t
        elif type(mark) is marks.AttemptStart:
            self._start_attempt(mark, t)
        elif type(mark) is marks.AttemptEnd and attempt:
            self._conclude(attempt, mark, t)
        elif isinstance(mark, marks.Running):
            self._start_stretch(mark, t)
        elif isinstance(mark, marks.Concluded):
            if (test := self.stretches.conclude(mark, t, self.attempt, self.attempts)) is not self.attempt:
                self._finish(test, t)
        elif isinstance(mark, GpuMark):
            since = self.usage.read_at or self.header.t
            self.pools.apply(mark, since, t, self.owner, self.attempts, self.attempt is not None)
        else:
            if isinstance(mark, marks.Measured | marks.FixtureTeardown):
                self._measure(mark.r, t, mark if isinstance(mark, marks.Imported) else None)
            self._apply_boundary(mark, t)

    def _with_garbage(self, reading: marks.Reading) -> marks.Reading:
        """Whatever has come since the first test began may be garbage. Only the heap's marks can show otherwise."""
        if not self.attempts or self._memory_before_tests is None:
            self._memory_before_tests = reading.memory
        return replace(reading, kept_by_malloc=max(0, reading.memory - self._memory_before_tests))

    def _start_attempt(self, mark: marks.AttemptStart, t: float) -> None:
        if self._open or self.attempt:
            self._end_attempt(t)
        attempt = self.attempt = Attempt("test", mark.id, t)
        attempt.first, attempt.peak_was_reset = mark.r, mark.reset
        attempt.forked_pid, attempt.time_limit = mark.pid, mark.time_limit
        self._level_before_fork = self.usage.level
        self._measure(mark.r, t)
        self._open = [attempt]
        self.attempts.recent.append(attempt)

    def _conclude(self, attempt: Attempt, mark: marks.AttemptEnd, t: float) -> None:
        self._measure(mark.r, t)
        attempt.outcome, attempt.last = mark.outcome, mark.r
        self.has_failures |= mark.outcome == "failed"
        if mark.captured:
            self.usage.hand_over_output(attempt, mark.captured, t)
        self._end_attempt(t)

    def _start_stretch(self, mark: marks.Running, t: float) -> None:
        self._measure(mark.r, t)
        if self.attempt:
            self.stretches.end(self.attempt, mark)
        self._end_attempt(t)
        if mark.ids:
            name = mark.ids[0] if len(mark.ids) == 1 else one_of(mark.ids)
            self._start_attempt(marks.AttemptStart(t, mark.r, name, mark.reset), t)
            self.stretches.begin(self.attempts[-1], mark)

    @property
    def without_figures(self) -> AttemptList:
        """They shared their process, or were too quick to be seen in it."""
        return self.stretches.without_figures

    def pack(self, number: int, until: float, results: PackedResults | None, shared: list[SharedUse]) -> None:
        """The oldest attempts, and all else from before `until`."""
        self.usage.merge_small(until)
        for pool in self.pools.lasting:
            pool.merge_small(until)
        self.fixtures.settle(until)
        del self._pid_boundaries[: bisect_left(self._pid_boundaries, until, key=lambda each: each[0])]
        self.packed_until, self.packed_shared = until, shared
        self.attempts.pack(number, results)

    def _apply_boundary(self, mark: marks.Mark, t: float) -> None:
        match mark:
            case marks.ForkDied() if self.attempt:
                self.attempt.forked_status = mark.status
                self._end_attempt(t)
            case marks.ForkDied() if self.attempts and self.attempts[-1].name == mark.id:
                self.attempts[-1].outcome = "failed"  # the test ended, but its result never reached pytest
            case marks.AsideStart() if len(self._open) < _MAX_OPEN_SPANS:
                name, module = _ASIDES[mark.what].format(mark.name), mark.name * (mark.what == "import")
                self._open.append(Span("harness", name, t, role=mark.what, module=module))
            case marks.AsideEnd() if self.owner.role:
                self._open.pop().end = t
            case marks.FixtureStart():
                self._begin(Span("fixture", mark.name, t, scope=mark.scope), self.fixtures.add)
            case marks.FixtureReady() if self.owner.type == "fixture":
                self.fixtures.make_ready(self._open.pop(), mark, t)
            case marks.FixtureTeardown() | marks.FixtureDone() | marks.Uses():
                self.fixtures.apply(mark, t)
            case marks.Space():
                self.usage.space.append(
                    SpaceChange(next((each for each in reversed(self._open) if not each.role), self.harness), mark)
                )
            case marks.ThreadFaults():
                self.see_thread_faults(mark)
            case marks.ThreadsLeft():
                self._threads_left.append(mark)
            case marks.LimitChanged():
                self.address_limit = mark.limit
            case marks.Settings():
                self.settings = mark
            case marks.CollectStart():
                self._begin(Span("harness", mark.path, t), self.collections.append)
            case marks.CollectEnd() if self._open and self.owner.type == "harness":
                self._finish(self._open.pop(), t)
            case marks.Ended():
                self.stretches.told_status = mark.status
            case marks.File():
                self._change_file(mark.path, t)
            case marks.Heap():
                self.heap.append(HeapReading(mark, self.owner))
            case marks.Refused() | marks.RanShort() | marks.TimedOut() | marks.HeapFull() if (
                len(self.failures) < _MAX_FAILURES
            ):
                self.failures.append(Failure(mark, self.activity_at(t)))
            case marks.Guarded() if self.attempt:
                self.guarded += [(mark, self.activity_at(t))] * (len(self.guarded) < _MAX_FAILURES)
                self.attempt.is_guarded = self.has_failures = True
            case marks.Held():
                self.held.append(mark)
            case marks.Interrupted():
                self.interruptions = [*self.interruptions[-9:], mark]
            case marks.Printed() if kind_of(mark.kind).can_be_printed:
                heard = self.in_passing if mark.in_passing else self.printed
                heard += [mark] * (len(heard) < _MAX_FAILURES)
            case marks.Tally():
                self.told_failures += mark.failed
            case marks.Named():
                self.name = mark.name
            case marks.Plan():
                self.plan = mark
            case marks.SessionStart():
                self.exit = self.plan = None
            case marks.SessionEnd():
                self._end_attempt(t)
                self._change_file("", t)
                self.exit = mark

    def _change_file(self, path: str, t: float) -> None:
        if self._file:
            self._file.end = t
        self._file = Span("harness", path, t) if path else None
        self.files += filter(None, [self._file])

    def _begin(self, span: Span, keep: Callable[[Span], None]) -> None:
        if len(self._open) < _MAX_OPEN_SPANS:
            self._open.append(span)
            keep(span)

    def _finish(self, span: Span, t: float) -> None:
        span.end = t
        finished = not isinstance(span, Attempt) or span.outcome != "unfinished"
        if finished and t - span.start > self._duration_records[-1][1]:
            self._duration_records.append((t, t - span.start))

    def longest_before(self, t: float) -> float:
        return max((seconds for end, seconds in self._duration_records if end < t), default=0.0)

    def _end_attempt(self, t: float) -> None:
        if self.attempt:
            self._finish(self.attempt, t)
            if self.attempt.forked_pid:
                self.usage.level = self._level_before_fork
            self.attempt = None
        for span in self._open:
            span.end = t
        self._open = []

    def _measure(self, reading: marks.Reading | None, t: float, imported: marks.Imported | None = None) -> None:
        if reading is None:
            return
        before = self.usage.level
        if reading == before:  # a test that starts at once shares the last one's
            self.usage.read_at = t
            return
        self.usage.measure(reading, t, self.owner, self.attempt, imported)
        if before is None or before.last_pid != reading.last_pid:
            self._pid_boundaries.append((t, reading.last_pid, self.owner))

    def see_thread_faults(self, faults: marks.ThreadFaults) -> None:
        self.usage.background.observe(faults, self.attempt.name if self.attempt else None)

    def is_unknown_at(self, t: float) -> bool:
        return self.has_lost_marks and t > self.last_mark_at

    def activity_at(self, t: float) -> Activity:
        if self.exit and self.exit.t <= t:
            return Activity(None, "exit", self.exit.t)
        if self.is_unknown_at(t):
            return Activity(None, None, self.last_mark_at)
        attempt = next(iter(self.attempts.latest_before(t)), None)
        if attempt and attempt.overlaps(t, t):
            return Activity(attempt, *attempt.phase_at(t))
        if self.framework.has_a_heap:
            return self._between_tests(t, attempt)
        if attempt:
            return Activity(None, None, attempt.end or t)
        if self.plan and self.plan.t <= t:
            return Activity(None, None, self.plan.t)
        if not self.framework.collects_files:
            return Activity(None, None, self.header.t)
        for span in reversed(self.collections):
            if span.overlaps(t, t):
                return Activity(span, "collection", span.start)
        ends = [span.end for span in self.collections if span.end is not None and span.end < t]
        return Activity(None, "collection", max(ends, default=self.header.t))

    def _between_tests(self, t: float, last: Attempt | None) -> Activity:
        """Where each file is loaded in its turn."""
        loading, file = _latest(self.collections, t), _latest(self.files, t)
        if loading and loading.overlaps(t, t):
            return Activity(loading, "collection", loading.start)
        began = (each.end if each.end and each.end < t else each.start for each in (last, loading, file) if each)
        since = max(began, default=self.header.t)
        return Activity(file, "setup", since) if file and file.overlaps(t, t) else Activity(None, None, since)


def _latest(spans: list[Span], t: float) -> Span | None:
    """The last to have begun by then."""
    index = bisect_left(spans, t, key=lambda span: span.start)
    return spans[index - 1] if index else None
