"""Decides whether a step was really stopped: a job can outlive a signal, or the shell that started it."""

from civitals.monitor.diagnosis.stalls import Stop
from civitals.monitor.model.records import Stopping
from civitals.monitor.model.units import duration
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.steps import Step

_ONE_SEQUENCE = 15.0  # runners escalate from SIGINT to SIGKILL within this


def stop_of(job: Job, step: Step) -> Stop | None:
    stopping = next((each for each in step.stops if each.reason == "timeout"), None) or _that_took_effect(job, step)
    if stopping is None:
        return None
    after = duration(stopping.t - step.started.t)
    if stopping.reason == "timeout":
        return Stop("timeout", stopping.t, f"The {duration(stopping.time_limit or 0)} time limit was reached.")
    if stopping.reason == "signal":
        return Stop("interrupted", stopping.t, f"{stopping.detail} arrived from outside after {after}.")
    return Stop(
        "interrupted",
        stopping.t,
        f"The {stopping.detail} that started this step ended after {after}, as on a CI cancel or timeout.",
    )


def _that_took_effect(job: Job, step: Step) -> Stopping | None:
    if not step.stops or step.status == 0:
        return None
    last = step.stops[-1]
    if step.ended and step.status is not None and 0 < step.status < 128:
        workers = job.workers_of(step)
        ran_to_the_end = workers and all(each.exit and each.exit.status in (0, 1) for each in workers)
        reacted = any(each.interruptions for each in workers) or step.ended.t - last.t < _ONE_SEQUENCE
        if ran_to_the_end or not reacted:
            return None
    return next(each for each in step.stops if last.t - each.t < _ONE_SEQUENCE)
