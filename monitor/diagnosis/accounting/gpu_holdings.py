"""Who held a GPU's memory at one moment, from one worker's point of view."""

from collections.abc import Iterator

from civitals.monitor.diagnosis.accounting import gpu_notes
from civitals.monitor.diagnosis.accounting.gpu_ledgers import (
    beyond_pools,
    pool_ledger,
    pools_on,
    restore_what_was_freed_since,
)
from civitals.monitor.diagnosis.accounting.holdings import describe_worker, sort_processes, worker_holding
from civitals.monitor.diagnosis.accounting.shares import Holding, ledger_holdings, scaled_to
from civitals.monitor.model.case_ids import family
from civitals.monitor.model.units import duration, size
from civitals.monitor.timeline.gpu_allocators import Pool
from civitals.monitor.timeline.gpus import Occupancy
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.spans import Span
from civitals.monitor.timeline.worker import Worker

CONTEXT = "its GPU context"
UNLISTED = "processes that can't be seen from here"
_TOO_SOON_FOR_A_CONTEXT = 1.0
_SMALLEST_UNLISTED = 0.03  # of the device; an older driver doesn't say what it keeps for itself


def pool_holdings(
    worker: Worker, pool: Pool, t: float, allocated: int, reserved: int, refused: bool = False
) -> list[Holding]:
    """A pool that has `refused` a request gave up all the cache that it could first."""
    ledger, victim, stats = pool_ledger(pool, t, "allocated"), worker.activity_at(t).span, pool.stats_at(t)
    if refused:
        restore_what_was_freed_since(pool, t, ledger, allocated)
    ledger.change(worker.requester(t), allocated - ledger.total, t)
    holdings = [gpu_notes.for_live(each, pool, worker) for each in ledger_holdings(ledger, victim)]
    unallocated = max(0, reserved - allocated)
    pinned = unallocated if refused else min(unallocated, stats.pinned or 0)
    cache = _cache(pool, t, unallocated - pinned, ledger.held)
    fragments = _shared_out("fragmentation", pinned, pool_ledger(pool, t, "pinned").held, pool, t)
    return [
        *holdings,
        *(each._replace(remedy=gpu_notes.for_cache(each, pool, victim)) for each in cache),
        *(each._replace(remedy=gpu_notes.for_fragmentation(each, pool)) for each in fragments),
    ]


def _cache(pool: Pool, t: float, amount: int, live: dict[Span, int]) -> list[Holding]:
    if pool.opened.library == "jax":  # its pool is taken whole, by whichever test comes first
        return [Holding("cache", "harness", "JAX's memory pool", amount, Span("harness", "", t))]
    growers = {span: held - live.get(span, 0) for span, held in pool_ledger(pool, t, "reserved").held.items()}
    return _shared_out("cache", amount, growers, pool, t)


def _shared_out(share: str, amount: int, weights: dict[Span, int], pool: Pool, t: float) -> list[Holding]:
    holdings = [
        Holding(share, span.type, family(span.name) or "?", weight, span)
        for span, weight in weights.items()
        if weight > 0
    ]
    holdings = scaled_to(amount, holdings)
    if holdings:
        top = max(range(len(holdings)), key=lambda index: holdings[index].amount)
        holdings[top] = holdings[top]._replace(note=gpu_notes.subtest_note(pool, holdings[top].span, t, "reserved"))
    rest = amount - sum(each.amount for each in holdings)
    return [*holdings, Holding(share, "harness", "the allocator's cache", rest, Span("harness", "", t))]


def process_holdings(job: Job, worker: Worker, device: str, t: float, capacity: int, now: int | None) -> list[Holding]:
    """The worker's process, apart from its pools."""
    context, ledger = beyond_pools(job, worker, device, t, capacity, now)
    holdings = ledger_holdings(ledger, worker.activity_at(t).span)
    if ledger.in_doubt:
        note = f"memory outside PyTorch and JAX grew between two polls, during one of: {', '.join(ledger.suspects)}"
        holdings = [each._replace(note=note) if each.note else each for each in holdings]
    return [Holding("harness", "harness", CONTEXT, context, worker.harness), *holdings]


def other_holdings(
    job: Job, worker: Worker | None, device: str, t: float, seen: Occupancy, room: int, known: int
) -> list[Holding]:
    """All but the worker's own process. Together they had at most `room`, and at least what is `known`."""
    holdings = list(_members(job, worker, device, t, seen))
    holdings += scaled_to(max(0, room - _total(holdings)), list(_neighbours(job, device, t, seen)))
    rest = known - _total(holdings)
    unseen = _unlisted_siblings(job, worker, device, t, seen)
    note = "the driver doesn't say which worker holds how much, so they are taken to hold the same"
    for sibling in unseen if rest > 0 else ():
        holding = Holding("parallelism", "worker", describe_worker(sibling, t), rest // len(unseen), worker=sibling)
        holdings.append(holding._replace(running=sibling.activity_at(t).victim, note=note * bool(unseen[1:])))
    return holdings


def _total(holdings: list[Holding]) -> int:
    return sum(each.amount for each in holdings)


def _members(job: Job, worker: Worker | None, device: str, t: float, seen: Occupancy) -> Iterator[Holding]:
    sizes = {process: held or 0 for process, held in seen.members.items()}
    if not job.workers:
        yield from (Holding("test", "job", job.started.identity.name, held) for held in sizes.values())
        return
    _, siblings, rest = sort_processes(sizes, worker, t)
    yield from rest
    for sibling, held in siblings.items():
        pools = pools_on(job, sibling, device, t) if sibling.runs_tests else []
        idle = scaled_to(held, [each for pool in pools for each in _idle_cache(sibling, pool, t)])
        yield from (*idle, worker_holding(sibling, held - _total(idle), t))


def _idle_cache(sibling: Worker, pool: Pool, t: float) -> list[Holding]:
    """What another worker kept cached throughout the test that it was running, and could have given back."""
    stats, move = pool.stats_at(t), pool.next_after(t)
    move = move if move and move.since <= t else None
    most = move.highest_peak if move else stats.allocated
    if most is None or (sibling.usage.read_at < t and not sibling.exit) or (move and move.retries):
        return []
    reserved = min(stats.reserved, move.after.reserved) if move else stats.reserved
    cache = _cache(pool, t, max(0, reserved - most - (stats.pinned or 0)), pool_ledger(pool, t, "allocated").held)
    return [each._replace(remedy=gpu_notes.for_cache(each, pool, None, True), span=None) for each in cache]


def _neighbours(job: Job, device: str, t: float, seen: Occupancy) -> Iterator[Holding]:
    """A pid that means nothing here may be one of the job's own, unless it was there before the job was."""
    before = occupancy_before_the_job(job, device)
    for pid, held in seen.others.items():
        if tenant := job.gpus.tenants.get(pid):
            name, origin = f"{tenant.name} (pid {pid})", tenant.origin
            age = job.started.t - tenant.started
            note = f"{name} started {duration(abs(age))} {'before' if age > 0 else 'after'} this job"
            if origin:
                note += f", in job {origin.job_id}, which {'was running too' if tenant.job_is_running else 'had ended'}"
                name = f"{origin.job_name} ({origin.starter})" if origin.starter else origin.job_name
            remedy = gpu_notes.for_neighbour(pid, tenant)
            holding = Holding("neighbour", "job" if origin else "process", name, held or 0, note=note, remedy=remedy)
            yield holding._replace(is_one_process=not origin)
        elif before and pid in before.others:
            name = f"pid {pid} of the host"
            yield Holding("neighbour", "process", name, held or 0, remedy=gpu_notes.for_neighbour(pid, None))
    if before and before.used and before.capacity:
        unlisted = before.used - sum(filter(None, before.others.values()))
        if seen.used is not None:  # they may have gone since
            unlisted = min(unlisted, seen.used - sum(filter(None, (*seen.others.values(), *seen.members.values()))))
        if unlisted > _SMALLEST_UNLISTED * before.capacity:
            note = f"{size(before.used)} of the device was in use before this job began"
            yield Holding("neighbour", "process", UNLISTED, unlisted, note=note, remedy=gpu_notes.FOR_UNLISTED)


def occupancy_before_the_job(job: Job, device: str) -> Occupancy | None:
    first = job.gpus.first
    if first is None or device not in first.devices or first.devices[device].members:
        return None
    soon = job.started.t + _TOO_SOON_FOR_A_CONTEXT
    return first.devices[device] if first.t < max(soon, job.workers[0].header.t if job.workers else 0) else None


def _unlisted_siblings(job: Job, worker: Worker | None, device: str, t: float, seen: Occupancy) -> list[Worker]:
    """Other workers that the driver gives no figure for, if there is nobody else that the rest could belong to."""
    on_device = [
        each
        for each in job.workers
        if each is not worker and each.process and each.process.alive_at(t) and not seen.members.get(each.process)
        if each.process in seen.members or pools_on(job, each, device, t)
    ]
    before = occupancy_before_the_job(job, device)
    strangers = [pid for pid, held in seen.others.items() if not (before and pid in before.others and held)]
    foreign_pids = not seen.members and not any(pid in job.gpus.tenants for pid in strangers)
    return on_device if not strangers or (foreign_pids and len(strangers) <= len(on_device) + 1) else []
