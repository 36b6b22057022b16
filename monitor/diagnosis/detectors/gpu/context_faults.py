"""Explains a fault that a process reported: a kernel's error, which poisons its GPU context."""

from civitals.monitor.diagnosis.advice import summaries
from civitals.monitor.diagnosis.advice.steps import today
from civitals.monitor.diagnosis.cascades import name_later_victims
from civitals.monitor.diagnosis.evidence.gpu_refusals import had_child
from civitals.monitor.diagnosis.evidence.xids import describe_xid, may_be_of, was_shared
from civitals.monitor.model.case_ids import family
from civitals.monitor.model.gpu_marks import GpuError
from civitals.monitor.model.records import Xid
from civitals.monitor.model.report import Contributor, Finding
from civitals.monitor.timeline.gpu_allocators import Failed
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.worker import Worker

_FAULTS = {
    "illegal_access": "A kernel made an illegal access",
    "assertion": "A kernel's assertion failed",
    "launch_failure": "A kernel failed",
    "hardware": "The GPU reported an uncorrectable error",
}
_FIND_THE_KERNEL = "To find the kernel, run the tests with CUDA_LAUNCH_BLOCKING=1, or under compute-sanitizer."


def fault_errors(job: Job, worker: Worker, xids: list[Xid]) -> list[Failed]:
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


def is_own(job: Job, failed: Failed) -> bool:
    return failed.mark.error.source == "native" or not had_child(job, failed.attempt)


def poisoned_context(job: Job, worker: Worker, failures: list[Failed], xids: list[Xid]) -> Finding:
    first = failures[0]
    t, error, attempt = first.mark.t, first.mark.error, first.attempt
    own = is_own(job, first)
    summary = _FAULTS[error.fault or "launch_failure"] + (
        ", after which every GPU call of that process fails." if own else " in a process of this test."
    )
    finding = _with_cause(summaries.unknown("gpu_fault", summary, _FIND_THE_KERNEL, job, worker, t), error)
    recent = [each for each in xids if each.since <= t and may_be_of(job, each, worker)]
    for xid in [each for each in recent if each.uuid][-1:] or recent[-1:]:
        finding.evidence.append(f"the driver reported {describe_xid(xid)}")
        running = list(worker.attempts_between(xid.since, min(t, xid.t)))
        names = {family(each.name) for each in running}
        a_childs = any(each is not attempt and had_child(job, each) for each in running)  # tests provoke faults so
        if len(names) == 1 and not a_childs and (xid.pid or not was_shared(job, xid, worker)):
            finding.contributors = [Contributor("test", names.pop(), None)]
    if finding.contributors and error.fault != "hardware":
        culprit = finding.contributors[0].name
        finding.add_to_summary(f"The driver reported the fault while {culprit} was running.")
        finding.add_advice(today(f"skip {culprit}"))
    elif own and error.fault != "hardware":
        finding.add_to_summary("It is not known which test launched that kernel.")
        finding.add_advice("CUDA_LAUNCH_BLOCKING=1 also makes the right test fail. Skip it, and the rest will pass.")
        for before in [each for each in worker.attempts.latest_before(t, 2) if each is not attempt][-1:]:
            finding.evidence.append(f"kernels run behind Python, so it may have been launched by {before.name}")
    name_later_victims(finding, [each.attempt.name for each in failures if each.attempt])
    return finding


def commands_fault(job: Job, error: GpuError, t: float) -> Finding:
    summary = f"{_FAULTS[error.fault or 'launch_failure']}, and the command ended with that error."
    finding = summaries.unknown("gpu_fault", summary, _FIND_THE_KERNEL, job, None, t)
    return _with_cause(finding, error)


def _with_cause(finding: Finding, error: GpuError) -> Finding:
    finding.cause = "xid" if error.fault == "hardware" else "context"
    if error.fault == "hardware":
        finding.advise("Take this runner out of service, run the job elsewhere, and have the card checked.")
    return finding
