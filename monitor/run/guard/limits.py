"""Decides which tests have passed a limit."""

import time
from collections.abc import Iterator
from typing import Literal, NamedTuple

from civitals.monitor.model.history import Run
from civitals.monitor.model.marks import GuardBasis, Guarded
from civitals.monitor.model.units import MIB
from civitals.monitor.run.guard.running_tests import RunningTest
from civitals.monitor.run.memory_room import MemoryRoom, Room

LEAST_SECONDS, TIMES_THE_LONGEST, SECONDS_IF_NEW = 60.0, 5, 600.0
PAUSE, _SHORTEST_PAUSE = 0.05, 0.003
_FASTEST_GROWTH = 8 << 30  # bytes a second; looks come often enough for that
_EXACTNESS = MIB // 2  # of the kernel's counters
_GROWING_SECONDS = 0.5
_SECONDS_TO_RAISE, _SECONDS_TO_KILL = 0.1, 0.01


class Excess(NamedTuple):
    test: RunningTest
    mark: Guarded
    is_urgent: bool = False  # the kernel is about to act


class TimeLimits:
    def __init__(self, limit: float | Literal["auto"], earlier: list[Run]) -> None:
        self._fixed = None if isinstance(limit, str) else limit
        self._longest: dict[str, float] = {}
        for run in earlier:
            passed = ((name, each.seconds) for name, each in run.tests.items() if each.outcome == "passed")
            shared = ((f"{each.type} {each.name}", each.duration_seconds) for each in run.shared or ())
            for name, seconds in (*passed, *shared):
                self._longest[name] = max(self._longest.get(name, 0.0), seconds or 0.0)

    def passed_by(self, tests: list[RunningTest], unwatched: dict[tuple[int, int], float]) -> Iterator[Excess]:
        """`unwatched` has the seconds for which an attempt's process was stopped."""
        now = time.monotonic()
        for test in tests:
            state, longest = test.state, self._longest.get(test.state.shared or test.state.test)
            least = SECONDS_IF_NEW if longest is None or state.shared else LEAST_SECONDS  # a fixture may have a cache
            limit = self._fixed or max(least, TIMES_THE_LONGEST * (longest or 0))
            taken = now - state.since - unwatched.get((state.pid, state.attempt), 0)
            if taken >= limit and not state.is_debugged:
                basis: GuardBasis = "fixed" if self._fixed else "new" if longest is None else "history"
                yield Excess(test, Guarded(now, None, "time", basis, limit, round(taken, 3), state.shared))


class MemoryLimits:
    """Under a fixed limit too, a test that is past it is not left to get the job killed."""

    def __init__(self, limit: int | Literal["auto"]) -> None:
        self.pause = PAUSE
        self._fixed = None if isinstance(limit, str) else limit
        self._room = MemoryRoom()
        self._last = time.monotonic(), dict[tuple[int, int], int]()
        self._rates: dict[tuple[int, int], tuple[float, float]] = {}  # when each last grew, and how fast

    def passed_by(self, growths: list[tuple[RunningTest, int]]) -> Iterator[Excess]:
        room = min(self._room.rooms(), key=lambda each: each.free + each.swap - _reserve(each))
        now, free = time.monotonic(), room.free + room.swap
        self._follow(growths, now)
        rate = sum(rate for at, rate in self._rates.values() if at == now)
        last_moment = _reserve(room) + rate * _SECONDS_TO_KILL
        margin = 2 * last_moment + min(rate * _SECONDS_TO_RAISE, 3 * _reserve(room))
        self.pause = max(_SHORTEST_PAUSE, min(PAUSE, (free - margin) / _FASTEST_GROWTH))
        growing = [each for each in growths if each[0].key in self._rates and each[1] >= _reserve(room) // 2]
        worst = max(growing, key=lambda each: each[1], default=None)
        for test, growth in growths:
            is_worst = worst is not None and test is worst[0]
            is_urgent = is_worst and free < last_moment and self._rates[test.key][0] == now
            if self._fixed and growth > self._fixed + _EXACTNESS:
                mark = Guarded(now, None, "memory", "fixed", self._fixed, growth, test.state.shared)
                yield Excess(test, mark, is_urgent)
            elif not self._fixed and is_worst and free < margin and rate:
                whole = room.limit + room.swap
                mark = Guarded(now, None, "memory", "job", whole, whole - free, test.state.shared, room.cgroup)
                yield Excess(test, mark, is_urgent)

    def _follow(self, growths: list[tuple[RunningTest, int]], now: float) -> None:
        (since, before), after = self._last, {test.key: growth for test, growth in growths}
        self._rates = {key: it for key, it in self._rates.items() if key in after and now - it[0] < _GROWING_SECONDS}
        for key, growth in after.items():
            if growth > before.get(key, 0):
                self._rates[key] = now, (growth - before.get(key, 0)) / max(now - since, _SHORTEST_PAUSE)
        self._last = now, after


def _reserve(room: Room) -> int:
    """A machine thrashes before it has run out."""
    return max(8 * MIB if room.cgroup else 32 * MIB, min(room.limit // 100, 256 * MIB))
