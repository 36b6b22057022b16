"""What each GPU held over time.

An allocator is read only at tests' boundaries, and the driver a few times a second, so either alone can show an empty
device at the moment that it ran out. Each fills in for the other here, and an error's own figures for both.
"""

import heapq
import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from operator import itemgetter
from statistics import median_low

from civitals.monitor.diagnosis.evidence.gpu_refusals import Refusal, place
from civitals.monitor.model.marks import moment_of
from civitals.monitor.timeline.gpu_allocators import Pool
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.series import Series
from civitals.monitor.timeline.steps import Step
from civitals.monitor.timeline.worker import Process, Worker

_MAX_REFUSALS = 200  # of a worker
_MARGIN = 0.001  # on either side of a refusal, since a finding's time is rounded to that
_POLL_SECONDS = 0.3
_Point = tuple[float, tuple[float, ...]]  # when, and the amounts from then on
_Sighting = tuple[float, int]  # when, and all that a process had on a device


def gpu_curves(job: Job, step: Step) -> Iterator[tuple[str, str, Series]]:
    """Each with its device and its name."""
    workers = job.workers_of(step)
    refusals = sorted((each for worker in workers for each in _refusals_of(job, worker)), key=lambda each: each.t)
    sightings, pools = _sightings(job, refusals), defaultdict[str, list[Iterator[_Point]]](list)
    for worker in workers:
        gone_at = worker.process.gone_at if worker.process else None
        ends = {pool: span.end for span, forked in worker.pools.forked.items() for pool in forked}
        for pool in (each for each in worker.pools.all() if each.moves):
            device, end = job.gpus.device_of(pool.opened), ends.get(pool) or gone_at
            points = _as_read(pool, sightings.get((worker.process, device), []), end)
            errors = [(each.t, each.error) for each in refusals if each.pool is pool]
            said = [(t, t + _MARGIN, (error.allocated or 0, error.reserved or 0)) for t, error in errors]
            pools[device].append(_highest(points, _pulses(said)) if said else points)
    used = {job.gpus.device_of(pool.opened) for worker in job.workers for pool in worker.pools.all()}
    polled = (used | {device for _, device in job.gpus.users}) & job.gpus.cards.keys()
    for device in dict.fromkeys([*pools, *sorted(polled)]):
        allocated, reserved = _totals(pools[device])
        refused = [each for each in refusals if each.device == device]
        requests = [(each.t, each.t + _MARGIN, (each.error.requested,)) for each in refused if each.error.requested]
        yield from ((device, "allocated", allocated), (device, "reserved", reserved))
        yield device, "refused", _series(_pulses(requests))
        if device in polled:
            yield device, "device", _in_use(job, device, reserved, refused)


def _refusals_of(job: Job, worker: Worker) -> Iterator[Refusal]:
    """Only those that an allocator bears out: tests print such errors, and mocks raise them."""
    marks = (each.mark for each in worker.pools.errors[:_MAX_REFUSALS] if not each.mark.error.fault)
    return filter(lambda each: each.pool, (place(job, worker, mark.error, moment_of(mark)) for mark in marks))


def _sightings(job: Job, refusals: list[Refusal]) -> dict[tuple[Process | None, str | None], list[_Sighting]]:
    """By process and device. PyTorch's error lists the other processes too."""
    views = [(t, *each) for level in job.gpus.levels for each in level.devices.items() for t in (level.t, level.until)]
    views += [(each.t - _MARGIN, each.device or "", each.seen) for each in refusals if each.error.processes]
    found: dict[tuple[Process | None, str | None], list[_Sighting]] = {}
    for t, device, seen in sorted(views, key=itemgetter(0)):
        for process, held in seen.members.items():
            if held:
                found.setdefault((process, device), []).append((t, held))
    return found


def _as_read(pool: Pool, sightings: list[_Sighting], end: float | None) -> Iterator[_Point]:
    """Allocated and reserved. A peak is put where it was first seen, or else half way through the unseen time."""
    times, context = [t for t, _ in sightings], _context(pool, sightings)
    for move in pool.moves:
        before, unseen = move.before, (move.since, move.t)
        peak, most = max(move.lowest_peak, before.allocated), max(move.reserved_peak, before.reserved)
        during = (
            sightings[bisect_right(times, move.since) : bisect_left(times, move.t)] if most > before.reserved else []
        )
        for t, held in during:
            if held - context >= most:
                unseen = t, t
                break
            unseen, taken = (t, move.t), max(0, held - context - before.reserved)
            yield t, (min(peak, before.allocated + taken), before.reserved + taken)
        yield sum(unseen) / 2, (peak, most)
        yield move.t, (move.after.allocated, move.after.reserved)
    if end:
        yield max(end, pool.moves[-1].t + 1e-6), (0, 0)


def _context(pool: Pool, sightings: list[_Sighting]) -> int:
    """What the process usually held beside the pool."""

    def most_at(t: float) -> int:
        move = pool.next_after(t)
        return move.reserved_peak if move and move.since <= t else pool.stats_at(t).reserved

    return median_low([rest for t, held in sightings if (rest := held - most_at(t)) > 0] or [0])


def _totals(pools: list[Iterator[_Point]]) -> tuple[Series, Series]:
    allocated, reserved = Series(), Series()
    latest, total_allocated, total_reserved = [(0.0, 0.0)] * len(pools), 0.0, 0.0
    for (t, (now_allocated, now_reserved)), index in _in_order(pools):
        total_allocated += now_allocated - latest[index][0]
        total_reserved += now_reserved - latest[index][1]
        latest[index] = now_allocated, now_reserved
        allocated.add(t, total_allocated)
        reserved.add(t, total_reserved)
    return allocated, reserved


def _in_use(job: Job, device: str, reserved: Series, refusals: list[Refusal]) -> Series:
    """By everyone. Until the next poll, it is at least what an error said, and what the job's allocators took."""
    levels = job.gpus.levels
    polls = ((each.t, (seen.used,)) for each in levels if (seen := each.devices.get(device)) and seen.used is not None)

    def next_poll(t: float) -> float:
        index = bisect_right(levels, t, key=lambda level: level.since)
        return min(levels[index].t if index < len(levels) else math.inf, t + _POLL_SECONDS)

    said = [(each.t, next_poll(each.t), (each.seen.used,)) for each in refusals if each.seen.used]
    taken = [(t + _MARGIN, next_poll(t), (amount,)) for t, amount in zip(reserved.times, reserved.values, strict=True)]
    return _series(_highest(polls, _pulses(said), _pulses(taken)))


def _pulses(stretches: Sequence[tuple[float, float, tuple[float, ...]]]) -> Iterator[_Point]:
    """Each stretch's amounts from just before its start to its end, and nothing in between."""
    for index, (start, end, amounts) in enumerate(stretches, 1):
        yield start - _MARGIN, amounts
        if index == len(stretches) or end < stretches[index][0] - _MARGIN:
            yield end, (0,) * len(amounts)


def _highest(*curves: Iterable[_Point]) -> Iterator[_Point]:
    latest: dict[int, tuple[float, ...]] = {}
    for (t, amounts), index in _in_order(curves):
        latest[index] = amounts
        yield t, tuple(map(max, zip(*latest.values(), strict=True)))


def _in_order(curves: Iterable[Iterable[_Point]]) -> Iterator[tuple[_Point, int]]:
    """Each point with the index of its curve."""
    numbered = (zip(each, repeat(index)) for index, each in enumerate(curves))
    return iter(heapq.merge(*numbered, key=lambda each: each[0][0]))


def _series(points: Iterable[_Point]) -> Series:
    series = Series()
    for t, (amount,) in points:
        series.add(t, amount)
    return series
