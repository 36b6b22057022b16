"""Which of a step's processes ended abruptly, and when."""

from typing import NamedTuple

from civitals.monitor.diagnosis.evidence.stuck_workers import paces_at
from civitals.monitor.model.signals import Signal, is_crash
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.session import Activity
from civitals.monitor.timeline.steps import Step
from civitals.monitor.timeline.worker import Worker

_HIGHEST_SIGNAL = 64
_SECONDS_TO_DIE_TOO, _SECONDS_TO_PASS_ON = 0.5, 2.0


class Death(NamedTuple):
    t: float
    worker: Worker | None  # `None` for the command itself
    activity: Activity
    status: int | None  # an exit code, or minus the signal
    shells_status: int | None = None  # if that is all that is known of the command


def deaths_in(job: Job, step: Step) -> list[Death]:
    deaths = []
    for worker in (each for each in job.workers if each.step == step.started.step and not each.is_superseded):
        deaths += [
            Death(attempt.end, worker, Activity(attempt, *attempt.phase_at(attempt.end)), attempt.forked_status)
            for attempt in (*worker.attempts.notable, *worker.without_figures.notable)
            if attempt.forked_status is not None and attempt.end is not None
        ]
        if death := _end_of_thread(worker) if worker.header.thread else _death_of(step, worker):
            deaths.append(death)
    explained = any(death.status == _signal_status(step.status) for death in deaths)
    if step.ended and not explained and (status := _signal_status(step.status)):
        # The tests may have got the same signal, and not be gone yet.
        running = [pace.activity for pace in paces_at(job, step, step.ended.t) if pace.activity.span]
        activity = running[0] if len(running) == 1 else Activity(None, None, step.ended.t)
        deaths.append(Death(step.ended.t, None, activity, status, step.status))
    if step.is_found:
        deaths += _deaths_of_steps(job, deaths)
    return sorted(deaths, key=lambda death: death.t)


def _deaths_of_steps(job: Job, of_workers: list[Death]) -> list[Death]:
    """Those of a found job's steps that no test, and no `run` inside them, accounts for."""
    told = [each.t for each in of_workers] + [each.ended.t for each in job.steps.values() if each.ended and each.status]
    return [
        Death(entry.gone_at, None, Activity(None, None, entry.gone_at), status, entry.status)
        for entry in job.context.entries
        if entry.gone_at and (status := _signal_status(entry.status))
        if entry.entry == "step" or (is_crash(status) and not job.context.knows_steps)
        if not any(entry.started <= t <= entry.gone_at + 1 for t in told)
    ]


def _end_of_thread(worker: Worker) -> Death | None:
    """If its whole process died, that is one death for them all."""
    if worker.exit is None or worker.stretches.told_status is None:
        return None
    activity = worker.activity_at(worker.exit.t - 1e-6)
    return Death(worker.exit.t, worker, activity, worker.stretches.told_status) if activity.span else None


def _death_of(step: Step, worker: Worker) -> Death | None:
    process = worker.process
    t = process.gone_at if process else step.ended.t if step.ended and step.status is not None else None
    if t is None:
        return None
    as_its_driver_sees_it = worker.parent if worker.parent and worker.parent.is_superseded else worker
    status = as_its_driver_sees_it.stretches.told_status or (process.status if process else None)
    # A script may clean up before it passes a code on. A command that dies of a signal itself does so at once.
    lately = _SECONDS_TO_DIE_TOO if (step.status or 0) < 0 else _SECONDS_TO_PASS_ON
    if status is None and worker.parent is None and not worker.exit and step.ended and step.ended.t - t < lately:
        # A shell passes a signal on as 128 + N; make doesn't, but it or Python may have printed it.
        status = _signal_status(step.status)
        if status is None and step.ended.last_words not in (None, "out_of_memory"):
            status = -Signal[str(step.ended.last_words)]
    activity = worker.activity_at(max(t, worker.after_last_mark))
    by_signal = status is not None and status < 0
    if worker.is_outside:  # a framework ends its processes as it likes, and a script may leave a test open
        is_abrupt = by_signal or (process is not None and not worker.framework.is_script)
        is_in_a_test = getattr(activity.span, "outcome", None) == "unfinished"
        return Death(t, worker, activity, status) if is_abrupt and is_in_a_test else None
    # A pool kills its workers once their tests are done.
    is_done = worker.exit and (worker.parent or worker.framework.has_a_heap)
    if (by_signal and not is_done) or activity.span:
        return Death(t, worker, activity, status)
    return None


def _signal_status(status: int | None) -> int | None:
    if status is None or 0 <= status <= 128 or status > 128 + _HIGHEST_SIGNAL:
        return None
    return status if status < 0 else 128 - status
