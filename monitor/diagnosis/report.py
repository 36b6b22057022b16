"""Assembles the report of a job, or of one of its steps."""

from datetime import datetime, timezone

from civitals.monitor.diagnosis.early_warnings import early_warnings
from civitals.monitor.diagnosis.findings import findings_of, ranked
from civitals.monitor.diagnosis.gpu_results import GpuResults, gpu_summaries, polled_peak
from civitals.monitor.diagnosis.results import result_of
from civitals.monitor.diagnosis.silencing import Silencer
from civitals.monitor.diagnosis.stops import stop_of
from civitals.monitor.model.report import Finding, JobStatus, JobSummary, Report, StepSummary
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.steps import Step

_NO_TEST_NAMES = (
    "No pytest session was seen. If the command runs one, let PYTHONPATH and the CIVITALS_* variables reach it "
    "(for tox: TOX_OVERRIDE='testenv.pass_env+=PYTHONPATH,CIVITALS_*'), or install civitals beside pytest."
)


def diagnose(job: Job, step: Step | None = None) -> Report:
    step = step or job.first_step
    if step is None:
        raise ValueError("it holds no step")
    workers = job.workers_of(step)
    end = step.ended.t if step.ended else job.now
    attempts = sorted(
        ((each, worker) for worker in workers for each in worker.attempts), key=lambda pair: pair[0].start
    )
    gpus = {worker: GpuResults(job.gpus, worker) for worker in workers}
    tests = [result_of(worker, attempt, end, gpus[worker]) for attempt, worker in attempts]
    silencer = Silencer(job, step)
    notes = [note.text for note in job.notes] + silencer.problems
    findings = findings_of(job, step)
    try:
        findings += early_warnings(job, step, findings, silencer)
    except Exception as error:  # a fault in those must not cost the verdict
        notes.append(f"Leaks and near limits could not be worked out: {type(error).__name__}: {error}")
    findings = ranked([each for each in findings if not silencer.silences(each)])
    summary = summarise(job, step, findings)
    peaks = [peak for peak in (summary.peak_memory_bytes, *(test.peak_memory_bytes for test in tests)) if peak]
    summary.peak_memory_bytes = max(peaks, default=None)
    summary.gpu_peak_bytes = max(
        filter(None, (summary.gpu_peak_bytes, *(test.gpu_peak_bytes for test in tests))), default=None
    )
    failed = any(each.severity == "error" for each in findings)
    if step.started.probe and not workers and step.ended and (job.saw_python or failed):
        notes.append(_NO_TEST_NAMES)
    return Report(
        job=summary,
        findings=findings,
        tests=tests,
        gpus=gpu_summaries(job.gpus),
        sources={source: problem or "ok" for source, problem in job.sources.items()},
        notes=list(dict.fromkeys(notes)),
    )


def summarise(job: Job, step: Step, findings: list[Finding]) -> JobSummary:
    identity = job.started.identity
    started_at = job.started.unix_time + step.started.t - job.started.t
    return JobSummary(
        id=job.started.id,
        name=step.started.name,
        status=_status(job, step, findings),
        exit_code=step.exit_code,
        started_at=datetime.fromtimestamp(started_at, timezone.utc).isoformat(timespec="milliseconds"),
        duration_seconds=round((step.ended.t if step.ended else job.now) - step.started.t, 3),
        cpu_seconds=None if step.cpu_seconds is None else round(step.cpu_seconds, 2),
        peak_memory_bytes=step.peak_memory,
        memory_limit_bytes=job.memory_limit,
        gpu_peak_bytes=polled_peak(job, step),
        steps=[StepSummary(each.started.name, each.exit_code) for each in job.steps.values() if step in each.lineage()],
        runner=identity.runner,
        repository=identity.repository,
        run_url=identity.run_url,
        commit=identity.commit,
        branch=identity.branch,
    )


def _status(job: Job, step: Step, findings: list[Finding]) -> JobStatus:
    died = any(
        each.severity == "error" and each.kind in ("oom_kill", "exhausted", "killed", "crash") for each in findings
    )
    if stop := stop_of(job, step):
        if stop.kind == "timeout":
            return "timed_out"
        if any(each.kind == "interrupted" for each in findings):  # and not just an OOM kill's aftermath
            return "interrupted"
    if step.ended is None:
        return "running"
    if step.status is not None or died:
        return "passed" if step.status == 0 else "failed"
    workers = job.workers_of(step)
    return "finished" if workers and all(worker.exit for worker in workers) else "lost"
