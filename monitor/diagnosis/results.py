"""The figures of one attempt, from its marks and the samples taken while it ran."""

from civitals.monitor.diagnosis.gpu_results import GpuResults
from civitals.monitor.model.report import AttemptResult
from civitals.monitor.model.units import MIB
from civitals.monitor.timeline.child_usage import ChildUsage
from civitals.monitor.timeline.spans import Attempt
from civitals.monitor.timeline.worker import Worker

_NO_CHILDREN = ChildUsage()


def result_of(worker: Worker, attempt: Attempt, now: float, gpus: GpuResults) -> AttemptResult:
    end = attempt.end or (worker.process and worker.process.gone_at) or now
    first, children = attempt.first, attempt.children or _NO_CHILDREN
    peak, exact = _peak(attempt, children)
    gpu_peak, gpu_uses = gpus.of(attempt, end)
    return AttemptResult(
        id=attempt.name,
        outcome=attempt.outcome,
        duration_seconds=round(max(0.0, end - attempt.start), 6),
        cpu_seconds=_cpu_seconds(attempt, children),
        peak_memory_bytes=peak,
        memory_growth_bytes=max(0, peak - first.memory - children.at_start) if first and peak else None,
        retained_memory_bytes=max(0, attempt.memory) + children.retained if first and attempt.last else None,
        peak_exact=exact,
        gpu_peak_bytes=gpu_peak,
        worker=worker.name,
        gpus=gpu_uses,
    )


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
