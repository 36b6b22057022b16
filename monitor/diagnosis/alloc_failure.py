"""Explains a test that failed because an allocation was refused."""

from civitals.monitor.diagnosis import memory_wording
from civitals.monitor.diagnosis.ledger import ledger_at
from civitals.monitor.diagnosis.shares import Holding, Split, ledger_holdings, span_holding
from civitals.monitor.model.marks import Refused
from civitals.monitor.model.report import Contributor, Finding
from civitals.monitor.model.units import size
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.spans import Attempt, Span, family
from civitals.monitor.timeline.steps import Step
from civitals.monitor.timeline.worker import Activity, Worker


def explain_refusal(job: Job, worker: Worker, refused: Refused, activity: Activity) -> Finding:
    at = refused.t - job.started.t
    if refused.limit is None or refused.r is None or (refused.raised_by_code and not _could_be_real(refused)):
        return _without_a_limit(refused, activity, at)
    limit, ledger = refused.limit, ledger_at(worker, refused.t, "virtual")
    if limit.exempt:  # mostly libraries' code
        ledger.change(worker.harness, min(0, ledger.reserved - limit.exempt), refused.t)
        ledger.reserved = 0
    # Whatever it asked for, it was more than was left.
    left = max(0, limit.size - ledger.total)
    request = max(refused.requested or 0, left)
    holdings: list[Holding] = ledger_holdings(ledger, activity.span)
    holdings.append(span_holding(_requester(worker, refused, activity), request, activity.span))
    finding = memory_wording.finding(
        "alloc_failure",
        f"An allocation was refused at the {size(limit.size)} address-space limit.",
        Split(holdings, limit.size, refused=request),
        activity,
        at,
    )
    if refused.requested:
        finding.evidence = [f"{limit.name} had {size(left)} left when {size(refused.requested)} was asked for"]
    else:
        finding.evidence = [f"the error doesn't give the request's size, so the {size(left)} left stands in for it"]
        if finding.cause != "test" and activity.victim and left > limit.size / 20:
            finding.advice += " If the victim fails when run alone too, its own request is also too large."
    finding.evidence += memory_wording.thread_caveat(worker, refused.t)
    return finding


def explain_exhaustion(job: Job, worker: Worker, activity: Activity) -> Finding:
    """So little was left that pytest died of the MemoryError, before the probe could report it."""
    first = activity.span.first if isinstance(activity.span, Attempt) else None
    t = worker.last_mark_at + 1e-6
    finding = explain_refusal(job, worker, Refused(t, first, None, False, worker.address_limit), activity)
    finding.evidence = ["pytest itself ended with a MemoryError in the middle of this test"]
    return finding


def _could_be_real(refused: Refused) -> bool:
    """Libraries raise MemoryError themselves when malloc fails, but so do mocks."""
    assert refused.r and refused.limit
    return refused.r.virtual - refused.limit.exempt + (refused.requested or 0) >= refused.limit.size / 2


def _requester(worker: Worker, refused: Refused, activity: Activity) -> Span:
    """The error is reported after the fixture that raised it has ended, and again for each test that needs it."""
    t = refused.t
    failed = (each for each in reversed(worker.fixtures) if each.failed and each.start <= t <= (each.released or t))
    return (activity.phase == "setup" and next(failed, None)) or activity.span or worker.harness


def _without_a_limit(refused: Refused, activity: Activity, at: float) -> Finding:
    asked = f"A request for {size(refused.requested)}" if refused.requested else "An allocation"
    span = activity.span
    finding = Finding(
        kind="alloc_failure",
        cause="unknown",
        severity="warning",
        victim=activity.victim,
        phase=activity.phase,
        summary="Python code raised an out-of-memory error, with no sign that memory was short.",
        advice="Read the traceback in the test's output: the error may come from a mock or from a size check.",
        at_seconds=round(at, 3),
    )
    if span and not refused.raised_by_code:
        # Without a limit, Linux refuses only a single request larger than it could ever back.
        finding.cause, finding.severity, finding.unit = span.type, "error", "bytes"
        finding.contributors = [Contributor(span.type, family(span.name), refused.requested)]
        finding.shares = {span.type: refused.requested} if refused.requested else {}
        finding.summary = f"{asked} was refused, though the process was under no limit when the test ended."
        finding.advice = "Check the size that is asked for: it is probably more than the machine has."
    return finding


def refusal_outside_tests(job: Job, step: Step) -> Finding | None:
    """A failed command whose last line is an allocator's error, where no test accounts for the failure."""
    tests_failed = any(each.outcome == "failed" for worker in job.workers_of(step) for each in worker.attempts)
    if not (step.ended and step.status and step.ended.last_words == "out_of_memory") or tests_failed:
        return None
    return Finding(
        kind="alloc_failure",
        cause="unknown",
        severity="error",
        victim=None,
        phase=None,
        summary="The command's output ends with a refused allocation, outside any known test.",
        advice="Read the traceback above, and check `ulimit -v` and the size that was asked for.",
        at_seconds=round(step.ended.t - job.started.t, 3),
    )
