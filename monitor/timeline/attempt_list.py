"""A worker's attempts, in order. The older ones of a large job are packed, and are unpacked on demand."""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import fields
from functools import lru_cache
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple, get_type_hints
from weakref import WeakValueDictionary, ref

import msgspec

from civitals.monitor.model.packed import PackedTests, pack, unpack
from civitals.monitor.model.report import AttemptResult
from civitals.monitor.model.report_tests import results_in
from civitals.monitor.timeline.spans import Attempt
from civitals.monitor.timeline.time_spent import TimeSpent

_FIELDS = [each.name for each in fields(Attempt) if each.name != "stretches"]  # which is the last
_row_of, _start_of, _start_in = attrgetter(*_FIELDS), attrgetter("start"), itemgetter(_FIELDS.index("start"))
_SLOWEST_FAMILIES = 8  # of a block
_NEW_RECORD = 1.01


class PackedResults(NamedTuple):
    tests: PackedTests
    # To find a test's last attempt. All three are in the order of the first.
    id_hashes: array[int]
    starts: array[float]
    outcomes: bytes


class _Block(NamedTuple):
    first: int  # the index of its first attempt
    start: float
    end: float
    rows: bytes
    has_failures: bool
    spent: TimeSpent
    results: PackedResults | None  # shared stretches have none


class AttemptList:
    """Going through all of them is slow once some are packed. `notable`, `failed` and `add_time` aren't."""

    def __init__(self) -> None:
        self.recent: list[Attempt] = []  # those that are not packed
        self.packed = 0
        self._blocks: list[_Block] = []
        self._notable: list[Attempt] = []
        self._records: dict[Callable[[Attempt], float], float] = {_told_seconds: 0.0, attrgetter("highest_seen"): 0.0}
        self._in_use: WeakValueDictionary[int, Attempt] | None = None  # by index, so that each stays one object

    def __len__(self) -> int:
        return self.packed + len(self.recent)

    def __getitem__(self, index: int) -> Attempt:
        index += len(self) * (index < 0)
        if index >= self.packed:
            return self.recent[index - self.packed]
        if index < 0:
            raise IndexError(index)
        block = self._blocks[bisect_right(self._blocks, index, key=itemgetter(0)) - 1]
        return self._revived(index, _rows_in(block.rows)[index - block.first])

    def __iter__(self) -> Iterator[Attempt]:
        for block in self._blocks:
            yield from self._attempts_in(block)
        yield from self.recent

    def __reversed__(self) -> Iterator[Attempt]:
        return map(self.__getitem__, reversed(range(len(self))))

    def _attempts_in(self, block: _Block) -> list[Attempt]:
        return [self._revived(index, row) for index, row in enumerate(_rows_in(block.rows), block.first)]

    def _revived(self, index: int, row: tuple[Any, ...]) -> Attempt:
        assert self._in_use is not None
        return self._in_use.get(index) or self._in_use.setdefault(index, Attempt(*row))

    def part(self, first: int, end: int | None = None) -> list[Attempt]:
        """By index."""
        first, end = max(0, first), len(self) if end is None else max(0, end)
        if first >= self.packed:
            return self.recent[first - self.packed : max(first, end) - self.packed]
        return [self[index] for index in range(first, min(end, len(self)))]

    def count_before(self, t: float) -> int:
        """How many began before then."""
        if not self._blocks or (self.recent and self.recent[0].start < t):
            return self.packed + bisect_left(self.recent, t, key=_start_of)
        if not (number := bisect_left(self._blocks, t, key=_start_of)):
            return 0
        block = self._blocks[number - 1]
        return block.first + bisect_left(_rows_in(block.rows), t, key=_start_in)

    def latest_before(self, t: float, most: int = 1) -> list[Attempt]:
        end = self.count_before(t)
        return self.part(end - most, end)

    @property
    def results(self) -> list[PackedResults]:
        """Of the packed ones."""
        return [each.results for each in self._blocks if each.results]

    def results_from(self, index: int) -> Iterator[list[AttemptResult]]:
        """Of the packed ones from that one on, a block at a time."""
        first = bisect_right(self._blocks, index, key=itemgetter(0)) - 1
        for block in self._blocks[first:] if index < self.packed else ():
            earlier = len(_whole_tests(self.part(block.first, index))) if index > block.first else 0
            yield results_in(block.results.tests)[earlier:] if block.results else []

    @property
    def notable(self) -> list[Attempt]:
        """At least all that `is_notable`, and those that set a record for time or memory."""
        return self._notable + self.recent

    def heaviest_before(self, t: float) -> list[Attempt]:
        """Among others. The record of the block that has `t` may have come too late."""
        blocks = [each for each in self._blocks if each.start < t <= each.end]
        return [each for each in chain(self.notable, *map(self._attempts_in, blocks)) if each.start < t]

    def failed(self) -> Iterator[Attempt]:
        packed = (it for each in self._blocks if each.has_failures for it in self._attempts_in(each))
        return (each for attempts in (packed, self.recent) for each in attempts if each.outcome == "failed")

    def add_time(self, spent: TimeSpent, until: float) -> None:
        """Without the stretches that tests shared."""
        for block in self._blocks:
            if block.end <= until:
                spent.add(block.spent)
            elif block.start <= until:
                spent.count(_whole_tests(self._attempts_in(block)), until)
        spent.count(_whole_tests(self.recent), until)

    def pack(self, number: int, results: PackedResults | None) -> None:
        """The oldest, which have all ended."""
        attempts = self.recent[:number]
        end = max(each.end or each.start for each in attempts)
        spent = TimeSpent().count(_whole_tests(attempts), end)
        spent.by_family = Counter(dict(spent.by_family.most_common(_SLOWEST_FAMILIES)))
        has_failures = "failed" in map(attrgetter("outcome"), attempts)
        block = _Block(
            self.packed, attempts[0].start, end, pack([*map(_row_of, attempts)]), has_failures, spent, results
        )
        records = self._new_records(attempts)
        self._notable += [each for each in attempts if each.is_notable or each in records]
        self._blocks.append(block)
        references = [*map(ref, attempts)]
        del self.recent[:number], attempts
        self.packed += number
        self._in_use = self._in_use or WeakValueDictionary()
        self._in_use.update((index, it) for index, each in enumerate(references, block.first) if (it := each()))

    def _new_records(self, attempts: list[Attempt]) -> list[Attempt]:
        found = []
        for measure, best in self._records.items():
            if measure(highest := max(attempts, key=measure)) > best * _NEW_RECORD:
                self._records[measure] = measure(highest)
                found.append(highest)
        return found


def _told_seconds(attempt: Attempt) -> float:
    return attempt.told_seconds or 0


def _whole_tests(attempts: list[Attempt]) -> list[Attempt]:
    return [each for each in attempts if not each.sharers]


@lru_cache(1)
def _decoder() -> msgspec.msgpack.Decoder[list[tuple[Any, ...]]]:
    types = get_type_hints(Attempt)
    return msgspec.msgpack.Decoder(list[tuple[tuple(types[each] for each in _FIELDS)]])  # type: ignore[misc]


@lru_cache(4)
def _rows_in(data: bytes) -> list[tuple[Any, ...]]:
    return unpack(data, _decoder())
