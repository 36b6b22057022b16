"""Says what a starved job was short of, and who had it."""

from collections import defaultdict

from civitals.monitor.diagnosis.accounting.holdings import holdings_at
from civitals.monitor.diagnosis.accounting.resources import MEMORY
from civitals.monitor.diagnosis.accounting.shares import Split
from civitals.monitor.diagnosis.accounting.shortage import Shortage
from civitals.monitor.diagnosis.advice import summaries
from civitals.monitor.diagnosis.evidence import stacks
from civitals.monitor.diagnosis.evidence.cpu_activity import CpuActivity
from civitals.monitor.model.case_ids import family
from civitals.monitor.model.records import ProcessStack
from civitals.monitor.model.report import AdviceStep, Contributor, Finding
from civitals.monitor.model.units import duration, size
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.limits import Limit, limits_over
from civitals.monitor.timeline.worker import Worker

_THREADS_A_PROCESS = 2.0
_THEIR_PART = 0.4  # of the process's CPU time


def describe_starvation(finding: Finding, job: Job, work: CpuActivity, t: float) -> None:
    """One that only went without what others took is no contributor."""
    if work.thrashing or work.cores < work.job_cores / 2 or work.job_threads < 2:
        finding.contributors = []
    if work.thrashing:
        _short_of_memory(finding, job, work, t)
    else:
        _short_of_cpu(finding, job, work)


def _short_of_cpu(finding: Finding, job: Job, work: CpuActivity) -> None:
    quota, host = job.cpu_quota, job.snapshots.latest.host
    cores = min(quota.cores if quota else float("inf"), host.cpus if host else float("inf"))
    allowed = f"a quota of {cores:g} CPU" if quota and quota.cores == cores else f"{cores:g} CPU"
    allowed += "s" * (cores > 1)
    threads, fit = round(work.job_threads), max(1, int(min(cores, 1e6)))
    if work.job_cores < cores / 2:
        finding.add_to_summary(f"With {threads} busy threads the job got {work.job_cores:.2f} of {allowed}.")
        finding.advise("Something else had the CPU: look for other jobs on this runner, a cpuset, or a low priority.")
        return
    finding.add_to_summary(f"{threads} busy threads were sharing {allowed}." if threads > 1 else f"It had {allowed}.")
    finding.advise("Raise the CPU quota.")
    if work.job_threads >= _THREADS_A_PROCESS * work.job_processes:
        each = max(1, fit // max(1, round(work.job_processes)))
        settings = "export " + " ".join(f"{name}_NUM_THREADS={each}" for name in ("OMP", "OPENBLAS", "MKL"))
        words = "Size thread pools to the CPU that the job may use, not to the machine's:"
        finding.advise(AdviceStep(words, command=settings), "Or give the job more CPU.")
    elif threads > 1:
        fewer = job.framework.fewer_workers.format(fit)
        finding.advise(f"{fewer}, not {round(work.job_processes)}, or give the job more CPU.")


def _short_of_memory(finding: Finding, job: Job, work: CpuActivity, t: float) -> None:
    finding.evidence.append(work.thrashing)
    finding.advise("Give the job more memory, or run fewer workers.")
    for snapshot in job.snapshots.between(t - 10, t)[-1:]:
        throttles = [
            Limit(path, each.throttled_above, each.used, each.kernel, each.shared)
            for path, each in snapshot.cgroups.items()
            if each.throttled_above
        ]
        limit = min([*limits_over(snapshot), *throttles], key=lambda each: each.headroom, default=None)
        if limit is None:
            return
        worker, holdings = holdings_at(snapshot, limit)
        what = f"It was thrashing at {limit}, with {size(limit.headroom)} left for code and files."
        memory = summaries.finding("", what, Shortage(job, worker, snapshot.t, MEMORY, Split(holdings, None)))
        finding.add_to_summary(*memory.summary_lines)
        if limit.used > limit.size / 2:
            finding.contributors = [Contributor(each.type, each.name, None) for each in memory.contributors]
            finding.advise(*memory.advice_steps)
        else:
            finding.advise(f"Raise the limit: the files that it keeps reading don't fit in {size(limit.headroom)}.")


def blame_leftover_threads(finding: Finding, worker: Worker, found: list[ProcessStack], t: float) -> bool:
    """Threads that earlier tests left spinning take Python's one lock from every later test. Says whether they did."""
    latest, running = worker.usage.background.latest, worker.activity_at(t).victim
    starters = {each.id: each.starter for each in latest.threads if each.starter != running} if latest else {}
    threads = [each for stack in found if stack.local_pid == worker.header.pid for each in stack.threads]
    left = sorted((each for each in threads if each.tid in starters), key=lambda each: -each.cpu_seconds)
    spent = sum(each.cpu_seconds for each in left)
    whole = max(worker.process.cpu_seconds if worker.process else 0, (t - worker.header.t) / 2)
    if not left or spent < _THEIR_PART * whole:
        return False
    by_test: defaultdict[str, float] = defaultdict(float)
    for thread in left:
        by_test[family(starters[thread.tid])] += thread.cpu_seconds
    finding.contributors = [Contributor("test", *each) for each in sorted(by_test.items(), key=lambda each: -each[1])]
    name, place = finding.contributors[0].name, stacks.place_in(left[0].frames)
    finding.add_to_summary(f"But threads that {name} left running had used {duration(spent)} of CPU time.")
    finding.advise(f"Make {name} stop its threads before it ends" + (f": they loop at {place}." if place else "."))
    finding.stack = stacks.render([ProcessStack(worker.header.pid, [*left[:2], threads[0]])])
    return True
