"""Puts a split of a limit into words."""

from msgspec import UNSET
from msgspec.structs import replace

from civitals.monitor.diagnosis.accounting.resources import ADDRESS_SPACE, MEMORY
from civitals.monitor.diagnosis.accounting.shares import ARENAS
from civitals.monitor.diagnosis.accounting.shortage import Shortage
from civitals.monitor.diagnosis.advice.remedies import advice
from civitals.monitor.model.case_ids import family
from civitals.monitor.model.report import TEST_PHASES, Contributor, Finding
from civitals.monitor.model.units import count
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.session import Activity
from civitals.monitor.timeline.spans import tests_in
from civitals.monitor.timeline.worker import Worker

_WORTH_A_NOTE = 0.1  # of the whole


def finding(kind: str, what_happened: str, shortage: Shortage, cause: str | None = None) -> Finding:
    """Unless a `cause` is given, it follows from the shares."""
    split, activity, resource = shortage.split, shortage.activity, shortage.resource
    share = split.leading
    summary = f"{what_happened} {_sentence(_holds(shortage, share))}"
    if split.runner_up:
        summary += f" Besides that, {_holds(shortage, split.runner_up)}."
    if (
        share != "test"
        and activity.phase in TEST_PHASES
        and split.runner_up != "test"
        and not (share == "parallelism" and split.holders(share) and split.largest_of(share).span)
        and not tests_in(activity.span)[1:]
    ):
        own = split.shares.get("test", 0)
        summary += f" The test itself accounts for {resource.show(own) if own else 'none of it'}."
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
        summary=summary,
        advice=advice(shortage),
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
        finding.advice = (
            "Run the tests that were running one at a time."
            if tests[1:]
            else "Run this test alone. If it fails, make it need less, or raise the limit. "
            "If it passes, earlier tests leak."
        )


def unknown(kind: str, summary: str, advice: str, job: Job, worker: Worker | None, t: float) -> Finding:
    """A failure with no limit to split."""
    activity = worker.activity_at(t) if worker else Activity(None, None, t)
    return Finding(
        kind=kind,
        cause="unknown",
        severity="error",
        victim=activity.victim,
        phase=activity.phase,
        summary=summary,
        advice=advice,
        at_seconds=round(t - job.started.t, 3),
    )


def warning(kind: str, cause: str, summary: str, advice: str, job: Job, t: float) -> Finding:
    return replace(unknown(kind, summary, advice, job, None, t), cause=cause, severity="warning")


def thread_caveat(worker: Worker, t: float) -> list[str]:
    tests = ", ".join(worker.tests_with_live_threads(t))
    return (
        [f"threads left by {tests} were still running; some of what they use may count against later tests"]
        if tests
        else []
    )


def _sentence(clause: str) -> str:
    return clause[0].upper() + clause[1:] + "."


def _holds(shortage: Shortage, share: str) -> str:
    split, show = shortage.split, shortage.resource.show
    amount, holders = show(split.shares[share]), split.contributors(share)
    first = holders[0] if holders else None
    name = "" if first is None else f"{first.type} {first.name}" if first.type in ("fixture", "job") else first.name
    if share == "leak" and name == family(shortage.activity.victim or ""):
        name = name and "earlier cases or attempts of this test"
    part = show(first.amount or 0) if first else ""
    whose = f"{'from' if share in ('leak', 'background', 'cache') else 'in'} {name}"
    most = "" if not name else f", all {whose}" if part == amount else f", {part} of that {whose}"
    match share:
        case "test" if first and first.type == "process":
            return f"that one process needed more than {amount}"
        case "test":
            return f"the {'test' if shortage.worker else 'command'}'s own demand was at least {amount}"
        case "leak" if any(each.share == "leak" and not each.name for each in split.holdings) and split.is_spread(
            share
        ):
            return f"many earlier tests each left a little behind, {amount} in all"
        case "leak" if split.is_spread("leak"):
            return f"{count(len(split.holders(share)), 'earlier test')} each left a little behind, {amount} in all"
        case "leak":
            return f"earlier tests still held {amount}{most}"
        case "fixture":
            return f"fixtures held {amount}{most}"
        case "background":
            what = "processes" if split.largest_of("background").process else "threads"
            return f"{what} that earlier tests left running held {amount}{most}"
        case "harness" if name == ARENAS:
            return f"the arenas that malloc gives to threads took {part}, which no test was using"
        case "harness":
            return f"imports and the test harness held {amount}{most}"
        case "parallelism" if first and first.type == "test":
            return f"the tests that ran at the same time needed {amount} between them"
        case "parallelism" if first and first.type == "process":
            return f"other processes of the job held {amount} at the same time{most}"
        case "parallelism":
            return f"other workers held {amount}{most}"
        case "neighbour":
            subject = f"the process {name}" if first and split.largest_of(share).is_one_process else name
            return f"{subject} held {amount}" if part == amount else f"processes outside this job held {amount}{most}"
        case "cache" if first and first.type == "harness":
            return f"{amount} lay unused in {name}"
        case "cache":
            return f"the allocator's cache held {amount} that had been freed{most}"
        case "fragmentation":
            pinner = f", pinned by what {name} keeps" if first and first.type != "harness" else ""
            return f"{amount} of the allocator's cache was free only in pieces{pinner}"
        case "cap":
            return f"the device had room, but a cap from {name} withheld {amount}"
    return f"no test can be tied to {amount}{most}"


def _beyond_noise(contributors: list[Contributor], noise: int) -> list[Contributor]:
    """The kernel still counts a thread for a moment after it was joined, so a test may seem to have left one."""
    return [each for each in contributors if (each.amount or 0) >= noise] or contributors
