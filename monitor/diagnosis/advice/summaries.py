"""Puts a split of a limit into words."""

from msgspec import UNSET
from msgspec.structs import replace

from civitals.monitor.diagnosis.accounting.resources import ADDRESS_SPACE, MEMORY
from civitals.monitor.diagnosis.accounting.shortage import Shortage
from civitals.monitor.diagnosis.advice import blame, remedies
from civitals.monitor.diagnosis.advice.steps import alone
from civitals.monitor.model.case_ids import family
from civitals.monitor.model.report import AdviceStep, Contributor, Finding
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.session import Activity
from civitals.monitor.timeline.worker import Worker

_WORTH_A_NOTE = 0.1  # of the whole


def finding(kind: str, what_happened: str | list[str], shortage: Shortage, cause: str | None = None) -> Finding:
    """Unless a `cause` is given, it follows from the shares."""
    split, activity, resource = shortage.split, shortage.activity, shortage.resource
    share, opening = split.leading, [what_happened] if isinstance(what_happened, str) else what_happened
    evidence = [note for note, amount in split.notes().items() if amount >= _WORTH_A_NOTE * split.total]
    if shortage.worker and resource in (MEMORY, ADDRESS_SPACE) and share in ("test", "leak"):
        evidence += thread_caveat(shortage.worker, shortage.t)
    return Finding(
        kind=kind,
        cause=cause or split.cause,
        severity="error",
        victim=activity.victim,
        phase=activity.phase,
        unit=resource.unit,
        shares=dict(split.shares),
        limit=shortage.capacity or split.limit or UNSET,
        contributors=_beyond_noise(split.contributors(share), resource.noise),
        leading_share=share,
        summary_lines=[*opening, *blame.lines_about(shortage)],
        advice_steps=remedies.advice(shortage),
        evidence=evidence,
        at_seconds=round(shortage.t - shortage.job.started.t, 3),
    )


def name_victim_without_figures(finding: Finding, tests: list[str], is_too_large: bool = False) -> None:
    """The output names it, but nothing says how much of its process's memory earlier tests had left."""
    finding.victim, finding.suspects = (None, tests) if tests[1:] else (tests[0], [])
    finding.phase = "call"
    if is_too_large and finding.victim:  # its one request says so
        finding.contributors = [Contributor("test", family(finding.victim), finding.shares.get("test"))]
    elif finding.cause == "test":
        finding.cause = "unknown"
        finding.add_to_summary("civitals could not see how much of that earlier tests had left.")
        finding.advise(
            "Run the tests that were running one at a time."
            if tests[1:]
            else alone("If it runs out again, make it need less, or raise the limit. If it passes, earlier tests leak.")
        )


def unknown(kind: str, summary: str, advice: AdviceStep | str, job: Job, worker: Worker | None, t: float) -> Finding:
    """A failure with no limit to split."""
    activity = worker.activity_at(t) if worker else Activity(None, None, t)
    return Finding(
        kind=kind,
        cause="unknown",
        severity="error",
        victim=activity.victim,
        phase=activity.phase,
        summary=summary,
        advice_steps=[AdviceStep(advice) if isinstance(advice, str) else advice],
        at_seconds=round(t - job.started.t, 3),
    )


def warning(kind: str, cause: str, summary: str, advice: AdviceStep | str, job: Job, t: float) -> Finding:
    return replace(unknown(kind, summary, advice, job, None, t), cause=cause, severity="warning")


def thread_caveat(worker: Worker, t: float) -> list[str]:
    tests = ", ".join(worker.tests_with_live_threads(t))
    return (
        [f"threads left by {tests} were still running; some of what they use may count against later tests"]
        if tests
        else []
    )


def _beyond_noise(contributors: list[Contributor], noise: int) -> list[Contributor]:
    """The kernel still counts a thread for a moment after it was joined, so a test may seem to have left one."""
    return [each for each in contributors if (each.amount or 0) >= noise] or contributors
