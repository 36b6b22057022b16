"""Every test of a report, whether or not they are packed."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from operator import attrgetter

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from civitals.monitor.model.packed import PackedTests, unpack
from civitals.monitor.model.report import AttemptResult, Report

start_of = attrgetter("at_seconds", "worker")  # the order of a report's tests
_decoder = msgspec.msgpack.Decoder(list[AttemptResult])


def results_in(block: PackedTests) -> list[AttemptResult]:
    return unpack(block.results, _decoder)


def in_order(blocks: Iterable[PackedTests]) -> Iterator[AttemptResult]:
    """A block is opened only when its time has come, so at most one for each live worker is open."""
    waiting: list[AttemptResult] = []
    for block in blocks:
        due = bisect_left(waiting, start_of(block), key=start_of)
        yield from waiting[:due]
        waiting = sorted(waiting[due:] + results_in(block), key=start_of)
    yield from waiting


def each_test(report: Report) -> Iterator[AttemptResult]:
    return in_order(report.packed.blocks) if report.packed else iter(report.tests)


def blocks_reaching(blocks: list[PackedTests], least: dict[str, float]) -> list[PackedTests]:
    """Those in which any of those fields of `Figures` does."""
    return [each for each in blocks if any(each.most[name] >= amount for name, amount in least.items())]


def tests_reaching(report: Report, least: dict[str, float]) -> Iterator[AttemptResult]:
    """And maybe others."""
    return in_order(blocks_reaching(report.packed.blocks, least)) if report.packed else iter(report.tests)


def unpacked(report: Report) -> Report:
    return replace(report, tests=list(each_test(report)), packed=UNSET) if report.packed else report


def with_blocks(report: Report, blocks: list[PackedTests]) -> Report:
    return replace(report, packed=replace(report.packed, blocks=blocks)) if report.packed else report


def tally(report: Report) -> Counter[str]:
    """Each test once, by its last attempt."""
    if report.packed:
        return Counter(report.packed.outcomes)
    return Counter({test.id: test.outcome for test in report.tests}.values())
