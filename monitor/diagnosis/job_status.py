"""Sums a step up in one word."""

from civitals.monitor.diagnosis.evidence.results import Results
from civitals.monitor.diagnosis.evidence.stops import stop_of
from civitals.monitor.model.kinds import JobStatus, kind_of
from civitals.monitor.model.report import Finding
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.steps import Step


def status_of(job: Job, step: Step, findings: list[Finding], tests: Results) -> JobStatus:
    errors = {each.kind for each in findings if each.severity == "error"}
    if "runner_lost" in errors:
        return "lost"
    for each in job.steps.values() if step.is_found and step.ended else [step]:
        if stop := stop_of(job, each):
            if stop.kind == "timeout" and (each is step or "timeout" in errors):
                return "timed_out"
            if any(finding.kind == "interrupted" for finding in findings):  # and not just an OOM kill's aftermath
                return "interrupted"
    if step.ended is None:
        return "running"
    if step.is_found:
        return "failed" if errors or _a_part_failed(job, tests) else "lost" if step.ended.cut_off else "finished"
    if step.status is not None or any(kind_of(each).is_fatal for each in errors):
        return "passed" if step.status == 0 else "failed"
    workers = job.workers_of(step)
    return "finished" if workers and all(worker.exit for worker in workers) else "lost"


def _a_part_failed(job: Job, tests: Results) -> bool:
    """Never the reverse: a step can fail between two samples, so only the CI knows that a job passed."""
    steps = (each.status for each in job.context.entries if each.entry == "step")
    return any(steps) or any(each.status for each in job.steps.values()) or "failed" in tests.tally
