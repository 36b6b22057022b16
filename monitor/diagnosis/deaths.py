"""Explains a process that died with no OOM record. SIGKILL alone never counts as one."""

import signal
from typing import NamedTuple

from civitals.monitor.diagnosis.limits import tightest_limit
from civitals.monitor.model.report import Finding
from civitals.monitor.model.units import signal_name, size
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.spans import Attempt
from civitals.monitor.timeline.steps import Step
from civitals.monitor.timeline.worker import Activity, Worker

_CRASH_SIGNALS = ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGFPE", "SIGILL", "SIGTRAP", "SIGSYS")
_HIGHEST_SIGNAL = 64


class Death(NamedTuple):
    t: float
    worker: Worker | None  # `None` for a command that ran no tests
    activity: Activity
    status: int | None  # an exit code, or minus the signal


def deaths_in(job: Job, step: Step) -> list[Death]:
    deaths = []
    for worker in (each for each in job.workers if each.step == step.started.step):
        deaths += [
            Death(attempt.end, worker, Activity(attempt, *attempt.phase_at(attempt.end)), attempt.forked_status)
            for attempt in worker.attempts
            if attempt.forked_status is not None and attempt.end is not None
        ]
        if death := _death_of(step, worker):
            deaths.append(death)
    explained = any(death.status == _signal_status(step.status) for death in deaths)
    if step.ended and not explained and (status := _signal_status(step.status)):
        deaths.append(Death(step.ended.t, None, Activity(None, None, step.ended.t), status))
    return sorted(deaths, key=lambda death: death.t)


def _death_of(step: Step, worker: Worker) -> Death | None:
    process = worker.process
    t = process.gone_at if process else step.ended.t if step.ended and step.status is not None else None
    if t is None:
        return None
    status = process.status if process else None
    if status is None and worker.parent is None and step.ended and step.ended.t - t < 2:
        # A shell passes a signal on as 128 + N; make doesn't, but Python's last words may be in the output.
        status = _signal_status(step.status)
        if step.ended.last_words in _CRASH_SIGNALS:
            status = -signal.Signals[step.ended.last_words]
    activity = worker.activity_at(max(t, worker.last_mark_at + 1e-6))
    by_signal = status is not None and status < 0
    # xdist kills workers that are slow to leave, once their tests are done.
    if (by_signal and not (worker.exit and worker.parent)) or (isinstance(activity.span, Attempt) and step.status != 0):
        return Death(t, worker, activity, status)
    return None


def _signal_status(status: int | None) -> int | None:
    if status is None or 0 <= status <= 128 or status > 128 + _HIGHEST_SIGNAL:
        return None
    return status if status < 0 else 128 - status


def explain_death(job: Job, step: Step, death: Death) -> Finding:
    subject = "The test process" if death.worker else "The command"
    finding = Finding(
        kind="crash",
        cause="signal",
        severity="error",
        victim=death.activity.victim,
        phase=death.activity.phase,
        summary="",
        advice="",
        at_seconds=round(death.t - job.started.t, 3),
    )
    if death.status is None or death.status >= 0:
        code = "" if death.status is None else f" with exit code {death.status}"
        finding.cause = "unknown"
        finding.summary = f"{subject} ended{code} in the middle of this test, with no record of an OOM kill."
        finding.advice = "Look in the test's output for a native crash, or for a call to os._exit() or exit()."
        finding.evidence = _memory_evidence(job, death.t)
        return finding
    name = signal_name(-death.status)
    how = f"died of {name}"
    if death.worker is None and step.status is not None and step.status > 0:
        how = f"exited with code {step.status}, which is how a shell reports {name}"
    if name in _CRASH_SIGNALS:
        finding.summary = f"{subject} {how}."
        finding.advice = (
            "The fault is in native code. Run it alone, under gdb if need be; "
            "if it passes alone, something earlier corrupted memory."
        )
        return finding
    finding.kind, finding.summary = "killed", f"{subject} {how}."
    finding.advice = "Find who sent the signal: a watchdog, a clean-up script, `timeout`, or the runner itself."
    if name == "SIGKILL":
        if all(job.sources.get(source, "unread") for source in ("cgroup", "kernel_log", "host")):
            finding.summary += " No OOM record could be read here, so an OOM kill can't be ruled out."
        else:
            finding.summary += " The kernel recorded no OOM kill of this job."
        finding.advice += " systemd-oomd and earlyoom report their kills only to the journal."
        finding.evidence = _memory_evidence(job, death.t)
    return finding


def _memory_evidence(job: Job, t: float) -> list[str]:
    ticks = job.history.between(t - 2, t - 1e-6)[-2:]
    limits = [limit for snapshot in ticks if (limit := tightest_limit(snapshot))]
    if not limits:
        return []
    limit = max(limits, key=lambda each: each.used)
    where = f"the limit of cgroup {limit.cgroup}" if limit.cgroup else "the machine's memory"
    return [f"just before, {size(limit.used)} of {size(limit.size)} was in use ({where})"]
