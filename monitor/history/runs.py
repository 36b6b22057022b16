"""Boils a report down to what later jobs need of it."""

from civitals.monitor.model.history import Figures, Run, Trouble
from civitals.monitor.model.report import AttemptResult, Finding, JobSummary, Report

_BY_RESOURCE = ("exhausted", "leak", "near_limit", "regression", "allocator_pressure", "gpu_fault")


def run_of(report: Report) -> Run:
    return Run(report.job, [*map(trouble_of, report.findings)], {test.id: _figures(test) for test in report.tests})


def _figures(test: AttemptResult) -> Figures:
    seconds, growth = test.duration_seconds, test.memory_growth_bytes
    return Figures(
        test.outcome,
        None if seconds is None else max(0.0, seconds - test.shared_seconds),
        None if growth is None else max(0, growth - test.shared_memory_bytes),
        test.peak_memory_bytes,
        test.peak_exact,
        test.allocator_total("growth_bytes") if test.gpus else None,
        test.gpu_peak_bytes,
        not any(each.peak_bound for gpu in test.gpus for each in gpu.allocators),
    )


def trouble_of(finding: Finding) -> Trouble:
    if finding.cause == "progressing":  # the limit falls on whichever test is running
        return Trouble(finding.kind, finding.cause, finding.severity, None, None)
    culprits = (each.name for each in finding.contributors[:1] if each.type in ("test", "fixture"))
    return Trouble(finding.kind, finding.cause, finding.severity, finding.victim, next(culprits, None))


def is_alike(one: Trouble, other: Trouble) -> bool:
    """A leak's victim changes from run to run, and a victim's largest share may."""
    if one.kind != other.kind or (one.cause != other.cause and (one.kind in _BY_RESOURCE or not one.victim)):
        return False
    if one.culprit and one.culprit == other.culprit:
        return True
    return one.victim == other.victim and (one.victim is not None or one.culprit == other.culprit)


def is_on_default_branch(job: JobSummary) -> bool:
    return job.branch in ("main", "master") if job.on_default_branch is None else job.on_default_branch
