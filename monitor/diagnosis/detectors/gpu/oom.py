"""Explains a test that failed because a GPU's memory ran out."""

from collections.abc import Iterator
from functools import partial

from civitals.monitor.diagnosis.accounting import gpu_notes
from civitals.monitor.diagnosis.accounting.gpu_holdings import other_holdings, pool_holdings, process_holdings
from civitals.monitor.diagnosis.accounting.gpu_ledgers import pools_on
from civitals.monitor.diagnosis.accounting.gpu_notes import describe_device
from civitals.monitor.diagnosis.accounting.resources import GPU_MEMORY
from civitals.monitor.diagnosis.accounting.shares import UNEXPLAINED, Holding, Split, scaled_to, span_holding
from civitals.monitor.diagnosis.accounting.shortage import Shortage
from civitals.monitor.diagnosis.advice import summaries
from civitals.monitor.diagnosis.advice.steps import alone
from civitals.monitor.diagnosis.detectors.budget import examine
from civitals.monitor.diagnosis.evidence.facts import Facts
from civitals.monitor.diagnosis.evidence.gpu_refusals import Refusal, had_child, is_total_of, place
from civitals.monitor.model.case_ids import family
from civitals.monitor.model.gpu_marks import GpuError, GpuFailed
from civitals.monitor.model.marks import moment_of
from civitals.monitor.model.report import Finding
from civitals.monitor.model.units import MIB, count, size
from civitals.monitor.timeline.gpu_allocators import Pool
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.spans import Span
from civitals.monitor.timeline.worker import Worker

_FULL = 0.9  # a warm cache must not vouch for a mock
_MOSTLY_FULL = 0.7  # a child's last requests come after the last poll
_ROUNDING = 0.005  # of a size in a message


def detect(facts: Facts, found: list[Finding]) -> Iterator[Finding]:
    job, workers = facts.job, [each for each in facts.workers if each.pools.errors]
    for worker in workers:
        errors = [each.mark for each in worker.pools.errors if not each.mark.error.fault]
        readings = len(job.gpus.levels) + sum(len(pool.moves) for pool in worker.pools.lasting)
        for finding in examine(errors, readings * len(workers) // 2, partial(_explain_mark, job, worker)):
            yield facts.judged(finding, job.steps[worker.step])


def detect_outside_tests(facts: Facts, found: list[Finding]) -> Iterator[Finding]:
    ended = facts.scope.ended
    if ended and ended.gpu_error and not ended.gpu_error.fault and facts.failed_outside_tests and not found:
        yield from filter(None, [explain_gpu_oom(facts.job, None, ended.gpu_error, ended.t)])


def _explain_mark(job: Job, worker: Worker, mark: GpuFailed) -> Finding | None:
    finding = explain_gpu_oom(job, worker, mark.error, moment_of(mark))
    if finding and mark.subtest:
        finding.evidence.insert(0, f"it failed in the subtest ({mark.subtest})")
    return finding


def explain_gpu_oom(job: Job, worker: Worker | None, error: GpuError, t: float) -> Finding | None:
    """Nothing for words that no GPU bears out: tests print such errors, and mocks raise them."""
    refusal = place(job, worker, error, t)
    if not _is_credible(job, refusal):
        return _unproven(job, refusal)
    if refusal.capacity is None or (worker and refusal.device is None):
        summary = f"A GPU refused {_request(error)}, but neither its driver nor an allocator could be read."
        advice = alone("If it passes, run it after the tests before it, and check what else uses the GPU.")
        return summaries.unknown(
            "gpu_oom", summary, advice if worker else "Check what else uses the GPU.", job, worker, t
        )
    holdings, cap = _holdings(job, refusal, refusal.capacity), _cap(refusal, refusal.capacity)
    held = sum(each.amount for each in holdings)
    request = _requested(job, refusal, error.requested or 0)
    leading = None
    if cap and held + max(1, request.amount) <= refusal.capacity:
        holdings, leading = [*holdings, cap._replace(amount=min(cap.amount, refusal.capacity - held))], "cap"
    split = Split([*holdings, request], refusal.capacity, max(1, request.amount), leading)
    who = "" if refusal.is_own or worker is None else " from a child of this test"
    what = f"{describe_device(job, refusal.device, refusal.capacity, error.index)} refused {_request(error)}{who}."
    finding = summaries.finding("gpu_oom", what, Shortage(job, worker, t, GPU_MEMORY, split))
    finding.evidence[:0] = _figures(refusal)
    if finding.cause == "parallelism" and (idle := _idle_devices(job, refusal)):
        finding.add_advice(f"{count(idle, 'other GPU')} stood idle: CUDA_VISIBLE_DEVICES can give a worker its own.")
    if cap and not leading:
        finding.evidence.append(f"a cap allowed it only {size(refusal.capacity - cap.amount)}")
        finding.add_advice(cap.remedy)
    return finding


def _idle_devices(job: Job, refusal: Refusal) -> int:
    busy = {refusal.device}
    for level in job.gpus.around(refusal.t, refusal.t):
        busy.update(uuid for uuid, seen in level.devices.items() if seen.used is None or seen.members or seen.others)
    return len(job.gpus.cards.keys() - busy - job.gpus.losses.keys())


def _request(error: GpuError) -> str:
    return f"a request for {size(error.requested)}" if error.requested else "an allocation"


def _is_credible(job: Job, refusal: Refusal) -> bool:
    error, worker, seen = refusal.error, refusal.worker, refusal.seen
    if refusal.pool or (error.source == "native" and error.library in ("torch", "other")):
        return True
    span = worker.activity_at(refusal.t).span if worker else None
    pools = pools_on(job, worker, refusal.device, refusal.t) if worker and refusal.device else []
    elsewhere = worker is None or (not refusal.is_own and had_child(job, span))
    if error.total:  # only PyTorch gives one, and the worker's own would have counted the error
        capacities = (seen.capacity, *(each.opened.capacity for each in pools))
        return elsewhere and (not any(capacities) or any(is_total_of(error, each) for each in capacities))
    on_device = bool(pools) or any(each.worker is worker for each in seen.members)
    if not (elsewhere or (refusal.is_own and on_device)) or (refusal.is_own and error.library == "torch"):
        return False
    used = max(seen.used or 0, sum(each.stats_at(refusal.t).reserved for each in pools))
    enough = _FULL if refusal.is_own and error.source == "raised" else _MOSTLY_FULL
    return bool(refusal.capacity) and used + (error.requested or 0) >= enough * (refusal.capacity or 0)


def _unproven(job: Job, refusal: Refusal) -> Finding | None:
    if refusal.error.source == "output" or refusal.error.library in ("unsure", "jax"):  # those may mean the host's
        return None
    summary = "Python code raised a GPU's out-of-memory error, with no sign that a GPU's memory was short."
    advice = "Read the traceback in the test's output: the error may come from a mock."
    finding = summaries.unknown("gpu_oom", summary, advice, job, refusal.worker, refusal.t)
    finding.severity = "warning"
    if refusal.seen.used and refusal.capacity:
        finding.evidence.append(f"{size(refusal.seen.used)} of {size(refusal.capacity)} was in use at the nearest poll")
    return finding


def _holdings(job: Job, refusal: Refusal, capacity: int) -> list[Holding]:
    error, t, worker, device, seen = refusal.error, refusal.t, refusal.worker, refusal.device or "", refusal.seen
    holdings = _workers_own(job, refusal, worker, capacity) if worker else []
    if not refusal.is_own:
        span = worker.activity_at(t).span if worker else None
        children = {each: held for each, held in seen.members.items() if worker is None or each.starter is span}
        seen = seen._replace(members={each: held for each, held in seen.members.items() if each not in children})
        listed = sum(filter(None, children.values()))  # with the failing one, unless that has given its own figure
        theirs = error.own + listed if error.own else max(listed, error.reserved or error.allocated or 0)
        holdings.append(_requested(job, refusal, theirs))
    own = sum(each.amount for each in holdings)
    exact = error.free is not None
    room = max(0, (seen.used or 0) - own) if exact else max(0, capacity - own)
    holdings += other_holdings(job, worker, device, t, seen, room, max(0, (seen.used or 0) - own))
    rest = (seen.used or 0) - sum(each.amount for each in holdings)
    note = "the driver doesn't say which process held that"
    if exact and rest > _ROUNDING * capacity:
        holdings.append(Holding(UNEXPLAINED, "process", "", rest, note=note))
    return scaled_to(capacity, holdings)


def _workers_own(job: Job, refusal: Refusal, worker: Worker, capacity: int) -> list[Holding]:
    error, t, device = refusal.error, refusal.t, refusal.device or ""
    holdings: list[Holding] = []
    all_reserved = 0
    for pool in pools_on(job, worker, device, t):
        stats = pool.stats_at(t)
        allocated, reserved = (
            _at_the_error(refusal, pool) if pool is refusal.pool else (stats.allocated, stats.reserved)
        )
        all_reserved += max(reserved, stats.reserved if pool.opened.limit else 0)
        holdings += pool_holdings(worker, pool, t, allocated, reserved, pool is refusal.pool)
    span = worker.activity_at(t).span
    listed = (held for each, held in refusal.seen.members.items() if worker.runs_tests_in(each, span))
    whole = error.own if refusal.is_own and error.own else next(listed, None)
    trusted = error.own or error.processes or not all_reserved  # or it is from a poll, and the pools have moved since
    beyond = max(0, whole - all_reserved) if whole and trusted else None
    return holdings + process_holdings(job, worker, device, t, capacity, beyond)


def _at_the_error(refusal: Refusal, pool: Pool) -> tuple[int, int]:
    """Allocated and reserved. By the time of the mark, the failed statement's temporaries have been freed."""
    error, moves, limit = refusal.error, pool.until(refusal.t), pool.opened.limit
    stats, request = pool.stats_at(refusal.t), error.requested or 0
    if limit and moves and stats.reserved + request > limit and (moves[-1].highest_peak or limit) + request > limit:
        allocated = max(stats.allocated, min(stats.reserved, limit - request))  # JAX's pool was full, not in pieces
        return allocated, allocated
    return _unrounded(error.allocated, stats.allocated), _unrounded(error.reserved, stats.reserved)


def _unrounded(in_message: int | None, marked: int) -> int:
    """The mark's figure is exact, so it is better where the two agree."""
    return marked if in_message is None or abs(in_message - marked) <= max(MIB, _ROUNDING * marked) else in_message


def _requested(job: Job, refusal: Refusal, amount: int) -> Holding:
    worker, t = refusal.worker, refusal.t
    if worker is None:
        return Holding("test", "job", job.started.identity.name, amount)
    return span_holding(worker.requester(t), amount, worker.activity_at(t).span)


def _cap(refusal: Refusal, capacity: int) -> Holding | None:
    """The room that a per-process limit withheld, if that is what refused."""
    error, pool, t = refusal.error, refusal.pool, refusal.t
    allowed, taken = error.allowed, error.reserved or 0
    if pool and pool.opened.limit:
        allowed, taken = pool.opened.limit, _at_the_error(refusal, pool)[0]
    if not allowed or allowed >= (1 - _ROUNDING) * capacity or (taken + (error.requested or 0)) * 1.02 < allowed:
        return None
    setter = _who_capped(pool, t) if pool else None
    victim = refusal.worker.activity_at(t).span if refusal.worker else None
    remedy = gpu_notes.for_cap(setter, pool, victim)
    if setter is None:
        return Holding("cap", "harness", "the allocator's settings", capacity - allowed, remedy=remedy)
    return Holding("cap", setter.type, family(setter.name), capacity - allowed, remedy=remedy)


def _who_capped(pool: Pool, t: float) -> Span | None:
    moves = pool.until(t)
    last = next((each for each in reversed(moves) if each.after.fraction != each.before.fraction), None)
    if last is None:
        return None
    if last is moves[0]:
        return last.owner if pool.opened.cap_seen_from_start and not pool.opened.cap_is_configured else None
    return None if last.before.fraction is None else last.owner


def _figures(refusal: Refusal) -> list[str]:
    error = refusal.error
    named = (
        ("free", error.free),
        ("allocated", error.allocated),
        ("reserved", error.reserved),
        ("allowed", error.allowed),
    )
    figures = ", ".join(f"{size(amount)} {name}" for name, amount in named if amount is not None)
    lines = [f"the error says: {figures}"] if figures else []
    return lines if error.requested else [*lines, "the error doesn't say how much was asked for"]
