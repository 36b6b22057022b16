"""The work that falls on whichever test happens to need it first, or last."""

import heapq
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from civitals.monitor.model.report import MAX_SHARED, SharedUse
from civitals.monitor.model.units import MIB
from civitals.monitor.timeline.spans import Attempt, Span
from civitals.monitor.timeline.worker import Worker

_HEAVY_FILE = 16 * MIB  # as for a module
_SECONDS_TO_BE_SEEN_GONE = 0.25


class _Taken(NamedTuple):
    growth: int
    retained: int
    reached: int  # above the start of the test that it fell on


def _taken_by_each(worker: Worker, until: float = math.inf, also: Iterable[Span] = ()) -> dict[Span, _Taken]:
    """By each shared fixture and first import since the packed tests. Building one may take more than it keeps."""
    changes = worker.usage.changes[worker.usage.merged :]
    imports = dict.fromkeys(each.owner for each in changes if each.owner.role == "import")
    spans = (each for each in (*worker.fixtures.recent, *imports) if worker.packed_until <= each.start < until)
    found: dict[Span, _Taken] = {}
    before, held, in_helpers, peak = None, 0, 0, 0
    for span in sorted(dict.fromkeys((*spans, *also)), key=lambda each: each.end or each.start):
        attempt, own = worker.activity_at(((span.end or span.start) + span.start) / 2).span, max(0, span.memory)
        if attempt is not before:
            before, held, in_helpers, peak = attempt, 0, 0, 0
        growth = own
        if isinstance(attempt, Attempt) and attempt.first and attempt.peak_was_reset and span.peak > peak + MIB:
            growth, peak = max(own, span.peak - attempt.first.memory - held), span.peak  # it set a new record
        helpers, ready = worker.helpers.get(span, ()), (span.end or span.start) + _SECONDS_TO_BE_SEEN_GONE
        lasting = sum(each.own_size for each in helpers if each.outlived(ready))
        growth += lasting + max((each.own_size for each in helpers if not each.outlived(ready)), default=0)
        found[span] = _Taken(growth, own + lasting, held + in_helpers + growth)
        held, in_helpers = held + own, in_helpers + lasting
    return found


def shared_work(worker: Worker, until: float = math.inf) -> dict[Attempt, tuple[float, int]]:
    """The seconds and bytes of shared fixtures and first imports."""
    found: dict[Attempt, tuple[float, int]] = {}
    covered_until = 0.0
    stretches = [(each.start, each.end, it.reached) for each, it in _taken_by_each(worker, until).items() if each.end]
    stretches += [
        (each.teardown_at, each.released, 0)
        for each in worker.fixtures.recent
        if each.teardown_at and each.released and worker.packed_until <= each.teardown_at < until
    ]
    for start, end, memory in sorted(stretches):
        attempt = worker.activity_at((start + end) / 2).span
        if isinstance(attempt, Attempt):
            seconds, held = found.get(attempt, (0.0, 0))
            found[attempt] = round(seconds + max(0.0, end - max(start, covered_until)), 6), max(held, memory)
        covered_until = max(covered_until, end)  # one may be inside another
    return found


def shared_until(worker: Worker, until: float) -> list[SharedUse]:
    """The heaviest of its tests' time."""
    uses = list(_uses(_taken_by_each(worker, until)))
    return _heaviest([*worker.packed_shared, *uses]) if uses else worker.packed_shared


def heaviest_shared(workers: list[Worker]) -> list[SharedUse]:
    found: list[SharedUse] = []
    for worker in workers:
        loading = dict.fromkeys(each.owner for each in worker.usage.changes if each.owner.role == "loading")
        files = worker.collections if worker.framework.retained_memory_is_reliable else []
        early = (*loading, *(each for each in files if each.memory >= _HEAVY_FILE))
        taken = _taken_by_each(worker, also=worker.helpers)  # a server may go on loading after its fixture is packed
        taken |= {each: _Taken(max(0, each.memory), max(0, each.memory), 0) for each in early}
        found += (*worker.packed_shared, *_uses(taken))
    return _heaviest(found)


def _uses(taken: dict[Span, _Taken]) -> Iterator[SharedUse]:
    for span, (growth, retained, _) in taken.items():
        seconds = round((span.end or span.start) - span.start, 6)
        use = SharedUse("fixture", span.name, growth, retained, seconds, span.scope or None)
        if span.type != "fixture":
            use.type, use.name = "import", span.module or span.name
            use.scope = "session" if span.role == "import" else None
        if span.scope or growth >= MIB:
            yield use


def _heaviest(uses: Iterable[SharedUse]) -> list[SharedUse]:
    """Each by the worker or the time in which it took most."""
    found: dict[tuple[str, str], SharedUse] = {}
    for use in uses:
        if use.memory_growth_bytes >= found.get((use.type, use.name), use).memory_growth_bytes:
            found[use.type, use.name] = use
    return heapq.nlargest(MAX_SHARED, found.values(), key=lambda each: each.memory_growth_bytes)
