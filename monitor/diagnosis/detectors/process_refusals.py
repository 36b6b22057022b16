"""Explains a refused allocation that only a message tells of: in a test's helper, or in a job with no tests."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice

from civitals.monitor.diagnosis.accounting.holdings import by_who_made_it_grow
from civitals.monitor.diagnosis.accounting.resources import ADDRESS_SPACE, limit_in_words
from civitals.monitor.diagnosis.accounting.shares import Holding, Split, span_holding, with_request
from civitals.monitor.diagnosis.accounting.shortage import Shortage
from civitals.monitor.diagnosis.advice import stopgaps, summaries
from civitals.monitor.diagnosis.detectors.alloc_failure import explain_refusal
from civitals.monitor.diagnosis.evidence.facts import Facts
from civitals.monitor.diagnosis.evidence.gpu_refusals import had_child
from civitals.monitor.model.case_ids import family
from civitals.monitor.model.kinds import kind_of
from civitals.monitor.model.marks import Printed, Refused
from civitals.monitor.model.report import Contributor, Finding
from civitals.monitor.model.units import MIB, size
from civitals.monitor.probe.civitals_probe.memory_messages import HEAPS
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.spans import Attempt
from civitals.monitor.timeline.steps import Step
from civitals.monitor.timeline.worker import Process, Worker

_CLOSE_ENOUGH = 0.5  # of its limit; samples miss the last tenth of a second, and the request itself
_SECONDS_TO_BE_TOLD = 3.0  # a driver prints a child's output once that has ended
_RELAY_SECONDS, _TWO_TICKS = 0.05, 0.25
_MAX_EXPLAINED = 20
_SMALLEST_HEAP = 32 * MIB
_OF_PYTHON = ("python", "raised")
_PROGRAMS = {"jvm": ("java",), "node": ("node", "MainThread"), "dotnet": ("dotnet",)}  # unless they rename themselves


def detect(facts: Facts, found: list[Finding]) -> Iterator[Finding]:
    """In the tests that a probe follows."""
    explained = {each.victim for each in found if not kind_of(each.kind).status}
    for worker, attempt, mark in islice(_messages(facts), _MAX_EXPLAINED):
        if attempt.name not in explained and (finding := _of_a_test(facts.job, worker, attempt, mark)):
            explained.add(attempt.name)
            yield facts.judged(finding, facts.job.steps[worker.step])


def _messages(facts: Facts) -> Iterator[tuple[Worker, Attempt, Printed]]:
    probed = [each for each in facts.workers if not each.is_outside]
    for worker in probed:
        for mark in worker.printed:
            yield from ((worker, each, mark) for each in worker.attempts.latest_before(mark.t))
    for mark in (mark for each in facts.workers for mark in each.in_passing):
        running = ((it, each) for it in probed for each in it.attempts_between(mark.at - _RELAY_SECONDS, mark.at))
        failed = [pair for pair in running if pair[1].outcome == "failed"]
        if len(failed) == 1:
            yield *failed[0], mark


def _of_a_test(job: Job, worker: Worker, attempt: Attempt, mark: Printed) -> Finding | None:
    """A test may print such words for any reason, so some process has to be able to have meant them."""
    t = max(attempt.start + 1e-6, min(mark.at, (attempt.teardown_at or attempt.end or mark.at) - 1e-6))
    theirs = (each for each in job.processes.values() if each.worker is worker and each.starter)
    helpers = [
        each
        for each in theirs
        if each.started < t and each.outlived(attempt.start) and not worker.runs_tests_in(each, attempt)
    ]
    # The last test's child is seen to have gone only a moment into this one.
    shared = [
        each for each in helpers if not isinstance(each.starter, Attempt) or each.outlived(attempt.start + _TWO_TICKS)
    ]
    process = _who_ran_out((each for each in helpers if each.starter is attempt), mark) or _who_ran_out(shared, mark)
    requested = mark.figures.get("requested")
    limit, reading = worker.address_limit, attempt.last or attempt.first
    if process and not (process.forked and limit):
        return _of_a_process(job, worker, process, mark, t)
    first, widest = attempt.first, reading.virtual if reading else 0
    if reading and first and (reading.peak_virtual or 0) > (first.peak_virtual or 0):
        widest = reading.peak_virtual or 0
    is_tight = limit and widest - limit.exempt >= _CLOSE_ENOUGH * limit.size
    if process or (is_tight and not had_child(job, attempt)):  # a fork starts with all that its parent had
        finding = explain_refusal(job, worker, Refused(t, reading, requested, False, limit))
        finding.evidence.append(
            f"that was in its forked child {process}" if process else "this is known from what it printed"
        )
        return finding
    if died := [
        each
        for each in shared
        if each.starter is not attempt and not each.outlived((attempt.end or t) + _TWO_TICKS) and each.status
    ]:
        if died[0].limit:
            return _of_a_process(job, worker, died[0], mark, t)
        summary = f"{mark.what}, and {died[0]}, which earlier tests had used too, ended."
        return summaries.unknown(
            "alloc_failure", summary, "Check the size that this test makes it ask for.", job, worker, t
        )
    if not had_child(job, attempt) or (mark.runtime in _OF_PYTHON and not mark.of_a_failed_child):
        return None  # the test's own process may have printed a mock's
    if mark.runtime == "raised" and not limit:
        return None
    which = f"{limit_in_words(limit.name, limit.size)} that the child inherits" if limit else "child's limit"
    advice = stopgaps.for_runtime(mark.runtime) or f"Raise the {which}."
    finding = summaries.unknown("alloc_failure", f"{mark.what} in a child of this test.", advice, job, worker, t)
    finding.add_advice("Or make the child need less: give it smaller inputs, or take them a piece at a time.")
    owner = worker.requester(t)
    finding.cause, finding.contributors = owner.type, [Contributor(owner.type, family(owner.name), requested)]
    finding.unit, finding.figures = "bytes", mark.figures
    return finding


def without_a_worker(job: Job, step: Step, mark: Printed) -> Finding | None:
    lately = (
        each
        for each in job.processes.values()
        if each.started < mark.t and each.outlived(mark.at - _SECONDS_TO_BE_TOLD)
    )
    process = _who_ran_out((each for each in lately if not each.ours and job.is_in(each, step)), mark)
    finding = _of_a_process(job, None, process, mark, min(mark.at, process.gone_at or mark.at)) if process else None
    if finding and mark.ids:
        limit = process.limit[1] if process and process.limit else math.inf
        summaries.name_victim_without_figures(finding, mark.ids, mark.figures.get("requested", 0) >= limit)
    return finding


def _has_its_own_limit(mark: Printed) -> bool:
    return stopgaps.for_runtime(mark.runtime) is not None


def _who_ran_out(processes: Iterable[Process], mark: Printed) -> Process | None:
    """The one closest to a limit of its own. A runtime's limit can't be seen, so then it is the clear largest."""
    largest = sorted(_who_could_say(list(processes), mark), key=lambda each: -each.peak)
    requested = mark.figures.get("requested", 0)
    # tox and make pass on their children's words, and their threads' arenas can take them near a limit.
    relays = {it for each in largest for it in each.ancestors() if it.peak < max(2 * _SMALLEST_HEAP, each.peak)}
    limited = (each for each in largest if each.limited and each not in relays)
    parts = {each: (each.limited + requested) / each.limit[1] for each in limited if each.limit}
    closest = sorted(parts, key=lambda each: -parts[each])
    # A large request alone could be anyone's.
    if (
        closest
        and parts[closest[0]] >= _CLOSE_ENOUGH
        and (requested < closest[0].limited or closest[0].peak >= _SMALLEST_HEAP)
    ):
        return closest[0]
    stands_out = largest and largest[0].peak >= max(_SMALLEST_HEAP, *(2 * each.peak for each in largest[1:2]), 0)
    if not stands_out or largest[0] in relays:
        return None
    was_there = largest[0].starter or largest[0].outlived(mark.at - _TWO_TICKS)
    return largest[0] if _has_its_own_limit(mark) or (largest[0].limit and was_there) else None


def _who_could_say(processes: list[Process], mark: Printed) -> list[Process]:
    processes = [each for each in processes if each.status != 0]
    its_own = [each for each in processes if each.name in _PROGRAMS.get(mark.runtime, ())]
    return its_own or [each for each in processes if not (mark.runtime in HEAPS and each.looks_like_python)]


def _of_a_process(job: Job, worker: Worker | None, process: Process, mark: Printed, t: float) -> Finding:
    requested, victim = mark.figures.get("requested", 0), worker.activity_at(t).span if worker else None
    is_its_limit = process.limit and (
        mark.runtime == "go" or not _has_its_own_limit(mark) or process.limited >= _CLOSE_ENOUGH * process.limit[1]
    )
    limit = process.limit[1] if process.limit and is_its_limit else None
    amount = process.limited if limit else process.peak
    own = Holding("test", "process", str(process), amount, process=process)
    if worker and process.starter:
        own = span_holding(process.starter, amount, victim, "background")._replace(process=process)
    holdings = by_who_made_it_grow(own, victim, t)
    if worker and limit:
        split = with_request(holdings, limit, worker, t, requested)
    else:
        rest = max(requested, limit - amount) if limit else 0
        split = Split([*holdings, own._replace(amount=rest)], limit, rest)
    what = f"{mark.what} in {process}, which had reached {size(process.peak)} or more."
    if limit and process.limit:
        what = f"{process} ran out of memory at its {limit_in_words(*process.limit)}."
    finding = summaries.finding("alloc_failure", what, Shortage(job, worker, t, ADDRESS_SPACE, split, None, requested))
    finding.figures = mark.figures
    finding.add_to_summary(f"The build failed on {mark.target}." * bool(mark.target))
    if process.threads > 1 and not (
        _has_its_own_limit(mark) or worker or mark.ids or stopgaps.for_a_build_tool(process.name)
    ):
        finding.cause = "unknown"  # one thread's demand, or their number
        finding.advise(
            f"If its {process.threads} threads work in parallel, run fewer at a time.", *finding.advice_steps
        )
    elif limit and not worker and not mark.at_once:
        finding.evidence.append("that limit is for each process, so running fewer of them at once won't help")
    if above := [each.name for each in process.ancestors() if not each.ours][:3] if not worker else []:
        finding.evidence.append(f"it was started by {', under '.join(above)}")
    if (setting := stopgaps.for_runtime(mark.runtime)) and requested < (limit or math.inf):
        finding.advise(setting, *(finding.advice_steps if limit else ["Or make it need less."]))
    return finding
