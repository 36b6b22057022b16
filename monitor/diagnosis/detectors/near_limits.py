"""Warns of a step that got through, but with little memory or time to spare."""

from collections.abc import Iterator

from civitals.monitor.diagnosis.accounting.holdings import beyond_processes, holdings_at, job_holdings, sizes_under
from civitals.monitor.diagnosis.accounting.ledger import ledger_at
from civitals.monitor.diagnosis.accounting.resources import ADDRESS_SPACE, MEMORY
from civitals.monitor.diagnosis.accounting.shares import Split, ledger_holdings, span_holding
from civitals.monitor.diagnosis.accounting.shortage import Shortage
from civitals.monitor.diagnosis.advice import summaries
from civitals.monitor.diagnosis.detectors.time.slow_suite import slowest_tests
from civitals.monitor.diagnosis.detectors.warning_rules import has_run_out, was_cut_short
from civitals.monitor.diagnosis.evidence.facts import Facts
from civitals.monitor.model.report import Contributor, Finding
from civitals.monitor.model.units import count, duration, size
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.spans import Attempt
from civitals.monitor.timeline.steps import Step
from civitals.monitor.timeline.worker import Worker

_NEAR_MEMORY = 0.9
_NEAR_TIME = 0.8  # time varies more from run to run
_COMFORTABLE = 0.5


def detect_memory(facts: Facts, found: list[Finding]) -> Iterator[Finding]:
    job = facts.job
    shortages = [
        *_fullest_moment(job, facts.scope),
        *(it for each in facts.workers for it in _widest_moment(job, each)),
    ]
    if not shortages or has_run_out("memory", found) or any(each.cause == "starved" for each in found):
        return
    shortage, limit, whose = max(shortages, key=lambda each: each[0].split.total / each[1])
    used = shortage.split.total
    what = f"{shortage.resource.name.capitalize()} reached {size(used)}, {used / limit:.0%} of {whose}."
    finding = summaries.finding("near_limit", what, shortage._replace(capacity=limit), "memory")
    finding.severity = "warning"
    yield finding


def _fullest_moment(job: Job, step: Step) -> Iterator[tuple[Shortage, int, str]]:
    mark = step.closest_to_limit
    if mark is None or mark.fraction < _NEAR_MEMORY:
        return
    limit, snapshot = mark.limit, mark.snapshot
    if mark.spike is None:
        (worker, holdings), t = holdings_at(snapshot, limit), snapshot.t
    else:
        worker, attempt = mark.spike
        t = (attempt.call_at or attempt.start) + 1e-6
        holdings = job_holdings(sizes_under(limit, snapshot), 0.0, worker, t)
        holdings += beyond_processes(limit, limit.outside(snapshot), limit.in_files(snapshot), worker, t)
        holdings.append(span_holding(attempt, mark.used - sum(each.amount for each in holdings), attempt))
    yield Shortage(job, worker, t, MEMORY, Split(holdings, mark.used)), limit.size, str(limit)


def _widest_moment(job: Job, worker: Worker) -> Iterator[tuple[Shortage, int, str]]:
    limit, level, widest = worker.address_limit, worker.usage.level, worker.usage.widest
    if not (limit and level and widest and limit.name == "RLIMIT_AS"):
        return
    (t, span), peak = widest, level.peak_virtual or 0
    if 0 < _NEAR_MEMORY * limit.size <= peak <= limit.size:
        t = max(span.start + 1e-6, t - 1e-6)
        ledger, victim = ledger_at(worker, t, "virtual", ADDRESS_SPACE.noise), worker.activity_at(t).span
        holdings = [*ledger_holdings(ledger, victim), span_holding(span, peak - ledger.total, victim)]
        yield (
            Shortage(job, worker, t, ADDRESS_SPACE, Split(holdings, peak)),
            limit.size,
            f"the {size(limit.size)} limit",
        )


def detect_slow_steps(facts: Facts, found: list[Finding]) -> Iterator[Finding]:
    job = facts.job
    for step in facts.steps:
        if step.ended is None or was_cut_short(step, found):
            continue
        limit, took, subject = step.started.time_limit, step.ended.t - step.started.t, "step"
        if not limit and step is job.first_step and (of_the_ci := job.context.time_limit):
            limit, subject = of_the_ci.seconds, "job"
            took = job.context.part_of_time_limit(step.ended.t) * limit
        if limit and took >= _NEAR_TIME * limit and (subject == "step" or took <= limit):
            summary = f"The {subject} took {duration(took)}, {took / limit:.0%} of its {duration(limit)} time limit."
            advice = f"Raise the limit to about {duration(took / _COMFORTABLE)}, or speed up its slowest parts."
            finding = summaries.warning("near_limit", "time", summary, advice, job, step.ended.t)
            finding.unit, finding.contributors = "seconds", slowest_tests(job.workers_of(step), step.ended.t)
            yield finding


def detect_slow_tests(facts: Facts, found: list[Finding]) -> Iterator[Finding]:
    """Near the limits of pytest-timeout, which cover a test from its setup to its teardown."""
    close: list[tuple[float, float, Attempt]] = [
        (took / each.time_limit, took, each)
        for worker in facts.workers
        for each in worker.attempts.notable
        if each.time_limit
        and each.end
        and each.outcome == "passed"
        and _NEAR_TIME * each.time_limit <= (took := each.end - each.start) <= each.time_limit
        and not facts.ignored.covers("near_limit", "time", each.name)
    ]
    close.sort(key=lambda each: -each[0])
    for part, took, attempt in close[:1]:
        summary = f"The test took {duration(took)}, {part:.0%} of its {duration(took / part)} pytest-timeout limit."
        advice = f"Speed it up, or raise its limit to about {duration(took / _COMFORTABLE)}."
        finding = summaries.warning("near_limit", "time", summary, advice, facts.job, attempt.start)
        finding.victim, finding.unit = attempt.name, "seconds"
        finding.contributors = [Contributor("test", each.name, round(seconds, 3)) for _, seconds, each in close[:10]]
        finding.evidence = [f"{count(len(close) - 1, 'other test')} came close too"] if close[1:] else []
        yield finding
