"""Warns of a step that got through, but strained a GPU or left something on it."""

from collections.abc import Iterator
from typing import NamedTuple

from civitals.monitor.diagnosis.accounting.gpu_holdings import other_holdings, pool_holdings, process_holdings
from civitals.monitor.diagnosis.accounting.gpu_ledgers import pools_on
from civitals.monitor.diagnosis.accounting.gpu_notes import describe_device
from civitals.monitor.diagnosis.accounting.resources import GPU_MEMORY
from civitals.monitor.diagnosis.accounting.shares import UNEXPLAINED, Split, span_holding
from civitals.monitor.diagnosis.accounting.shortage import Shortage
from civitals.monitor.diagnosis.advice import summaries
from civitals.monitor.diagnosis.detectors.warning_rules import has_run_out
from civitals.monitor.diagnosis.evidence.facts import Facts
from civitals.monitor.model.case_ids import family
from civitals.monitor.model.report import Contributor, Finding
from civitals.monitor.model.units import count, size
from civitals.monitor.timeline.gpu_allocators import Move
from civitals.monitor.timeline.gpus import Occupancy
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.spans import Attempt
from civitals.monitor.timeline.steps import Step
from civitals.monitor.timeline.worker import Process, Worker

_NEAR = 0.9
_OUR_PART = 0.25


class _Moment(NamedTuple):
    worker: Worker | None
    device: str
    t: float
    seen: Occupancy
    capacity: int


def detect_retries(facts: Facts, found: list[Finding]) -> Iterator[Finding]:
    """Every OOM counts a retry too, and one that a test provoked and caught is no pressure."""
    job, ignored = facts.job, facts.ignored
    flushes = [
        (move, pool, worker)
        for worker in facts.workers
        for pool in worker.pools.all()
        if pool.retries
        for move in pool.moves
        if move.retries and not move.ooms and not ignored.covers("allocator_pressure", "retries", move.owner.name)
    ]
    if not flushes or has_run_out("gpu_memory", found):
        return
    move, pool, worker = min(flushes, key=lambda each: each[0].t)
    cached = move.before.reserved - move.before.allocated
    summary = "An allocation succeeded only after PyTorch had emptied its cache and tried again."
    advice = f"Call torch.{pool.opened.backend}.empty_cache() between its large allocations and those before them"
    advice += "." if pool.opened.expandable else ", or set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."
    finding = summaries.unknown("allocator_pressure", summary, advice, job, worker, _inside(move))
    finding.add_to_summary(
        f"{size(cached)} was cached when the test began." * bool(cached),
        "A retry stalls the GPU, and another process or library in need of the room would have failed.",
    )
    finding.cause, finding.severity, finding.unit = "retries", "warning", "count"
    split = Split(
        (span_holding(each.owner, each.retries, None)._replace(share="retries") for each, _, _ in flushes), None
    )
    finding.contributors = split.contributors("retries")
    finding.evidence.append(f"the allocator retried {count(split.total, 'time')} in this step")
    yield finding


def _inside(move: Move) -> float:
    """A moment of its test's call, if it covers that."""
    owner = move.owner
    return max(move.since, min(move.t, getattr(owner, "call_at", None) or owner.start)) + 1e-6


def detect_full_devices(facts: Facts, found: list[Finding]) -> Iterator[Finding]:
    """A cache that fills a device is harmless until something else needs the room."""
    job, full = facts.job, []
    for moment in () if has_run_out("gpu_memory", found) else _fullest_moments(job, facts.scope):
        split, cached = _split_at(job, moment)
        allocated = split.total - split.shares.get("neighbour", 0) - split.shares[UNEXPLAINED]
        ours = max(allocated, sum(filter(None, moment.seen.members.values())))
        shared = len(moment.seen.members) + len(moment.seen.others) > 1
        if split.total < _NEAR * moment.capacity or ours < _OUR_PART * moment.capacity:
            continue
        in_cache = split.leading in ("cache", "fragmentation")
        if split.total - cached < _NEAR * moment.capacity and not (in_cache and (shared or split.leading != "cache")):
            continue
        part = split.total / moment.capacity
        what = f"{describe_device(job, moment.device, moment.capacity)} was {part:.0%} full."
        kind, cause = ("allocator_pressure", split.leading) if in_cache else ("near_limit", "gpu_memory")
        finding = summaries.finding(
            kind, what, Shortage(job, moment.worker, moment.t, GPU_MEMORY, split, moment.capacity), cause
        )
        finding.severity = "warning"
        full.append((part, finding))
    if full:
        yield max(full, key=lambda each: each[0])[1]


def _fullest_moments(job: Job, step: Step) -> Iterator[_Moment]:
    """For each device by the polls, and for each pool by its peak, which no spike escapes."""
    workers = job.workers_of(step)
    fullest: dict[str, _Moment] = {}
    for level in job.gpus.between(step.started.t, job.end_of(step)):
        for device, seen in level.devices.items():
            most = fullest[device].seen.used or 0 if device in fullest else 0
            ours = [each for each in seen.members if job.is_in(each, step)]
            if ours and seen.capacity and (seen.used or 0) > max(most, _NEAR * seen.capacity):
                worker = max(ours, key=lambda each: seen.members[each] or 0).worker
                fullest[device] = _Moment(worker, device, level.t, seen, seen.capacity)
    moments = list(fullest.values())
    for worker in workers:
        highest: dict[str, tuple[Move, int]] = {}
        for pool in worker.pools.all():
            move = max((each for each in pool.moves if not each.ooms), key=lambda each: each.lowest_peak, default=None)
            device, capacity = job.gpus.device_of(pool.opened), pool.opened.capacity
            least = highest[device][0].lowest_peak if device in highest else _OUR_PART * (capacity or 0)
            if move and capacity and move.lowest_peak > least:
                highest[device] = move, capacity
        for device, (move, capacity) in highest.items():
            polls = [each.devices[device] for each in job.gpus.around(move.since, move.t) if device in each.devices]
            # Of the others, only those that were there throughout.
            seen = min(polls, key=lambda each: _others_than(worker, each), default=Occupancy(None, None, {}, {}))
            moments.append(_Moment(worker, device, _inside(move), seen._replace(used=None), capacity))
    return (each for each in moments if not _provoked_an_oom(job, each))


def _others_than(worker: Worker, seen: Occupancy) -> int:
    members = (held for each, held in seen.members.items() if each is not worker.process)
    return sum(filter(None, (*members, *seen.others.values())))


def _provoked_an_oom(job: Job, moment: _Moment) -> bool:
    pools = pools_on(job, moment.worker, moment.device, moment.t) if moment.worker else []
    return any((move := pool.next_after(moment.t)) and move.since <= moment.t and move.ooms for pool in pools)


def _split_at(job: Job, moment: _Moment) -> tuple[Split, int]:
    """With the worker's pools at their peak, and how much of the whole is only cached."""
    worker, device, t, seen, capacity = moment
    holdings = []
    for pool in pools_on(job, worker, device, t) if worker else ():
        move, stats = pool.next_after(t), pool.stats_at(t)
        allocated, reserved = stats.allocated, stats.reserved
        if move and move.since <= t:
            allocated, reserved = move.lowest_peak, max(move.lowest_peak, move.after.reserved)
        holdings += pool_holdings(worker, pool, t, allocated, reserved) if worker else []
    if worker:
        holdings += process_holdings(job, worker, device, t, capacity, None)
    own = sum(each.amount for each in holdings)
    holdings += other_holdings(job, worker, device, t, seen, max(0, (seen.used or capacity) - own), 0)
    total = min(capacity, seen.used or sum(each.amount for each in holdings))
    split = Split(holdings, total)
    return split, split.shares.get("cache", 0)


def left_on_gpus(job: Job, step: Step) -> dict[Process, int | None]:
    """The processes that outlived the job there, with what they hold."""
    latest = job.gpus.levels[-1] if job.gpus.levels else None
    if not (latest and step.ended and step is job.first_step) or step.stops or latest.until < step.ended.t:
        return {}
    left: dict[Process, int | None] = {}
    for seen in latest.devices.values():
        for process, held in seen.members.items():
            if process.gone_at is None:
                left[process] = (left.get(process) or 0) + held if held else left.get(process)
    return left


def detect_leftover_processes(facts: Facts, found: list[Finding]) -> Iterator[Finding]:
    left = left_on_gpus(facts.job, facts.scope)
    if not left:
        return
    process = max(left, key=lambda each: left[each] or 0)
    starter = process.starter if process.starter and process.starter.type != "harness" else None
    total = sum(filter(None, left.values()))
    others = f" and {count(len(left) - 1, 'other process')}" if len(left) > 1 else ""
    summary = f"{process}{others} outlived the job, holding {size(total) if total else 'memory'} on a GPU"
    summary += f". It was started by {starter.name}." if starter else ", which the next job will lack."
    advice = f"Make {starter.name} stop its child before it ends." if starter else "End it before the job does."
    finding = summaries.warning("leak", "gpu_memory", summary, advice, facts.job, process.started)
    finding.unit, finding.shares = "bytes", {"background": total} if total else {}
    largest = sorted(left, key=lambda each: -(left[each] or 0))[:10]
    finding.contributors = [_contributor(each, left[each]) for each in largest]
    yield finding


def _contributor(process: Process, held: int | None) -> Contributor:
    starter = process.starter
    if isinstance(starter, Attempt) or (starter and starter.type == "fixture"):
        return Contributor(starter.type, family(starter.name), held)
    return Contributor("process", str(process), held)
