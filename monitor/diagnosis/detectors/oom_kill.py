"""Explains an OOM kill of one of the job's processes: which limit, which test, whose memory."""

import math
from collections.abc import Iterator

from civitals.monitor.diagnosis.accounting.holdings import beyond_processes, by_process, job_holdings, sizes_under
from civitals.monitor.diagnosis.accounting.resources import MEMORY
from civitals.monitor.diagnosis.accounting.shares import UNEXPLAINED, Holding, Split, span_holding
from civitals.monitor.diagnosis.accounting.shortage import Shortage
from civitals.monitor.diagnosis.advice import summaries
from civitals.monitor.diagnosis.advice.summaries import name_victim_without_figures
from civitals.monitor.diagnosis.cascades import name_later_victims
from civitals.monitor.diagnosis.evidence.containers import is_service
from civitals.monitor.diagnosis.evidence.facts import Facts
from civitals.monitor.diagnosis.evidence.oom_kills import AFTERMATH_SECONDS, Kill
from civitals.monitor.model.containers import container_id
from civitals.monitor.model.report import Finding
from civitals.monitor.model.units import count, duration, size
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.limits import Limit, readings_of
from civitals.monitor.timeline.session import Activity
from civitals.monitor.timeline.spans import Attempt
from civitals.monitor.timeline.worker import Worker

_FOR_THREADS = "To see whose memory it is, run the tests in processes: for vitest, with --pool=forks."


def detect(facts: Facts, found: list[Finding]) -> Iterator[Finding]:
    job, scope = facts.job, facts.scope
    for kill in facts.kills:
        finding, activity = _explain(job, kill)
        if kill.process and is_service(job, kill.process):
            _name_the_services_victims(facts, kill, finding)
        stop = next(filter(kill.brought_about, facts.stops.values()), None)
        if stop and not kill.journalled and not scope.is_found:
            finding.evidence.append(
                f"the job was stopped {duration(max(0.0, stop.t - kill.event.t))} later, as systemd does after an "
                "OOM kill unless the unit has OOMPolicy=continue; a CI provider shows that as a cancel"
            )
        its_own = kill.process is None or kill.process.starter is activity.span or not kill.process.starter
        step = job.steps[kill.process.step] if kill.process and scope.is_found else scope
        yield facts.judged(finding, step, could_be_deliberate=its_own and not stop)
    for reported in facts.unsampled_kills:
        summary = f"An OOM kill hit {job.containers[reported.container.id]}. How its memory was used could not be seen."
        advice = "Raise that container's --memory, or make what runs in it need less."
        finding = summaries.unknown("oom_kill", summary, advice, job, None, reported.t)
        if tests := _cut_short(job.workers, reported.t - 1, reported.t):
            name_victim_without_figures(finding, tests)
        yield facts.judged(finding, scope)


def _name_the_services_victims(facts: Facts, kill: Kill, finding: Finding) -> None:
    """Those that failed from then on. They are not accused: they may only have found it gone."""
    assert kill.process
    failed = sorted(
        (each for worker in facts.workers for each in worker.failed_tests),
        key=lambda each: each.end or 0,
    )
    lived_on = kill.process.top.outlived(kill.event.t + AFTERMATH_SECONDS)
    until = kill.event.t + AFTERMATH_SECONDS if lived_on else math.inf
    after = [each for each in failed if (each.end or 0) >= kill.event.since and each.start < until]
    container = facts.job.containers.of(kill.process)
    if kill.limit and container_id(kill.limit.cgroup) == kill.process.container:
        finding.cause = "service"
        finding.shares = {"service" if share == "test" else share: part for share, part in finding.shares.items()}
        finding.leading_share = "service" if finding.leading_share == "test" else finding.leading_share
        finding.advise(
            f"Give {container} more than {size(kill.limit.size)} with --memory, or have the tests ask less of it."
        )
    if after:
        finding.victim, finding.phase, finding.suspects = after[0].name, "call", []
        before = ", and none before" * (after[0] is failed[0])
        finding.add_to_summary(f"{count(len(after), 'test')} failed after that{before}.")
        name_later_victims(finding, [each.name for each in after], "failed too")


def _explain(job: Job, kill: Kill) -> tuple[Finding, Activity]:
    worker, t = _locate(job, kill)
    shortage = Shortage(job, worker, t, MEMORY, _split(kill, worker, t))
    activity = shortage.activity
    whom = str(kill.process) if kill.process else "a process"
    if worker and kill.process and worker.runs_tests_in(kill.process, activity.span):
        whom = "the test process"
    elif activity.victim and (kill.process is None or kill.process.starter is activity.span):
        whom = f"its child {kill.process}" if kill.process else "a child process"
    if container := kill.process and job.containers.of(kill.process):
        whom += f" in {container}"
    where = kill.limit or "a limit that can't be seen from here"
    what = f"The kernel killed {whom} at {where}."
    if kill.journalled:
        used = f", at {size(kill.limit.used)} of {where}" if kill.limit else ""
        killer = "The kubelet's eviction" if kill.journalled.pod else kill.journalled.killer
        what = f"{killer} killed {whom} for {kill.journalled.reason}{used}."
    finding = summaries.finding("oom_kill", what, shortage)
    if worker and (tests := job.tests_on_threads(kill.process, t)):
        if finding.cause != "neighbour":
            finding = summaries.unknown("oom_kill", what, "", job, None, t)
            finding.add_to_summary("The tests ran on its threads, and the kernel doesn't count memory by thread.")
            finding.advise(f"{worker.framework.fewer_workers.format(1)}." * bool(tests[1:]), _FOR_THREADS)
        name_victim_without_figures(finding, tests)
    finding.evidence[:0] = _evidence(job, kill)
    if kill.journalled and kill.journalled.pod:
        finding.add_advice("Check resources.requests.memory: the kubelet first evicts pods that use more than that.")
    is_untied = worker is None and kill.process and not kill.process.worker
    if is_untied and (tests := _cut_short(job.workers, kill.event.since, kill.event.t)):
        name_victim_without_figures(finding, tests)
    return finding, activity


def _cut_short(workers: list[Worker], since: float, t: float) -> list[str]:
    """Of the tests that only the output names."""
    tests = (test for each in workers if not each.framework.has_process for test in each.notable_tests)
    ended = (each for each in tests if each.outcome == "unfinished" and (each.end or t) >= since)
    return [each.name for each in ended if each.start < t + AFTERMATH_SECONDS]


def _locate(job: Job, kill: Kill) -> tuple[Worker | None, float]:
    """The worker that was hit, and the moment to describe it at."""
    event, process = kill.event, kill.process
    if (
        process
        and process.worker
        and process.worker.has_lost_marks
        and (process.is_worker or process.worker.is_unknown_at(event.t))
    ):
        return None, event.t  # its last mark may be from long before
    if process and process.worker and process.is_worker:
        return process.worker, max(event.t, process.worker.after_last_mark)  # its last mark says it all
    # The worker lived on, perhaps into other tests, before the next tick showed the kill.
    workers = job.workers if process is None else [process.worker] if process.worker else []
    running = [(worker, each) for worker in workers for each in worker.attempts_between(event.since, event.t)]

    def suspicion(candidate: tuple[Worker, Attempt]) -> tuple[bool, bool, bool]:
        worker, attempt = candidate
        its_own = process is not None and (process.starter is attempt or worker.runs_tests_in(process, attempt))
        return its_own, attempt.outcome == "failed", attempt.outcome == "unfinished"

    best = [each for each in running if suspicion(each) == max(map(suspicion, running))]
    if len({worker for worker, _ in best}) != 1:
        return (process.worker if process else None), event.t
    worker, attempt = best[0]
    return worker, min(event.t, attempt.teardown_at or attempt.end or event.t) - 1e-6


def _split(kill: Kill, worker: Worker | None, t: float) -> Split:
    limit, last = kill.limit, kill.before[-1]
    sizes = sizes_under(limit, last)
    # The last tick is up to 100 ms old. Those that survived show what they had grown to.
    for each, later in sizes_under(limit, kill.after[0]).items() if kill.after else ():
        if (worker is None or each.worker is not worker) and each.started < kill.event.t:
            sizes[each] = max(sizes.get(each, 0), later)
    holdings = job_holdings(sizes, last.t, worker, t)
    if limit is None:
        return Split(holdings if worker or not kill.process else by_process(holdings, kill.process), None)
    holdings += _beyond_processes(kill, limit, worker, t)
    # What nobody alive accounts for was held by those that died. Only the kernel waits until the limit is reached.
    whole = limit.used if kill.journalled else limit.size
    missing = whole - sum(holding.amount for holding in holdings)
    if worker and not _others_died(kill, worker):
        victim, process = worker.activity_at(t).span, kill.process
        grower = worker.grower_at(t)
        if process and process.starter and not worker.runs_tests_in(process, victim):
            grower = process.starter
        holdings.append(span_holding(grower, missing, victim, "background"))
    elif kill.process and worker is None:
        holdings.append(Holding(UNEXPLAINED, "process", str(kill.process), missing, process=kill.process))
        holdings = by_process(holdings, kill.process)
    return Split(holdings, whole)


def _beyond_processes(kill: Kill, limit: Limit, worker: Worker | None, t: float) -> list[Holding]:
    """The job's own growth between two reads looks like a neighbour's, so the lower of two counts."""
    earlier, after = readings_of(limit.cgroup, kill.before), readings_of(limit.cgroup, kill.after)
    outside = max(min((each.outside(at) for each, at in ticks), default=0) for ticks in (earlier[-2:], after))
    in_files = max((each.in_files(at) for each, at in (*earlier[-2:], *after[:1])), default=0)
    holdings = beyond_processes(limit, outside, in_files, worker, t)
    others = {each.worker for each in kill.before[-1].processes if each.worker and each.worker.attempts} - {worker}
    if worker is None or limit.cgroup is None or others or any(each.share == "neighbour" for each in holdings):
        return holdings
    # A cgroup is charged only for the files that its own processes write, and there was nobody else to write them.
    since = [each.in_files(at) for each, at in earlier if at.t <= worker.usage.read_at][-1:]
    since = since or [each.in_files(at) for each, at in earlier[:1]]
    rest = holdings.pop()
    written = max(0, min(rest.amount, in_files - since[0])) if since else 0
    own = span_holding(worker.grower_at(t), written, worker.activity_at(t).span)._replace(note=rest.note)
    return [*holdings, rest._replace(amount=rest.amount - written), own]


def _others_died(kill: Kill, worker: Worker) -> bool:
    """Then there is no telling which of them grew after the last tick."""
    return any(each.worker and each.worker is not worker and each.worker.attempts for each in kill.casualties)


def _evidence(job: Job, kill: Kill) -> list[str]:
    place_of = job.containers.place_of
    if entry := kill.journalled:
        chosen = f"pod {entry.pod}" if entry.pod else place_of(entry.cgroup) if entry.cgroup else f"pid {entry.pid}"
        return [f"journal: {entry.killer} chose {chosen}"]
    lines = [f"kernel log: killed {each.name} (host pid {each.pid}) at {size(each.memory)}" for each in kill.logged[:3]]
    if kill.event.kills:
        path = max(kill.event.kills, key=len)
        lines.append(f"the oom_kill counter of {place_of(path)} rose by {kill.event.kills[path]}")
    elif not lines:
        lines.append("the machine's oom_kill counter rose as its memory ran out")
    if kill.limit and kill.limit.cgroup and kill.limit.cgroup != max(kill.event.kills, key=len, default=None):
        lines.append(f"the limit is on {place_of(kill.limit.cgroup)}")
    return lines
