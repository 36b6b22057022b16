"""Assembles the report of a job, or of one of its steps."""

from datetime import datetime, timezone

from msgspec import UNSET

from civitals.monitor.diagnosis import blind_spots
from civitals.monitor.diagnosis.detect import detect
from civitals.monitor.diagnosis.detectors.over_budget import check_of
from civitals.monitor.diagnosis.events import events_of
from civitals.monitor.diagnosis.evidence.facts import Facts
from civitals.monitor.diagnosis.figures.curves import curves_of
from civitals.monitor.diagnosis.figures.gpu import gpu_summaries, polled_peak
from civitals.monitor.diagnosis.figures.processes import heaviest_processes
from civitals.monitor.diagnosis.figures.results import results_of
from civitals.monitor.diagnosis.figures.shared_work import heaviest_shared
from civitals.monitor.diagnosis.history_findings import with_history
from civitals.monitor.diagnosis.job_status import status_of
from civitals.monitor.diagnosis.live import STALL_SECONDS, stalls
from civitals.monitor.model.kinds import JobStatus
from civitals.monitor.model.report import Finding, JobSummary, Report, SampleGap, Stall, StepSummary
from civitals.monitor.model.report_tests import unpacked
from civitals.monitor.model.units import duration
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.steps import Step
from civitals.monitor.timeline.worker import Worker


def diagnose(job: Job, step: Step | None = None) -> Report:
    return unpacked(diagnose_packed(job, step, with_curves=True))


def diagnose_packed(job: Job, step: Step | None, with_curves: bool) -> Report:
    """A large job's tests stay packed."""
    step = step or job.first_step
    if step is None:
        raise ValueError("it holds no step")
    facts, end = Facts(job, step, results_of(job, step)), job.end_of(step)
    tests, (findings, failures), workers = facts.tests, detect(facts), facts.workers
    notes = job.notes + facts.ignored.problems + failures
    if budgets := check_of(facts.budgets, tests):
        notes += [
            *budgets.problems,
            *(f"No test of this job matches the budget for {each!r}." for each in budgets.unmatched),
        ]
    summary = summarise(job, step, status_of(job, step, findings, tests))
    peaks = [peak for peak in (summary.peak_memory_bytes, *(test.peak_memory_bytes for test in tests.listed)) if peak]
    summary.peak_memory_bytes = max(peaks, default=None)
    summary.gpu_peak_bytes = max(
        filter(None, (summary.gpu_peak_bytes, *(test.gpu_peak_bytes for test in tests.listed))), default=None
    )
    failed = any(each.severity == "error" for each in findings)
    unseen = blind_spots.of_a_failure(facts, findings) if summary.status == "failed" and not failed else []
    notes += unseen or blind_spots.about_containers(facts)
    notes += blind_spots.about_names(facts, findings)
    gaps = [
        SampleGap(round(gap.since - job.started.t, 3), round(gap.t - job.started.t, 3))
        for gap in job.context.gaps
        if step.started.t < gap.t and gap.since < end
    ]
    notes += [
        f"The daemon was down from {duration(gap.from_seconds)} to {duration(gap.to_seconds)}, so nothing was sampled."
        for gap in gaps[:5]
    ]
    report = Report(
        job=summary,
        findings=findings,
        tests=tests.listed,
        packed=tests.packed or UNSET,
        shared=heaviest_shared(workers),
        processes=heaviest_processes(facts.steps, end),
        gpus=gpu_summaries(job.gpus),
        gaps=gaps,
        stalls=_stalls_so_far(job) if summary.status == "running" else [],
        sources={source: state.problem or "ok" for source, state in job.sources.items()},
        notes=list(dict.fromkeys(notes)),
        incomplete=job.is_incomplete or bool(failures or unseen),
        framework=_framework_of(workers, findings) or UNSET,
        events=events_of(facts) or UNSET,
        budgets=budgets or UNSET,
        curves=curves_of(job, step) if with_curves else [],
    )
    return with_history(job, step, report)


def _framework_of(workers: list[Worker], findings: list[Finding]) -> str | None:
    """If there are several, that of the first finding's test."""
    known = [
        each
        for each in workers
        if each.framework.has_process and (each.runs_tests or each.without_figures) and not each.is_superseded
    ]
    victim = next((each.victim for each in findings if each.victim), None)
    its = (each for each in known if victim and known[1:] and each.has_run(victim))
    return next(its, known[-1]).framework.name if known else None


def _stalls_so_far(job: Job) -> list[Stall]:
    """One that has a stack had reached the agent's own threshold, whatever that is."""
    return [each for each in stalls(job, 1.0) if each.stack or each.seconds >= STALL_SECONDS]


def summarise(job: Job, step: Step, status: JobStatus) -> JobSummary:
    identity = job.started.identity
    started_at = job.started.unix_time + step.started.t - job.started.t
    return JobSummary(
        id=job.started.id,
        name=step.started.name,
        status=status,
        exit_code=step.exit_code,
        started_at=datetime.fromtimestamp(started_at, timezone.utc).isoformat(timespec="milliseconds"),
        duration_seconds=round(job.end_of(step) - step.started.t, 3),
        cpu_seconds=None if step.cpu_seconds is None else round(step.cpu_seconds, 2),
        peak_memory_bytes=step.memory.peak,
        memory_limit_bytes=step.memory.limit,
        gpu_peak_bytes=polled_peak(job, step),
        steps=[StepSummary(each.started.name, each.exit_code) for each in job.steps.values() if step in each.lineage()],
        runner=identity.runner,
        repository=identity.repository,
        run_url=identity.run_url,
        commit=identity.commit,
        branch=identity.branch,
        on_default_branch=identity.on_default_branch,
    )
