"""What an agent shows of its jobs, bounded however many tests and jobs go by."""

from __future__ import annotations

import contextlib
import copy
import heapq
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from itertools import chain, count
from operator import itemgetter

from civitals.monitor import faults
from civitals.monitor.diagnosis.events import events_in
from civitals.monitor.diagnosis.figures.attempts import bare_results, measured_results
from civitals.monitor.diagnosis.figures.gpu import GpuFigures
from civitals.monitor.diagnosis.live import STALL_SECONDS, stalls
from civitals.monitor.model.agent_status import DatedFinding, JobGauges, PoolGauges, Published, RunningTest
from civitals.monitor.model.kinds import KINDS
from civitals.monitor.model.records import Identity
from civitals.monitor.model.report import AttemptResult, Finding, Report
from civitals.monitor.recorder.rolling_peak import RollingPeak
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.worker import Worker

FINISHED_JOB_SECONDS = 300
FINDING_SECONDS = 3600
MAX_JOBS = 25
MAX_FINDINGS = 100
MAX_RUNNING_TESTS = 16
TOP_TESTS = 5
_SECONDS_TO_WAIT_FOR_A_JOB = 0.1  # then a scrape makes do with its last figures
RANKED_FIGURES: dict[str, Callable[[AttemptResult], float | None]] = {
    "peak_memory_bytes": lambda test: test.peak_memory_bytes,
    "memory_growth_bytes": lambda test: test.memory_growth_bytes,
    "retained_memory_bytes": lambda test: test.retained_memory_bytes,
    "duration_seconds": lambda test: test.duration_seconds,
    "gpu_peak_bytes": lambda test: test.gpu_peak_bytes,
    "gpu_growth_bytes": lambda test: test.allocator_total("growth_bytes"),
    "gpu_retained_bytes": lambda test: test.allocator_total("retained_bytes"),
}


class _Entry:
    def __init__(self, job: Job, slot: int, lock: threading.RLock) -> None:
        self.lock = lock  # the job's
        self.job: Job | None = job  # let go of when it ends
        self.ended_at: float | None = None
        self.peak = RollingPeak()
        self.gauges = JobGauges(job.started.identity, slot, "running", started_unix_time=job.started.unix_time)
        self._ranked: dict[Worker, tuple[int, int]] = {}  # how many of its attempts, with and without figures

    def refresh(self, now: float) -> None:
        job, gauges = self.job, self.gauges
        if job and job.first_step:
            self.rank_new_attempts(job, job.workers)
            running = ((worker, worker.activity_at(now)) for worker in job.workers if _is_alive(worker))
            gauges.running = [
                RunningTest(worker.name, activity.span.name, activity.phase, max(0.0, now - activity.since))
                for worker, activity in running
                if activity.span and activity.phase
            ]
            gauges.running = heapq.nlargest(MAX_RUNNING_TESTS, gauges.running, key=lambda test: test.seconds)
            gauges.duration_seconds = job.now - job.started.t
            gauges.cpu_seconds, gauges.cpu_quota = job.first_step.cpu_seconds, job.cpu_quota
            gauges.memory, gauges.memory_limit, gauges.gpu_memory = job.memory.now, job.memory.limit, job.gpus.held
            gauges.pools = _pools(job)
            gauges.events = [each for worker in job.workers for each in events_in(job, worker)]
            gauges.processes = sum(not process.ours for process in job.live.values())
            stalls = (each.memory_pressure for each in job.snapshots.latest.cgroups.values())
            gauges.memory_pressure_seconds = min((each for each in stalls if each is not None), default=None)
        gauges.recent_peak_memory = self.peak.value(now)

    def rank_new_attempts(self, job: Job, workers: list[Worker]) -> None:
        for worker in workers:
            attempts, bare = worker.attempts, worker.without_figures
            settled = len(attempts) if self.ended_at else worker.settled
            ranked, counted = self._ranked.get(worker, (0, 0))
            if (settled > ranked or len(bare) > counted) and not worker.is_superseded:
                for results in chain(attempts.results_from(ranked), bare.results_from(counted)):
                    self._rank(job, results)
                new = [each for each in attempts.part(max(ranked, attempts.packed), settled) if not each.sharers]
                results = measured_results(job, worker, new, job.now, GpuFigures(job.gpus, worker), {})
                self._rank(job, results + bare_results(job, worker, bare.part(max(counted, bare.packed))))
                self._ranked[worker] = max(settled, ranked), len(bare)

    def _rank(self, job: Job, results: list[AttemptResult]) -> None:
        """What a scrape may still be reading is replaced, not changed."""
        outcomes, tops = Counter(self.gauges.outcomes), {}
        for result in results:
            outcomes[result.outcome] += 1
            end = job.started.t + (result.at_seconds or 0) + (result.duration_seconds or 0)
            self.peak.add(end, result.peak_memory_bytes)
        for figure, value_of in RANKED_FIGURES.items():
            top = dict(self.gauges.top_tests.get(figure, {}))
            for result in results:
                if (value := value_of(result)) and value > top.get(result.id, 0):
                    top[result.id] = value
            tops[figure] = dict(heapq.nlargest(TOP_TESTS, top.items(), key=itemgetter(1)))
        self.gauges.outcomes, self.gauges.top_tests = dict(outcomes), tops

    def finish(self, report: Report | None, now: float, is_read: bool) -> None:
        self.ended_at = now
        if is_read:
            with faults.guard("a job's last metrics could not be worked out"):
                self.refresh(now)
        self.job, self._ranked = None, {}
        gauges = self.gauges
        gauges.status = report.job.status if report else "lost"
        gauges.events = (report.events or []) if report else gauges.events  # budgets are checked only now
        gauges.running, gauges.stalls, gauges.memory, gauges.gpu_memory, gauges.processes = [], [], None, None, 0


def _pools(job: Job) -> list[PoolGauges]:
    """As of each worker's last boundary."""
    found: dict[tuple[str, str], PoolGauges] = {}
    for worker in job.workers:
        held = worker.pools.during(worker.attempt) if _is_alive(worker) else []
        for pool in (each for each in worker.pools.all() if each.moves):
            key, stats = (job.gpus.device_of(pool.opened), pool.opened.library), pool.moves[-1].after
            gauges = found.setdefault(key, PoolGauges(*key))
            if pool in held:
                gauges.allocated, gauges.reserved = gauges.allocated + stats.allocated, gauges.reserved + stats.reserved
            if stats.retries is not None:
                gauges.retries, gauges.ooms = (gauges.retries or 0) + pool.retries, (gauges.ooms or 0) + pool.ooms
    return list(found.values())


def _is_alive(worker: Worker) -> bool:
    return worker.process is not None and worker.process.gone_at is None


class MetricsState:
    def __init__(self, stall_seconds: float = STALL_SECONDS, is_read: bool = True) -> None:
        """Until it `is_read`, no test is ranked: inside `run`, mostly nobody ever asks."""
        self._is_read = is_read
        self._lock = threading.RLock()  # for the tables here. Whoever passes a job in holds that job's lock
        self._stall_seconds = stall_seconds
        self._counted: deque[str] = deque(maxlen=MAX_FINDINGS)
        # Prometheus' increase() misses a counter that first appears at 1.
        self.finding_counts = Counter(
            {(each.name, cause): 0 for each in KINDS.values() for cause in (*each.causes, "unknown")}
        )
        self._entries: dict[str, _Entry] = {}
        self._findings: deque[tuple[float, DatedFinding]] = deque(maxlen=MAX_FINDINGS)

    def add(self, job: Job, now: float, lock: threading.RLock | None = None) -> None:
        with self._lock:
            self._forget_old(now)
            self._entries.pop(job.started.id, None)  # it had seemed to be over
            slot = self._free_slot(job.started.identity)
            self._entries[job.started.id] = _Entry(job, slot, lock or threading.RLock())

    def count_again(self, job: Job) -> None:
        """For one that goes on after it was published. Its findings so far are still counted once."""
        with self._lock, contextlib.suppress(ValueError):
            self._counted.remove(job.started.id)

    def forget(self, job: Job) -> None:
        with self._lock:
            del self._entries[job.started.id]

    def _free_slot(self, identity: Identity) -> int:
        others = (each.gauges for each in self._entries.values())
        taken = {each.slot for each in others if _labels(each.identity) == _labels(identity)}
        return next(slot for slot in count() if slot not in taken)

    def follow(self, job: Job) -> None:
        """At each tick, so that no scrape has thousands of tests to catch up on."""
        entry, identity = self._entries[job.started.id], job.started.identity
        entry.peak.add(job.snapshots.latest.t, job.memory.now)
        if self._is_read:
            entry.rank_new_attempts(job, job.sampled_workers)
        if entry.gauges.identity != identity:
            with self._lock:
                entry.gauges.slot, entry.gauges.identity = self._free_slot(identity), identity

    def finish(self, job: Job, report: Report | None, now: float) -> bool:
        """False if an earlier daemon had got this far with the job."""
        self._entries[job.started.id].finish(report, now, self._is_read)
        with self._lock:
            if job.started.id in self._counted:
                return False
            if report and report.findings:
                self.announce(job, report, now)
                self._counted.append(job.started.id)
        return True

    def announce(self, job: Job, report: Report, now: float) -> None:
        """One that was announced ahead of the job's end is counted once. If it has become an error, that is shown."""
        started = job.started
        with self._lock:
            earlier = {_subject(each[1].finding): each for each in self._findings if each[1].job_id == started.id}
            for finding in reversed(report.findings):
                before = earlier.get(_subject(finding))
                if before is None:
                    self.finding_counts[finding.kind, finding.cause] += 1
                elif finding.severity == "error" != before[1].finding.severity and before in self._findings:
                    self._findings.remove(before)
                else:
                    continue
                at = started.unix_time + (finding.at_seconds or 0)
                self._findings.append((now, DatedFinding(finding, started.identity, started.id, at)))

    def published(self) -> Published:
        epoch = time.time() - time.monotonic()
        with self._lock:
            counts = [(*pair, number) for pair, number in self.finding_counts.items() if number]
            return Published(counts, [(epoch + t, each) for t, each in self._findings], list(self._counted))

    def restore(self, published: Published) -> None:
        epoch = time.time() - time.monotonic()
        self.finding_counts.update({(kind, cause): number for kind, cause, number in published.counts})
        self._findings.extend((t - epoch, each) for t, each in published.findings)
        self._counted.extend(published.job_ids)

    def jobs(self, now: float) -> list[JobGauges]:
        with self._lock:
            self._is_read = True
            self._forget_old(now)
            shown = list(self._entries.values())[:MAX_JOBS]
        for entry in shown:
            if entry.lock.acquire(timeout=_SECONDS_TO_WAIT_FOR_A_JOB * bool(entry.job)):
                with faults.guard("a job's metrics could not be worked out"):
                    entry.refresh(now)
                    entry.gauges.stalls = stalls(entry.job, self._stall_seconds) if entry.job else []
                entry.lock.release()
        return [copy.copy(entry.gauges) for entry in shown]

    def findings(self, now: float) -> list[DatedFinding]:
        with self._lock:
            return [finding for added_at, finding in self._findings if now - added_at < FINDING_SECONDS]

    def _forget_old(self, now: float) -> None:
        """Running jobs have the first claim to a place."""
        finished = sorted((entry.ended_at, key) for key, entry in self._entries.items() if entry.ended_at)
        for ended_at, key in finished:
            if now - ended_at > FINISHED_JOB_SECONDS or len(self._entries) > MAX_JOBS:
                del self._entries[key]


def _subject(finding: Finding) -> tuple[str, str | None]:
    return finding.kind, finding.victim


def _labels(identity: Identity) -> tuple[str | None, ...]:
    return identity.repository, identity.name, identity.runner
