"""Explains the tests that --test-timeout or --test-memory ended."""

import shlex
from collections.abc import Iterator

from civitals.monitor.diagnosis.accounting.holdings import beyond_processes, job_holdings, sizes_under
from civitals.monitor.diagnosis.accounting.resources import MEMORY
from civitals.monitor.diagnosis.accounting.shares import Split, span_holding
from civitals.monitor.diagnosis.accounting.shortage import Shortage
from civitals.monitor.diagnosis.advice import summaries
from civitals.monitor.diagnosis.advice.guard_words import why_it_was_ended
from civitals.monitor.diagnosis.advice.steps import PERHAPS_A_LOOP, smaller_inputs
from civitals.monitor.diagnosis.detectors.time.stalls import explain_stall
from civitals.monitor.diagnosis.evidence import stacks
from civitals.monitor.diagnosis.evidence.facts import Facts
from civitals.monitor.diagnosis.evidence.stops import Stop
from civitals.monitor.diagnosis.evidence.stuck_workers import Pace
from civitals.monitor.model.case_ids import family
from civitals.monitor.model.marks import Guarded
from civitals.monitor.model.report import AdviceStep, Contributor, Finding
from civitals.monitor.model.units import count, size
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.limits import readings_of
from civitals.monitor.timeline.session import Activity
from civitals.monitor.timeline.spans import Span
from civitals.monitor.timeline.worker import Worker


def detect(facts: Facts, found: list[Finding]) -> Iterator[Finding]:
    for worker in facts.workers:
        step, ended = facts.job.steps[worker.step], dict[Span | None, Finding]()
        for mark, activity in worker.guarded:
            if activity.span not in ended:
                explain = _out_of_time if mark.measure == "time" else _out_of_memory
                ended[activity.span] = facts.judged(explain(facts.job, worker, mark, activity), step)
            if mark.is_killed:
                _say_what_was_lost(ended[activity.span], worker, mark)
        yield from ended.values()


def _what(mark: Guarded) -> str:
    return f"civitals ended this test: {why_it_was_ended(mark)}."


def _out_of_time(job: Job, worker: Worker, mark: Guarded, activity: Activity) -> Finding:
    pace, pid = Pace(worker, activity, mark.t, True), worker.pid_running(activity.span)
    stop, known = Stop("timeout", mark.t, _what(mark)), stacks.stack_of(pid, mark.frames)
    return explain_stall(job, job.steps[worker.step], stop, pace, known, is_ended_alone=True)


def _out_of_memory(job: Job, worker: Worker, mark: Guarded, activity: Activity) -> Finding:
    t, place = mark.t, stacks.place_in(mark.frames)
    grower = worker.grower_at(t)
    readings = readings_of(mark.cgroup, job.snapshots.between(t - 10, t)) if mark.basis == "job" else []
    if readings:
        limit, snapshot = readings[-1]
        holdings = job_holdings(sizes_under(limit, snapshot), snapshot.t, worker, t)
        outside = min(each.outside(at) for each, at in readings[-2:])  # the job's own growth can look like it
        holdings += beyond_processes(limit, outside, limit.in_files(snapshot), worker, t)
        holdings.append(span_holding(grower, int(mark.taken) - sum(each.amount for each in holdings), activity.span))
        shortage = Shortage(job, worker, t, MEMORY, Split(holdings, int(mark.taken)), place=place)
        finding = summaries.finding("over_budget", _what(mark), shortage, "memory")
    else:
        advice = AdviceStep(smaller_inputs(place), PERHAPS_A_LOOP)
        finding = summaries.unknown("over_budget", _what(mark), advice, job, worker, t)
        finding.cause, finding.unit = "memory", "bytes"
        if mark.basis == "fixed":
            finding.contributors = [Contributor(grower.type, family(grower.name), int(mark.taken))]
            finding.add_advice(f"If it has to take more than {size(mark.limit)}, raise --test-memory.")
    finding.limit = int(mark.limit)
    pid = worker.pid_running(activity.span)
    taken = stacks.latest_stacks(job.steps[worker.step], activity.since, [pid], t)
    finding.stack = stacks.render(stacks.stack_of(pid, mark.frames) or taken)
    return finding


def _say_what_was_lost(finding: Finding, worker: Worker, mark: Guarded) -> None:
    framework = worker.framework
    if framework.guard_ends == "test":
        return
    if framework.guard_ends == "run":
        began = [each.name for each in sorted(worker.tests, key=lambda each: each.start)]
        command = framework.run_all_but(began)
        finding.add_to_summary("That ended its whole program, so the tests after it never ran.")
        finding.add_advice(AdviceStep("To run the tests after it, give the program:", command=shlex.quote(command)))
    elif mark.never_ran is None:
        finding.add_to_summary("It could not be interrupted, so its process was ended.")
    else:
        lost = f" {count(mark.never_ran, 'test')} never ran." * bool(mark.never_ran)
        finding.add_to_summary(f"It could not be interrupted, so the whole test run had to be ended.{lost}")
        finding.add_advice(framework.to_survive_a_kill and f"{framework.to_survive_a_kill}.")
        if mark.rest:
            which = "the first of the tests" if mark.names > len(mark.rest) else "the tests"
            command = framework.in_root(worker.root, f"{framework.command} {shlex.join(mark.rest)}")
            finding.add_advice(AdviceStep(f"To run {which} that never ran, with your usual options:", command=command))
