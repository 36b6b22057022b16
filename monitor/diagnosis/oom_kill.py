"""Explains an OOM kill of one of the job's processes: which limit, which test, whose memory."""

from civitals.monitor.diagnosis import memory_wording
from civitals.monitor.diagnosis.accounting import job_holdings, sizes_of
from civitals.monitor.diagnosis.limits import Limit, readings_of
from civitals.monitor.diagnosis.oom_evidence import Kill
from civitals.monitor.diagnosis.shares import UNEXPLAINED, Holding, Split, span_holding
from civitals.monitor.model.report import Finding
from civitals.monitor.model.units import MIB, size
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.spans import Attempt
from civitals.monitor.timeline.worker import Activity, Worker


def explain_kill(job: Job, kill: Kill) -> tuple[Finding, Activity]:
    worker, t = _locate(job, kill)
    activity = worker.activity_at(t) if worker else Activity(None, None, t)
    split = _split(job, kill, worker, t)
    what = str(kill.process) if kill.process else "a process"
    if worker and kill.process and worker.runs_tests_in(kill.process, activity.span):
        what = "the test process"
    elif activity.victim and (kill.process is None or kill.process.starter is activity.span):
        what = f"its child {kill.process}" if kill.process else "a child process"
    where = "a limit that can't be seen from here"
    if kill.limit:
        where = f"the {size(kill.limit.size)} limit" if kill.limit.cgroup else f"the machine's {size(kill.limit.size)}"
    finding = memory_wording.finding(
        "oom_kill", f"The kernel killed {what} at {where}.", split, activity, t - job.started.t
    )
    finding.evidence = _evidence(kill) + (memory_wording.thread_caveat(worker, t) if worker else [])
    return finding, activity


def _locate(job: Job, kill: Kill) -> tuple[Worker | None, float]:
    """The worker that was hit, and the moment to describe it at."""
    event, process = kill.event, kill.process
    if process and process.worker and process.worker.process is process:
        return process.worker, max(event.t, process.worker.last_mark_at + 1e-6)  # its last mark says it all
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


def _split(job: Job, kill: Kill, worker: Worker | None, t: float) -> Split:
    limit, last = kill.limit, kill.before[-1]
    sizes = sizes_of({each: now for each, now in last.processes.items() if limit is None or limit.covers(each)})
    # The last tick is up to 100 ms old. Those that survived show what they had grown to.
    for each, later in sizes_of(kill.after[0].processes).items() if kill.after else ():
        stranger = worker is None or each.worker is not worker
        if stranger and each.started < kill.event.t and (limit is None or limit.covers(each)):
            sizes[each] = max(sizes.get(each, 0), later)
    holdings = job_holdings(sizes, last.t, worker, t)
    if limit is None:
        return Split(holdings, None)
    holdings += _beyond_the_job(kill, limit)
    # What nobody alive accounts for was held by those that died.
    missing = limit.size - sum(holding.amount for holding in holdings)
    if worker and not _others_died(kill, worker):
        victim, process = worker.activity_at(t).span, kill.process
        grower = worker.owner_at(t)
        if process and process.starter and not worker.runs_tests_in(process, victim):
            grower = process.starter
        holdings.append(span_holding(grower, missing, victim, "background"))
    elif kill.process and worker is None:
        holdings.append(Holding(UNEXPLAINED, "process", str(kill.process), missing))
    return Split(holdings, limit.size)


def _beyond_the_job(kill: Kill, limit: Limit) -> list[Holding]:
    """The job's own growth between two reads looks like a neighbour's, so the lower of two counts."""
    before, after = readings_of(limit.cgroup, kill.before)[-2:], readings_of(limit.cgroup, kill.after)
    outside = max(min((each.outside(at) for each, at in ticks), default=0) for ticks in (before, after))
    in_files = max((each.in_files(at) for each, at in (*before, *after[:1])), default=0)
    where = f"other processes in {limit.cgroup}" if limit.cgroup else "other processes on the machine"
    return [
        Holding("neighbour" if outside > 8 * MIB else UNEXPLAINED, "process", where * (outside > 8 * MIB), outside),
        Holding(UNEXPLAINED, "harness", "files on tmpfs, such as /dev/shm", in_files),
        Holding(UNEXPLAINED, "harness", "", limit.kernel),
    ]


def _others_died(kill: Kill, worker: Worker) -> bool:
    """Then there is no telling which of them grew after the last tick."""
    return any(each.worker and each.worker is not worker and each.worker.attempts for each in kill.casualties)


def _evidence(kill: Kill) -> list[str]:
    lines = [f"kernel log: killed {each.name} (host pid {each.pid}) at {size(each.memory)}" for each in kill.logged[:3]]
    if kill.event.kills:
        path = max(kill.event.kills, key=len)
        lines.append(f"the oom_kill counter of cgroup {path} rose by {kill.event.kills[path]}")
    elif not lines:
        lines.append("the machine's oom_kill counter rose as its memory ran out")
    if kill.limit and kill.limit.cgroup and kill.limit.cgroup != max(kill.event.kills, key=len, default=None):
        lines.append(f"the limit is on cgroup {kill.limit.cgroup}")
    return lines
