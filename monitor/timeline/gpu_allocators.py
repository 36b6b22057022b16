"""A worker's GPU allocators: each change in one, with the span that answers for it."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from operator import attrgetter
from typing import NamedTuple

from civitals.monitor.model import gpu_marks
from civitals.monitor.model.gpu_marks import PoolOpened, PoolStats
from civitals.monitor.timeline.attempt_list import AttemptList
from civitals.monitor.timeline.spans import Attempt, Span

EMPTY = PoolStats(0, 0, 0, 0, 0, 0, 0, 0, 0, 0)
_MAX_ERRORS = 20_000
_SMALL = 128 << 10  # half of the least that counts
_TESTS_TO_LOOK_BACK = 2000


@dataclass(slots=True)
class Move:
    """From one reading, at `since`, to the next."""

    since: float
    t: float
    owner: Span
    before: PoolStats
    after: PoolStats
    lowest_peak: int = 0  # the most that was allocated at once lies between these two
    highest_peak: int | None = None
    reserved_peak: int = 0  # at least
    retries: int = 0
    ooms: int = 0
    released: tuple[Attempt, ...] = ()  # failed tests whose variables went meanwhile
    inherited: int = 0  # how much of theirs that freed, at most
    allocated: int | None = None  # all in all, however much was freed too
    subtest: str | None = None  # the one that ended next

    @property
    def flushed(self) -> int:
        """The cache that was there before, if all of it that could go has gone back to the driver."""
        cached = self.before.reserved - self.before.allocated - (self.before.pinned or 0)
        return cached if 0 < cached <= _rise(self.before.total_released, self.after.total_released) else 0

    def can_follow(self, start: PoolStats) -> bool:
        """Whether it can be one with the moves since `start`, since only a few small tensors have come or gone."""
        after = self.after
        return (
            after.reserved == start.reserved
            and abs(after.allocated - start.allocated) < _SMALL
            and abs((after.pinned or 0) - (start.pinned or 0)) < _SMALL
            and (after.fraction, after.total_released) == (start.fraction, start.total_released)
            and not (self.retries or self.ooms or self.released)
            and self.owner.type == "test"
        )

    def take_in(self, later: Move) -> None:
        highest = None if None in (self.highest_peak, later.highest_peak) else later.highest_peak
        self.highest_peak = highest and max(highest, self.highest_peak or 0)
        self.lowest_peak = max(self.lowest_peak, later.lowest_peak)
        self.reserved_peak = max(self.reserved_peak, later.reserved_peak)
        self.owner = self.owner if self.kept else later.owner
        self.t, self.after, self.allocated = later.t, later.after, None

    @property
    def kept(self) -> int:
        """By its owner."""
        return self.after.allocated - self.before.allocated + self.inherited


@dataclass(eq=False)
class Pool:
    opened: PoolOpened
    moves: list[Move] = field(default_factory=list)
    retries: int = 0
    ooms: int = 0
    _peak_gets_reset: bool = False
    _times: list[float] = field(default_factory=list)
    _highest: Move | None = None  # of the next
    _merged: int = 0  # how many moves `merge_small` has been through

    def add(self, since: float, t: float, owner: Span, after: PoolStats, released: tuple[Attempt, ...]) -> None:
        before, since = (self.moves[-1].after, max(since, self.moves[-1].t)) if self.moves else (EMPTY, since)
        move = Move(since, t, owner, before, after, released=released)
        zero = EMPTY if _counters_were_reset(before, after) else before
        move.retries, move.ooms = _rise(zero.retries, after.retries), _rise(zero.ooms, after.ooms)
        counted = zero is before and after.total_allocated is not None
        if released:
            freed = _rise(before.total_freed, after.total_freed) if counted else before.allocated - after.allocated
            move.inherited = max(0, min(freed, before.allocated, sum(map(self.kept_by, released))))
        move.allocated = _rise(before.total_allocated, after.total_allocated) if counted else None
        self._bound_peak(move)
        new_record = after.peak_reserved if after.peak_reserved != before.peak_reserved else 0
        move.reserved_peak = max(before.reserved, after.reserved, new_record, move.lowest_peak)
        self.retries, self.ooms = self.retries + move.retries, self.ooms + move.ooms
        self.moves.append(move)
        self._times.append(t)

    def _bound_peak(self, move: Move) -> None:
        """Resetting the allocator's own peak would change what tests read, so it is exact only at a new record."""
        before, after, allocated = move.before, move.after, move.allocated
        average = (allocated or 0) // max(1, _rise(before.allocations, after.allocations))
        self._peak_gets_reset |= (
            after.peak_allocated < max(before.peak_allocated, average) or after.peak_reserved < before.peak_reserved
        )
        record = after.peak_allocated if after.peak_allocated != before.peak_allocated else 0
        move.lowest_peak = max(before.allocated, after.allocated, average, record)
        bounds = [] if self._peak_gets_reset else [after.peak_allocated]
        if allocated is not None:
            bounds.append(before.allocated + allocated)
        elif after.allocations is not None and after.allocations == before.allocations:
            bounds.append(before.allocated)
        if allocated is not None and after.total_released is not None and after.total_released == before.total_released:
            bounds.append(after.reserved)  # nothing has gone back to the driver
        move.highest_peak = min((each for each in bounds if each >= move.lowest_peak), default=None)

    def merge_small(self, until: float) -> None:
        """A new record stays as it is, so that it keeps its moment and its test."""
        moves = self.moves[self._merged : self._count_at(until)]
        highest = max((self._highest, *moves) if self._highest else moves, key=attrgetter("lowest_peak"), default=None)
        self._highest, is_open = highest, False
        merged: list[Move] = []
        for move in moves:
            # What a test keeps stays its own, however little.
            if (
                is_open
                and move is not highest
                and move.can_follow(merged[-1].before)
                and not (move.kept and merged[-1].kept)
            ):
                merged[-1].take_in(move)
            else:
                merged.append(move)
                is_open = move is not highest and move.can_follow(move.before)
        done = slice(self._merged, self._merged + len(moves))
        self.moves[done], self._times[done] = merged, [each.t for each in merged]
        self._merged += len(merged)

    def kept_by(self, attempt: Attempt) -> int:
        moves = self.between(attempt.start, attempt.end or float("inf"))
        return kept_in(moves, attempt)

    def until(self, t: float) -> list[Move]:
        return self.moves[: self._count_at(t)]

    def between(self, start: float, end: float) -> list[Move]:
        """Those that were read in that time."""
        return self.moves[self._count_at(start) : self._count_at(end)]

    def next_after(self, t: float) -> Move | None:
        return next(iter(self.moves[(count := self._count_at(t)) : count + 1]), None)

    def stats_at(self, t: float) -> PoolStats:
        count = self._count_at(t)
        return self.moves[count - 1].after if count else EMPTY

    def _count_at(self, t: float) -> int:
        return bisect_right(self._times, t)


def kept_in(moves: list[Move], attempt: Attempt) -> int:
    return max(0, sum([move.kept for move in moves if move.owner is attempt]))


def _rise(before: int | None, after: int | None) -> int:
    return max(0, (after or 0) - (before or 0))


def _counters_were_reset(before: PoolStats, after: PoolStats) -> bool:
    """One has fallen, or what was allocated and freed no longer adds up to what there is."""
    if after.total_allocated is None:
        return False
    counters = ("total_allocated", "total_freed", "retries", "ooms")
    net = _rise(before.total_allocated, after.total_allocated) - _rise(before.total_freed, after.total_freed)
    return net != after.allocated - before.allocated or any(
        (getattr(after, each) or 0) < (getattr(before, each) or 0) for each in counters
    )


class Failed(NamedTuple):
    mark: gpu_marks.GpuFailed
    attempt: Attempt | None


class GpuAllocators:
    def __init__(self) -> None:
        self.lasting: list[Pool] = []
        self.forked: dict[Span, list[Pool]] = {}  # those of a test's forked child go with it
        self.errors: list[Failed] = []
        self._by_number: dict[int, Pool] = {}
        self._released: tuple[float, tuple[Attempt, ...]] = 0.0, ()

    def all(self) -> Iterator[Pool]:
        return chain(self.lasting, *self.forked.values())

    def during(self, span: Span | None) -> list[Pool]:
        return self.forked.get(span, self.lasting) if span else self.lasting

    def apply(
        self, mark: gpu_marks.GpuMark, since: float, t: float, owner: Span, attempts: AttemptList, running: bool
    ) -> None:
        attempt = attempts[-1] if running else None
        match mark:
            case PoolOpened() if attempt and attempt.forked_pid:
                self._open(mark, self.forked.setdefault(attempt, []))
            case PoolOpened():
                self._open(mark, self.lasting)
            case gpu_marks.PoolMoved() if pool := self._by_number.get(mark.pool):
                if attempt and owner.role and mark.stats.allocated < pool.stats_at(t).allocated:
                    owner = attempt  # an import or a plugin set off a collection of garbage
                pool.add(since, t, owner, mark.stats, self._released[1] if self._released[0] == since else ())
            case gpu_marks.TracebackFreed():
                earlier = self._released[1] if self._released[0] == since else ()
                latest = islice(reversed(attempts), _TESTS_TO_LOOK_BACK)
                found = next((each for each in latest if each.name == mark.id), None)
                self._released = since, (*earlier[-63:], found) if found and found is not attempt else earlier
            case gpu_marks.SubtestEnded() if attempt:
                for each in self.during(attempt):
                    for move in reversed(each.moves):
                        if move.subtest is not None or move.t < (attempt.call_at or attempt.start):
                            break
                        move.subtest = mark.name
            case gpu_marks.GpuFailed() if len(self.errors) < _MAX_ERRORS:
                self.errors.append(Failed(mark, attempt))

    def _open(self, mark: PoolOpened, home: list[Pool]) -> None:
        if all(pool.opened.pool != mark.pool for pool in home):
            home.append(Pool(mark))
            self._by_number[mark.pool] = home[-1]
