"""The results of a step's tests. Those of a large job stay packed, and are unpacked a block at a time."""

import heapq
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain
from operator import attrgetter, itemgetter
from typing import get_args

from civitals.monitor.model.marks import Outcome
from civitals.monitor.model.packed import AllTests
from civitals.monitor.model.report import AttemptResult
from civitals.monitor.model.report_tests import blocks_reaching, in_order, start_of
from civitals.monitor.timeline.attempt_list import PackedResults

OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
_HASH_RANGES = range(-(1 << 63), 1 << 63, 1 << 60)  # one at a time takes a 16th of the room
_LISTED = 10  # of the heaviest by each measure
HEAVINESS: dict[str, Callable[[AttemptResult], float | None]] = {
    "weight": attrgetter("weight"),
    "peak": attrgetter("peak_memory_bytes"),
    "gpu_peak": attrgetter("gpu_peak_bytes"),
}


class Results:
    def __init__(self, plain: list[AttemptResult], packed: list[PackedResults]) -> None:
        """One of the two is empty."""
        self._plain = sorted(plain, key=start_of)
        self._packed = sorted(packed, key=lambda each: start_of(each.tests))
        self._blocks = [each.tests for each in self._packed]

    def __bool__(self) -> bool:
        return bool(self._plain or self._packed)

    def __iter__(self) -> Iterator[AttemptResult]:
        return chain(self._plain, in_order(self._blocks))

    def reaching(self, least: dict[str, float]) -> Iterable[AttemptResult]:
        """Any of those fields of `Figures`. There may be others among them."""
        return chain(self._plain, in_order(blocks_reaching(self._blocks, least)))

    @cached_property
    def listed(self) -> list[AttemptResult]:
        """All of them, or the heaviest if they are packed."""
        found: dict[object, AttemptResult] = {}
        for name, measure in HEAVINESS.items():
            blocks = heapq.nlargest(_LISTED, self._blocks, key=lambda each: each.most[name])
            heaviest = heapq.nlargest(_LISTED, in_order(sorted(blocks, key=start_of)), key=lambda it: measure(it) or 0)
            found |= {(each.at_seconds, each.worker, each.id): each for each in heaviest}
        return self._plain or sorted(found.values(), key=start_of)

    @property
    def packed(self) -> AllTests | None:
        return AllTests(dict(self.tally), self._blocks) if self._blocks else None

    @property
    def has_failures(self) -> bool:
        """In any attempt."""
        return any(each.outcome == "failed" for each in self._plain) or any(each.has_failures for each in self._blocks)

    @cached_property
    def tally(self) -> Counter[str]:
        """Each test once, by its last attempt."""
        codes: Counter[int] = Counter()
        for low in _HASH_RANGES if self._packed else ():
            hashes, starts, outcomes = self._with_hashes(low, low + _HASH_RANGES.step - 1)
            if len(set(hashes)) < len(hashes):
                in_time = sorted(zip(starts, hashes, outcomes, strict=True), key=itemgetter(0))
                outcomes = bytearray({name: code for _, name, code in in_time}.values())
            codes.update(outcomes)
        return Counter(self._plain_outcomes.values()) + Counter({OUTCOMES[code]: it for code, it in codes.items()})

    def last_outcome_of(self, test: str) -> Outcome | None:
        _, starts, outcomes = self._with_hashes(hash(test), hash(test))
        in_time = sorted(zip(starts, outcomes, strict=True), key=itemgetter(0))
        return OUTCOMES[in_time[-1][1]] if in_time else self._plain_outcomes.get(test)

    @cached_property
    def _plain_outcomes(self) -> dict[str, Outcome]:
        return {each.id: each.outcome for each in self._plain}

    def _with_hashes(self, low: int, high: int) -> tuple[list[int], list[float], bytearray]:
        """The packed attempts whose id has one from that range."""
        hashes, starts, outcomes = list[int](), list[float](), bytearray()
        for each in self._packed:
            part = slice(bisect_left(each.id_hashes, low), bisect_right(each.id_hashes, high))
            hashes += each.id_hashes[part]
            starts += each.starts[part]
            outcomes += each.outcomes[part]
        return hashes, starts, outcomes
