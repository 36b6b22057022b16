"""A step's use of CPU, memory and GPUs over time."""

from bisect import bisect_right
from typing import Literal

from civitals.monitor.diagnosis.figures.gpu_curves import gpu_curves
from civitals.monitor.model.report import Curve
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.series import Series
from civitals.monitor.timeline.steps import Step


def curves_of(job: Job, step: Step) -> list[Curve]:
    def curve(chart: Literal["cpu", "memory", "gpu"], name: str, trace: Series, device: str | None = None) -> Curve:
        first = max(0, bisect_right(trace.times, step.started.t) - 1)
        seconds = [round(max(t, step.started.t) - job.started.t, 4) for t in trace.times[first:]]
        return Curve(chart, name, device, seconds, trace.values[first:].tolist())

    curves = [
        curve("cpu", "used", step.cores),
        curve("memory", "processes", job.snapshots.memory),
        curve("memory", "cgroup", job.snapshots.limited_memory),
        *(curve("gpu", name, trace, device) for device, name, trace in gpu_curves(job, step)),
    ]
    return [each for each in curves if each.values]
