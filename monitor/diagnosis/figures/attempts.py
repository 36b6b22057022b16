"""The figures of each attempt, from its marks and the samples taken while it ran."""

from civitals.monitor.diagnosis.figures.gpu import GpuFigures
from civitals.monitor.model.marks import stands_for
from civitals.monitor.model.report import AttemptResult
from civitals.monitor.model.units import MIB
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.spans import Attempt, ChildUsage
from civitals.monitor.timeline.worker import Worker

_NO_CHILDREN = ChildUsage()
_MAX_SHARERS = 8


def measured_results(
    job: Job,
    worker: Worker,
    attempts: list[Attempt],
    now: float,
    gpus: GpuFigures,
    shared: dict[Attempt, tuple[float, int]],
) -> list[AttemptResult]:
    results, began, gaps = [], job.started.t, job.context.gaps
    for attempt in attempts:
        result = _measured_result(worker, attempt, now, gpus)
        result.at_seconds = round(attempt.start - began, 6)
        if gaps and job.context.has_gap_in(attempt.start, attempt.end or now):
            result.peak_exact = False  # a child may have come and gone
        if attempt in shared:
            result.shared_seconds, result.shared_memory_bytes = shared[attempt]
        results.append(result)
    return results


def bare_results(job: Job, worker: Worker, attempts: list[Attempt]) -> list[AttemptResult]:
    return [_bare_result(worker, each, round(each.start - job.started.t, 6)) for each in attempts]


def _measured_result(worker: Worker, attempt: Attempt, now: float, gpus: GpuFigures) -> AttemptResult:
    end = attempt.end or (worker.process and worker.process.gone_at) or now
    first, children = attempt.first, attempt.children or _NO_CHILDREN
    peak, exact = _peak(attempt, children)
    gpu_peak, gpu_uses = gpus.of(attempt, end)
    is_measured = first and attempt.last and worker.framework.retained_memory_is_reliable
    return AttemptResult(
        id=attempt.name,
        outcome="failed" if attempt.is_guarded else attempt.outcome,
        duration_seconds=attempt.told_seconds or round(max(0.0, end - attempt.start), 6),
        cpu_seconds=_cpu_seconds(attempt, children),
        peak_memory_bytes=peak or None,
        memory_growth_bytes=max(0, peak - first.memory - children.at_start) if first and peak else None,
        retained_memory_bytes=max(0, attempt.memory) + max(0, attempt.in_helpers) + children.retained
        if is_measured
        else None,
        peak_exact=exact and not worker.is_outside,  # its boundaries are seen a little late
        gpu_peak_bytes=gpu_peak,
        worker=worker.name,
        gpus=gpu_uses,
    )


def _bare_result(worker: Worker, attempt: Attempt, at_seconds: float) -> AttemptResult:
    """With no readings of its own. The peak is still its process's, while it ran."""
    usages = [(each, each.children or _NO_CHILDREN) for each in attempt.stretches]
    peak = max((_peak(*each)[0] or 0 for each in usages), default=0) or None
    result = AttemptResult(
        attempt.name, attempt.outcome, attempt.told_seconds, None, peak, None, None, False, None, worker.name
    )
    result.at_seconds = at_seconds
    if attempt.is_whole:
        result.memory_growth_bytes = peak
        result.cpu_seconds = round(sum(_cpu_seconds(*each) or 0 for each in usages), 6) or None
    else:
        others = dict.fromkeys(name for each in attempt.stretches for name in each.sharers)
        result.shared_with = tuple(each for each in others if not stands_for(each, attempt.name))[:_MAX_SHARERS]
    return result


def _peak(attempt: Attempt, children: ChildUsage) -> tuple[int | None, bool]:
    first, last = attempt.first, attempt.last
    if first is None:
        return attempt.sampled_peak or None, False
    own, exact = max(first.memory, last.memory if last else 0), False
    if last and (peak := attempt.own_peak) is not None:
        own = peak
        exact = (
            attempt.most_mapped - first.mapped_files < 16 * MIB
            and children.highest - children.lowest < MIB
            and last.reaped_cpu_microseconds == first.reaped_cpu_microseconds
        )
    return max(own + children.lowest, attempt.sampled_peak), exact


def _cpu_seconds(attempt: Attempt, children: ChildUsage) -> float | None:
    first, last = attempt.first, attempt.last
    if first is None:
        return None
    if last is None:
        if not attempt.sampled_cpu_seconds:
            return None
        own = max(0.0, attempt.sampled_cpu_seconds - first.cpu_microseconds / 1e6)
        unsettled = sum(latest - at_start for at_start, latest in children.cpu.values())
        return round(own + unsettled + children.surviving_cpu + children.ended_cpu, 6)
    own = (last.cpu_microseconds - first.cpu_microseconds) / 1e6
    reaped = (last.reaped_cpu_microseconds - first.reaped_cpu_microseconds) / 1e6
    ended = max(reaped - children.ended_cpu_earlier, children.ended_cpu)
    return round(max(0.0, own) + ended + children.surviving_cpu, 6)
