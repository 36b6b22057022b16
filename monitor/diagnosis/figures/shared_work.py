"""The work that falls on whichever test happens to need it first, or last."""

import heapq

from civitals.monitor.model.report import MAX_SHARED, SharedUse
from civitals.monitor.model.units import MIB
from civitals.monitor.timeline.spans import Attempt, Span
from civitals.monitor.timeline.worker import Worker

_HEAVY_FILE = 16 * MIB  # as for a module


def shared_work(worker: Worker) -> dict[Attempt, tuple[float, int]]:
    """The seconds and bytes of shared fixtures and first imports."""
    imports = dict.fromkeys(each.owner for each in worker.usage.changes if each.owner.role == "import")
    found: dict[Attempt, tuple[float, int]] = {}
    covered_until = 0.0
    for start, end, memory in sorted(each for span in (*worker.fixtures.spans, *imports) for each in _stretches(span)):
        attempt = worker.activity_at((start + end) / 2).span
        if isinstance(attempt, Attempt):
            seconds, held = found.get(attempt, (0.0, 0))
            found[attempt] = round(seconds + max(0.0, end - max(start, covered_until)), 6), held + max(0, memory)
        covered_until = max(covered_until, end)  # one may be inside another
    for fixture in worker.fixtures.spans:  # building it may have taken more than it keeps
        attempt = worker.activity_at(fixture.end or fixture.start).span
        if isinstance(attempt, Attempt) and attempt in found and attempt.first and attempt.peak_was_reset:
            seconds, held = found[attempt]
            found[attempt] = seconds, max(held, fixture.peak - attempt.first.memory)
    return found


def _stretches(span: Span) -> list[tuple[float, float, int]]:
    setup = [(span.start, span.end, span.memory)] if span.end else []
    return setup + ([(span.teardown_at, span.released, 0)] if span.teardown_at and span.released else [])


def heaviest_shared(workers: list[Worker]) -> list[SharedUse]:
    """Each by the worker or the time in which it took most."""
    found: dict[tuple[str, str], SharedUse] = {}
    for worker in workers:
        imports = dict.fromkeys(each.owner for each in worker.usage.changes if each.owner.module)
        files = worker.collections if worker.framework.retained_memory_is_reliable else []
        before = None
        for span in (*worker.fixtures.spans, *imports, *(each for each in files if each.memory >= _HEAVY_FILE)):
            attempt = worker.activity_at(span.end or span.start).span
            growth, seconds = span.memory, round((span.end or span.start) - span.start, 6)
            if (
                span.peak
                and isinstance(attempt, Attempt)
                and attempt.first
                and attempt.peak_was_reset
                and attempt is not before
            ):
                growth = max(growth, span.peak - attempt.first.memory)  # a later one's peak includes this one's
            before, growth = attempt, max(0, growth)
            use = SharedUse("fixture", span.name, growth, max(0, span.memory), seconds, span.scope or None)
            if span.type != "fixture":
                use.type, use.name = "import", span.module or span.name
                use.scope = "session" if span.role == "import" else None
            if growth >= found.get((use.type, use.name), use).memory_growth_bytes and (span.scope or growth >= MIB):
                found[use.type, use.name] = use
    return heapq.nlargest(MAX_SHARED, found.values(), key=lambda each: each.memory_growth_bytes)
