"""Explains a GPU that stopped working. All the tests that fail afterwards are one finding, at the first."""

from typing import NamedTuple

from civitals.monitor.diagnosis import wording
from civitals.monitor.diagnosis.gpu_advice import describe_device
from civitals.monitor.diagnosis.gpu_refusals import had_child
from civitals.monitor.model.gpu_marks import GpuError
from civitals.monitor.model.records import Xid
from civitals.monitor.model.report import Contributor, Finding
from civitals.monitor.model.units import count
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.pools import Failed
from civitals.monitor.timeline.spans import Attempt, family
from civitals.monitor.timeline.steps import Step
from civitals.monitor.timeline.worker import Worker

_XIDS = {
    13: "an engine exception",
    31: "a memory fault",
    43: "a channel reset",
    45: "a pre-emptive clean-up",
    48: "a double-bit ECC error",
    79: "the GPU has fallen off the bus",
    94: "a contained ECC error",
    95: "an uncontained ECC error",
    119: "its firmware timed out",
}
_OF_A_PROGRAM = (13, 31, 43, 45)  # a faulty kernel gives these, and only its own process suffers
_OFF_THE_BUS = 79
_HARMLESS = (45, 63, 92)  # a process was killed, or memory was remapped or corrected
_FAULTS = {
    "illegal_access": "A kernel made an illegal access",
    "assertion": "A kernel's assertion failed",
    "launch_failure": "A kernel failed",
    "hardware": "The GPU reported an uncorrectable error",
}
_FIND_THE_KERNEL = "Find the kernel with CUDA_LAUNCH_BLOCKING=1 or compute-sanitizer."
_SLACK = 1.0


class _Trouble(NamedTuple):
    """Of a whole device."""

    since: float
    t: float
    device: str
    cause: str
    words: str


def gpu_faults(job: Job, step: Step) -> list[Finding]:
    workers = [each for each in job.workers if each.step == step.started.step]
    end = step.ended.t + _SLACK if step.ended else job.now
    xids = [each for each in job.gpus.xids if step.started.t <= each.t and each.since <= end]
    errors = {worker: found for worker in workers if (found := _fault_errors(job, worker, xids))}
    findings, troubles = [], _troubles(job, xids, step.started.t, end)
    for trouble in troubles:
        users = [each for each in workers if _uses(job, each, trouble.device)]
        later = [each for each in users if each not in errors or errors[each][0].mark.t >= trouble.since]
        if users or (not workers and _was_used(job, trouble.device)):
            findings.append(_device_fault(job, trouble, later, [each for who in later for each in errors.pop(who, ())]))
    for worker, failures in errors.items():
        # A child's fault ends with that child, and must not hide a later one that poisons the worker.
        own = next((index for index, each in enumerate(failures) if _is_own(job, each)), len(failures))
        findings += [_poisoned(job, worker, part, xids) for part in (failures[:own], failures[own:]) if part]
    if not findings:
        findings += _lone_xid(job, workers, xids)
    return findings


def _fault_errors(job: Job, worker: Worker, xids: list[Xid]) -> list[Failed]:
    """Words that Python code raised or printed count only if the GPU was there to fail."""

    def is_credible(failed: Failed) -> bool:
        source, attempt = failed.mark.error.source, failed.attempt
        if source == "native" or any(attempt and attempt.overlaps(each.since, each.t) for each in xids):
            return True
        on_gpu = any(each.starter is attempt for each in job.gpus.members.values())
        return attempt is not None and on_gpu and had_child(job, attempt)

    failures = [each for each in worker.pools.errors if each.mark.error.fault]
    first = next((index for index, each in enumerate(failures) if is_credible(each)), len(failures))
    return failures[first:]


def _is_own(job: Job, failed: Failed) -> bool:
    return failed.mark.error.source == "native" or not had_child(job, failed.attempt)


def _device_of(job: Job, xid: Xid) -> str | None:
    return xid.uuid or next((uuid for uuid, card in job.gpus.cards.items() if card.pci == xid.pci), None)


def _describe(xid: Xid) -> str:
    return f"Xid {xid.number}" + (f" ({_XIDS[xid.number]})" if xid.number in _XIDS else "")


def _troubles(job: Job, xids: list[Xid], start: float, end: float) -> list[_Trouble]:
    """The gravest for each device."""
    found: dict[str, _Trouble] = {}
    for xid in sorted(xids, key=lambda each: each.number != _OFF_THE_BUS):
        if xid.number not in (*_OF_A_PROGRAM, *_HARMLESS) and (device := _device_of(job, xid)):
            cause = "device_lost" if xid.number == _OFF_THE_BUS else "xid"
            found.setdefault(device, _Trouble(xid.since, xid.t, device, cause, f"reported {_describe(xid)}"))
    for device, loss in job.gpus.losses.items():
        if start <= loss.t and loss.since <= end:
            earlier = found.get(device)
            words = f"{earlier.words} and is gone" if earlier else "is gone: the driver can no longer reach it"
            found[device] = _Trouble(
                min(loss.since, earlier.since if earlier else end), loss.t, device, "device_lost", words
            )
    return list(found.values())


def _same_card(job: Job, device: str) -> set[str]:
    """With its MIG instances."""
    card = job.gpus.cards.get(device)
    return {device, *(uuid for uuid, each in job.gpus.cards.items() if card and card.pci and each.pci == card.pci)}


def _was_used(job: Job, device: str, worker: Worker | None = None) -> bool:
    names = _same_card(job, device)
    return any(on in names and (worker is None or each.worker is worker) for each, on in job.gpus.users)


def _uses(job: Job, worker: Worker, device: str) -> bool:
    opened = {job.gpus.device_of(pool.opened) for pool in worker.pools.all()}
    return _was_used(job, device, worker) or bool(opened & _same_card(job, device))


def _failed_after(workers: list[Worker], t: float) -> list[tuple[Attempt, Worker]]:
    attempts = ((each, worker) for worker in workers for each in worker.attempts_between(t, worker.after_last_mark))
    failed = (pair for pair in attempts if pair[0].outcome in ("failed", "unfinished"))
    return sorted(failed, key=lambda pair: pair[0].end or pair[1].last_mark_at)


def _device_fault(job: Job, trouble: _Trouble, workers: list[Worker], errors: list[Failed]) -> Finding:
    """A test that failed for no reason of the GPU's is its victim only if it was running at the time."""
    failed = _failed_after(workers, trouble.since)
    with_errors = {each.attempt for each in errors}
    hit = [pair for pair in failed if pair[0] in with_errors] or [each for each in failed if each[0].start <= trouble.t]
    summary = f"{describe_device(job, trouble.device, None)} {trouble.words}. No test is at fault."
    advice = (
        f"Take this runner out of service and run the job elsewhere. Reset {trouble.device} or reboot, "
        "and have the card checked if it happens again."
    )
    attempt, worker = hit[0] if hit else (None, None)
    t = min(max(trouble.t, attempt.call_at or attempt.start) + 1e-6, _last_moment(attempt)) if attempt else trouble.t
    finding = wording.unknown("gpu_fault", summary, advice, job, worker, t)
    finding.cause = trouble.cause
    if later := len({each.name for each, _ in failed if not attempt or each.start > attempt.start}):
        finding.evidence.append(f"{count(later, 'later test')} failed too")
    if workers and not hit and not (trouble.cause == "device_lost" and failed):
        finding.severity = "warning"
    return finding


def _last_moment(attempt: Attempt) -> float:
    return (attempt.teardown_at or attempt.end or float("inf")) - 1e-6


def _poisoned(job: Job, worker: Worker, failures: list[Failed], xids: list[Xid]) -> Finding:
    first = failures[0]
    t, error, attempt = first.mark.t, first.mark.error, first.attempt
    own = _is_own(job, first)
    summary = _FAULTS[error.fault or "launch_failure"] + (
        ", after which every GPU call of that process fails." if own else " in a process of this test."
    )
    finding = _with_cause(wording.unknown("gpu_fault", summary, _FIND_THE_KERNEL, job, worker, t), error)
    recent = [each for each in xids if each.since <= t and _may_be_of(job, each, worker)]
    for xid in [each for each in recent if each.uuid][-1:] or recent[-1:]:
        finding.evidence.append(f"the driver reported {_describe(xid)}")
        running = list(worker.attempts_between(xid.since, min(t, xid.t)))
        names = {family(each.name) for each in running}
        a_childs = any(each is not attempt and had_child(job, each) for each in running)  # tests provoke faults so
        if len(names) == 1 and not a_childs and (xid.pid or not _shared(job, xid, worker)):
            finding.contributors = [Contributor("test", names.pop(), None)]
    if finding.contributors and error.fault != "hardware":
        finding.advice += f" Until it is fixed, skip {finding.contributors[0].name}."
    elif own and error.fault != "hardware":
        finding.advice += " That also makes the right test fail: skip that one, and the rest will pass."
        for before in [each for each in worker.attempts_before(t)[-2:] if each is not attempt][-1:]:
            finding.evidence.append(f"kernels run behind Python, so it may have been launched by {before.name}")
    if later := len({each.attempt.name for each in failures if each.attempt and each.attempt is not attempt}):
        finding.evidence.append(f"{count(later, 'later test')} failed the same way")
    return finding


def commands_fault(job: Job, error: GpuError, t: float) -> Finding | None:
    if not (job.gpus.users or job.gpus.xids):
        return None  # nothing shows that it was on a GPU at all
    summary = f"{_FAULTS[error.fault or 'launch_failure']}, and the command ended with that error."
    finding = wording.unknown("gpu_fault", summary, _FIND_THE_KERNEL, job, None, t)
    return _with_cause(finding, error)


def _with_cause(finding: Finding, error: GpuError) -> Finding:
    finding.cause = "xid" if error.fault == "hardware" else "context"
    if error.fault == "hardware":
        finding.advice = "Take this runner out of service, run the job elsewhere, and have the card checked."
    return finding


def _may_be_of(job: Job, xid: Xid, worker: Worker) -> bool:
    """NVML's events carry no pid, but the kernel log's line for the same one may."""
    twins = (each for each in job.gpus.xids if each.number == xid.number and abs(each.t - xid.t) < 2 * _SLACK)
    if pids := {each.pid for each in twins if each.pid}:
        known = {**job.processes, **job.gpus.members}
        return any(pid in known and known[pid].worker is worker for pid in pids)
    device = _device_of(job, xid)
    return device is not None and _uses(job, worker, device)


def _shared(job: Job, xid: Xid, worker: Worker) -> bool:
    """Whether another worker or job was on that device."""
    seen = (level.devices.get(_device_of(job, xid) or "") for level in job.gpus.around(xid.since, xid.t))
    return any(each.others or any(one.worker is not worker for one in each.members) for each in seen if each)


def _lone_xid(job: Job, workers: list[Worker], xids: list[Xid]) -> list[Finding]:
    """A program's Xid with no error to go with it. It counts only where it can't be somebody else's."""
    for xid in xids:
        for worker in workers if xid.number not in _HARMLESS else ():
            if _may_be_of(job, xid, worker) and (xid.pid or not _shared(job, xid, worker)):
                running = list(worker.attempts_between(xid.since, xid.t))
                failed = [each for each in running if each.outcome in ("failed", "unfinished")]
                attempt = failed[0] if failed else running[0] if len(running) == 1 else None
                summary = f"{describe_device(job, _device_of(job, xid), None)} reported {_describe(xid)}."
                advice = "A kernel is the usual cause: run the tests of that moment under compute-sanitizer."
                t = min(xid.t, _last_moment(attempt)) if attempt else xid.t
                finding = wording.unknown("gpu_fault", summary, advice, job, worker if attempt else None, t)
                finding.cause, finding.severity = "xid", "error" if failed else "warning"
                return [finding]
    return []
