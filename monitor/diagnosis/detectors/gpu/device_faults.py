"""Explains a fault that the driver reported: a lost device, or an Xid."""

from typing import NamedTuple

from civitals.monitor.diagnosis.accounting.gpu_notes import describe_device
from civitals.monitor.diagnosis.advice import summaries
from civitals.monitor.diagnosis.evidence.xids import (
    HARMLESS,
    OF_A_PROGRAM,
    OFF_THE_BUS,
    describe_xid,
    device_of_xid,
    may_be_of,
    was_shared,
)
from civitals.monitor.model.records import Xid
from civitals.monitor.model.report import Finding
from civitals.monitor.model.units import count
from civitals.monitor.timeline.gpu_allocators import Failed
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.spans import Attempt
from civitals.monitor.timeline.worker import Worker


class Trouble(NamedTuple):
    """Of a whole device."""

    since: float
    t: float
    device: str
    cause: str
    words: str


def device_troubles(job: Job, xids: list[Xid], start: float, end: float) -> list[Trouble]:
    """The gravest for each device."""
    found: dict[str, Trouble] = {}
    for xid in sorted(xids, key=lambda each: each.number != OFF_THE_BUS):
        if xid.number not in (*OF_A_PROGRAM, *HARMLESS) and (device := device_of_xid(job, xid)):
            cause = "device_lost" if xid.number == OFF_THE_BUS else "xid"
            found.setdefault(device, Trouble(xid.since, xid.t, device, cause, f"reported {describe_xid(xid)}"))
    for device, loss in job.gpus.losses.items():
        if start <= loss.t and loss.since <= end:
            earlier = found.get(device)
            words = f"{earlier.words} and is gone" if earlier else "is gone: the driver can no longer reach it"
            found[device] = Trouble(
                min(loss.since, earlier.since if earlier else end), loss.t, device, "device_lost", words
            )
    return list(found.values())


def device_fault(job: Job, trouble: Trouble, workers: list[Worker], errors: list[Failed]) -> Finding:
    """A test that failed for no reason of the GPU's is its victim only if it was running at the time."""
    failed = _failed_after(workers, trouble.since)
    with_errors = {each.attempt for each in errors}
    hit = [pair for pair in failed if pair[0] in with_errors] or [each for each in failed if each[0].start <= trouble.t]
    summary = f"{describe_device(job, trouble.device, None)} {trouble.words}. No test is at fault."
    # A reset goes through the driver, so it can't mend a card that the driver has lost. And any client blocks it.
    remedy = (
        "Reboot it" if trouble.cause == "device_lost" else f"Once no job runs there, reset {trouble.device} or reboot"
    )
    advice = "Take this runner out of service and run the job elsewhere."
    attempt, worker = hit[0] if hit else (None, None)
    t = min(max(trouble.t, attempt.call_at or attempt.start) + 1e-6, _last_moment(attempt)) if attempt else trouble.t
    finding = summaries.unknown("gpu_fault", summary, advice, job, worker, t)
    finding.cause = trouble.cause
    finding.add_advice(f"{remedy}, and have the card checked if it happens again.")
    if later := len({each.name for each, _ in failed if not attempt or each.start > attempt.start}):
        finding.evidence.append(f"{count(later, 'later test')} failed too")
    if workers and not hit and not (trouble.cause == "device_lost" and failed):
        finding.severity = "warning"
    return finding


def lone_xid(job: Job, workers: list[Worker], xids: list[Xid]) -> list[Finding]:
    """A program's Xid with no error to go with it. It counts only where it can't be somebody else's."""
    for xid in xids:
        for worker in workers if xid.number not in HARMLESS else ():
            if may_be_of(job, xid, worker) and (xid.pid or not was_shared(job, xid, worker)):
                running = list(worker.attempts_between(xid.since, xid.t))
                failed = [each for each in running if each.outcome in ("failed", "unfinished")]
                attempt = failed[0] if failed else running[0] if len(running) == 1 else None
                summary = f"{describe_device(job, device_of_xid(job, xid), None)} reported {describe_xid(xid)}."
                advice = "A kernel is the usual cause: run the tests of that moment under compute-sanitizer."
                t = min(xid.t, _last_moment(attempt)) if attempt else xid.t
                finding = summaries.unknown("gpu_fault", summary, advice, job, worker if attempt else None, t)
                finding.cause, finding.severity = "xid", "error" if failed else "warning"
                return [finding]
    return []


def _failed_after(workers: list[Worker], t: float) -> list[tuple[Attempt, Worker]]:
    attempts = ((each, worker) for worker in workers for each in worker.attempts_between(t, worker.after_last_mark))
    failed = (pair for pair in attempts if pair[0].outcome in ("failed", "unfinished"))
    return sorted(failed, key=lambda pair: pair[0].end or pair[1].last_mark_at)


def _last_moment(attempt: Attempt) -> float:
    return (attempt.teardown_at or attempt.end or float("inf")) - 1e-6
