"""Decides whether a found job was stopped. No `run` was there to hear the signals, so only its processes' ends tell."""

import signal
from collections.abc import Iterator
from typing import NamedTuple

from civitals.monitor.model.units import duration, signal_name
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.processes import Process
from civitals.monitor.timeline.steps import TIMED_OUT_EXIT_CODE, Step
from civitals.monitor.timeline.worker import Worker

STOP_SIGNALS = (-signal.SIGINT, -signal.SIGTERM, -signal.SIGHUP, -signal.SIGKILL)
NEARLY_THE_LIMIT = 0.9  # the CI's clock starts before we see the job
_ONE_TICK = 0.1
_OUTLIVED = 1.0
_TIME_TO_END = 60.0


class Sign(NamedTuple):
    t: float
    what: str  # a sentence, with room for the time
    at_a_limit: bool = False


def first_sign_of_a_stop(job: Job, step: Step) -> Sign | None:
    if step.ended is None or step.ended.cut_off:
        return None
    signs = [sign for worker in job.workers if _is_unwatched(job, worker) for sign in _of_worker(job, step, worker)]
    told = [stop.t for each in job.steps.values() for stop in each.stops]
    for sign in (*_of_entries(job), *_of_the_timeout_command(step)):
        if all(abs(sign.t - t) > _TIME_TO_END for t in told):  # or else a `run` has that story
            signs.append(sign)
    signs = [each for each in signs if each.t - min(signs).t < _OUTLIVED]
    if not signs:
        return None
    first = next((each for each in signs if each.at_a_limit), min(signs))
    return first._replace(what=first.what.format(duration(first.t - step.started.t)))


def _is_unwatched(job: Job, worker: Worker) -> bool:
    """It has no `run`, or that was killed with it."""
    step = job.steps[worker.step]
    return worker.parent is None and not step.stops and step.status is None


def _of_worker(job: Job, step: Step, worker: Worker) -> Iterator[Sign]:
    for interruption in worker.interruptions[:1]:
        yield Sign(interruption.t, "SIGINT arrived after {}.")
    process = worker.process
    if process is None or (worker.exit and not _hung_on_exit(step, worker, process)):
        return
    top, ended = process.top, process.gone_at
    left_behind = top.gone_at is not None and (ended is None or ended - top.gone_at > _OUTLIVED)
    if left_behind and top.gone_at and top.entry and top.status in (None, *STOP_SIGNALS):
        what = f"The {_plain(top.name)} that ran this step ended after {{}}, as on a CI cancel or timeout."
        yield Sign(top.gone_at - _ONE_TICK, what)
    if ended is None or process.status not in (None, *STOP_SIGNALS) or _reached_its_own_limit(worker, ended):
        return
    expected = _was_stalled(step, worker, ended) or job.outline.part_of_time_limit(ended) >= NEARLY_THE_LIMIT
    if process.status is None:
        if expected:
            what = "The test process ended after {}, as on a CI cancel or timeout; its exit status could not be seen."
            yield Sign(ended - _ONE_TICK, what)
    elif _ended_with_its_step(process) or (expected and (process.status != -signal.SIGKILL or top is process)):
        yield Sign(ended - _ONE_TICK, f"{signal_name(-process.status)} ended the step from outside after {{}}.")


def _ended_with_its_step(process: Process) -> bool:
    """A signal for the test process alone is a `killed` finding."""
    top = process.top
    if process.status != -signal.SIGKILL and (top is process or top.local_pid == 1):  # pid 1 can't be told to end
        return True
    return top is not process and top.status in STOP_SIGNALS


def _was_stalled(step: Step, worker: Worker, t: float) -> bool:
    """That is when its stacks are taken."""
    since = worker.activity_at(t).since
    return any(taken.t > since and worker.header.pid in taken.wanted for taken in step.stacks)


def _hung_on_exit(step: Step, worker: Worker, process: Process) -> bool:
    cut_short = process.gone_at is None or process.status in STOP_SIGNALS
    return cut_short and _was_stalled(step, worker, worker.after_last_mark)


def _reached_its_own_limit(worker: Worker, t: float) -> bool:
    attempt = worker.attempt
    return bool(attempt and attempt.time_limit and t - attempt.start >= 0.95 * attempt.time_limit)


def _of_entries(job: Job) -> Iterator[Sign]:
    limit = job.outline.time_limit
    for entry in job.outline.entries:
        if entry.gone_at is None:
            continue
        t, status = entry.gone_at - _ONE_TICK, entry.status
        if entry.entry == "step" and status and status in STOP_SIGNALS and not entry.is_worker:
            yield Sign(t, f"{signal_name(-status)} ended the step after {{}}, as on a CI cancel or timeout.")
        late = (job.outline.part_of_time_limit(entry.gone_at) - 1) * limit.seconds if limit else -1
        cut_short = status is None or status in STOP_SIGNALS or 128 - status in STOP_SIGNALS
        if 0 <= late < _TIME_TO_END and job.outline.part_of_time_limit(entry.started) < 1 and cut_short:
            yield Sign(t, "The job was ended after {}.")


def _of_the_timeout_command(step: Step) -> Iterator[Sign]:
    process = step.under_timeout
    if process and process.gone_at and process.parent and process.parent.status == TIMED_OUT_EXIT_CODE:
        went_on = process.top.status == 0 or process.top is process.parent  # a script that expected it
        if not went_on or process.worker:
            yield Sign(process.gone_at - _ONE_TICK, "The `timeout` command's limit was reached.", at_a_limit=True)


def _plain(name: str) -> str:
    return name.replace("{", "{{").replace("}", "}}")
