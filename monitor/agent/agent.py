"""The sampling loop, and the table of the jobs that it serves."""

import gc
import threading
import time
from collections.abc import Collection

from civitals.monitor import faults
from civitals.monitor.agent.container_claims import ContainerClaims
from civitals.monitor.agent.engine_kills import follow_engine
from civitals.monitor.agent.metrics_state import MetricsState
from civitals.monitor.agent.sampled_job import SampledJob
from civitals.monitor.errors import UserError
from civitals.monitor.model.agent_status import AgentStatus
from civitals.monitor.model.containers import ENGINE_CLIENTS
from civitals.monitor.model.records import JobStarted, Paused
from civitals.monitor.model.report import Report
from civitals.monitor.recorder.job_recorder import THOROUGH_SECONDS, TICK_SECONDS
from civitals.monitor.recorder.machine_readings import MachineReadings
from civitals.monitor.recorder.options import Options
from civitals.monitor.recorder.record_log import RecordLog
from civitals.monitor.recorder.rolling_peak import RollingPeak
from civitals.monitor.sources.container_descriptions import ContainerDescriptions
from civitals.monitor.sources.exits import Exits
from civitals.monitor.sources.marks_quota import MarksQuota
from civitals.monitor.sources.process import Stat
from civitals.monitor.sources.process_tree import ProcessTable, all_processes
from civitals.monitor.store.catalog import Catalog

MAX_JOBS, MAX_JOBS_OF_A_USER = 256, 64
_MAX_MARKS_BYTES_OF_A_USER = 1 << 30
_IDLE_TICK_SECONDS = 5.0
_LOOKING_SECONDS = 0.5  # for new jobs, while there are none
_SECONDS_FOR_A_BUSY_JOB = 0.002  # enough for most scrapes


class Listener:
    """What the daemon adds to an agent."""

    looks_for_jobs = False

    def look(self, arrivals: list[tuple[int, Stat]], jobs: Collection[SampledJob], thorough: bool) -> None:
        """Before each tick, with the agent's lock."""

    def follow_up(self, job: SampledJob) -> None:
        """Once a second, with the job's lock."""

    def retired(self, job: SampledJob) -> None:
        """With both locks."""

    def concluded(self, job: SampledJob, report: Report | None, is_new: bool) -> None:
        """Before its recording is closed."""

    def closed(self, job: SampledJob, report: Report | None) -> None:
        pass


class Agent:
    """`lock` guards the table of jobs. Whoever holds it never waits for a job's lock, so one job stalls no other."""

    def __init__(self, catalog: Catalog, options: Options, listener: Listener, exits: Exits | None = None) -> None:
        self.catalog, self.options, self.listener = catalog, options, listener
        self.lock = threading.RLock()
        self.jobs: dict[str, SampledJob] = {}
        self.machine = MachineReadings(exits)
        self.metrics = MetricsState(options.stall_seconds, is_read=options.daemon_boot is not None)
        self.ticked_at = time.monotonic()
        self._table, self._lag, self._busy = ProcessTable(), RollingPeak(), threading.Event()
        self._quotas: dict[int, MarksQuota] = {}  # by uid
        self._dropped_marks = 0
        self.descriptions = ContainerDescriptions()
        self.containers = ContainerClaims(self.descriptions, has_privileges=True) if listener.looks_for_jobs else None
        self._is_sampling, self._has_large_garbage = True, False

    def start(self) -> None:
        threading.Thread(target=self._sample, name="sampler", daemon=True).start()

    def stop_sampling(self) -> None:
        self._is_sampling = False

    def _sample(self) -> None:
        due, last_thorough, lag = time.monotonic(), -_IDLE_TICK_SECONDS, 0.0
        while self._is_sampling:
            now = time.monotonic()
            thorough = now - last_thorough > (THOROUGH_SECONDS if self.jobs else _IDLE_TICK_SECONDS) - TICK_SECONDS / 2
            last_thorough = now if thorough else last_thorough
            with faults.guard("a tick failed"):
                self._tick(thorough)
                self.ticked_at = now
            with self.lock:
                if thorough or now - due > lag:  # the worst of each second is enough
                    lag = max(0.0, now - due)
                    self._lag.add(now, int(lag * 1e6))
                if not (busy := bool(self.jobs)):
                    self._busy.clear()
            # Deadlines keep the rate from drifting; a late tick is not made up for.
            pause = TICK_SECONDS if busy else _LOOKING_SECONDS if self.listener.looks_for_jobs else _IDLE_TICK_SECONDS
            due = max(due + pause, time.monotonic() + TICK_SECONDS / 5)
            if busy:
                time.sleep(max(0.0, due - time.monotonic()))
            elif self._busy.wait(due - time.monotonic()):
                due = time.monotonic()

    def _tick(self, thorough: bool) -> None:
        jobs = self.look(thorough)
        if thorough and not jobs:
            self.machine.read(thorough)
        for job in jobs:
            job.missed_a_thorough_tick |= thorough
            if job.lock.acquire(True, _SECONDS_FOR_A_BUSY_JOB):  # or its news waits for the next tick
                try:
                    self._tick_job(job, job.missed_a_thorough_tick)
                finally:
                    job.lock.release()

    def look(self, thorough: bool = False, rescan: bool = False) -> list[SampledJob]:
        """Hands the machine's new processes to the jobs, and returns those."""
        with self.lock:
            arrivals: list[tuple[int, Stat]] = []
            if self.jobs or self.listener.looks_for_jobs:
                arrivals = self.machine.health.read("processes", lambda: self._table.arrivals(rescan)) or []
            for job in self.jobs.values() if arrivals else ():
                job.offer(arrivals)
            jobs = self.jobs.values()
            if self.containers is None and (arrivals or thorough) and self._begin_to_follow_containers(arrivals):
                arrivals = all_processes()
            containers = self.containers
            if containers and (arrivals or thorough or containers.is_busy):
                with faults.guard("the containers could not be looked at"):
                    arrivals = containers.look(arrivals, jobs, thorough)
            self.listener.look(arrivals, jobs, thorough)
            if containers and (thorough or containers.is_busy):
                with faults.guard("the containers could not be handed over"):
                    containers.hand_over(jobs, thorough)
            return list(jobs)

    def _begin_to_follow_containers(self, arrivals: list[tuple[int, Stat]]) -> bool:
        """Where no jobs are looked for, that waits until one has a `docker` or `podman` command."""
        for job in self.jobs.values():
            names = {stat.name for pid, stat in arrivals if stat.name in ENGINE_CLIENTS and pid in job}
            names |= {each.name for each in list(job.job.live.values()) if each.is_engine_client}
            if names:
                self.containers = ContainerClaims(self.descriptions, self.options.daemon_boot is not None)
                if self.options.daemon_boot is None and any(each.startswith("docker") for each in names):
                    self.descriptions.may_ask_the_engine = True
                    with faults.guard("the container engine could not be followed"):
                        arguments = job, self.containers, self.lock
                        threading.Thread(target=follow_engine, args=arguments, name="engine", daemon=True).start()
                return True
        return False

    def tick_now(self, job: SampledJob, ending: str | None = None, rescan: bool = False) -> None:
        """With the job's lock."""
        self.look(thorough=True, rescan=rescan)
        self._tick_job(job, True, ending)

    def _tick_job(self, job: SampledJob, thorough: bool, ending: str | None = None) -> None:
        if job.steps:  # none before its first has begun, and once it is closed
            job.missed_a_thorough_tick = False
            with faults.guard(f"job {job.id} could not be recorded"):
                if job.tick(thorough, ending):
                    self.metrics.follow(job.job)
            if thorough:
                with faults.guard(f"job {job.id} could not be followed up"):
                    self.listener.follow_up(job)

    def add_new(self, started: JobStarted, owner: int) -> SampledJob:
        """With the agent's lock. Raises UserError."""
        if started.id in self.jobs:
            raise UserError("that job is being recorded already")
        if len(self.jobs) >= MAX_JOBS or sum(each.owner == owner for each in self.jobs.values()) >= MAX_JOBS_OF_A_USER:
            raise UserError(f"at most {MAX_JOBS} jobs are recorded at once, {MAX_JOBS_OF_A_USER} of one user")
        return self.add(RecordLog(self.catalog.path(started.id), started, owner, self.options.daemon_boot))

    def add(self, log: RecordLog) -> SampledJob:
        quota = self._quotas.setdefault(log.owner, MarksQuota(_MAX_MARKS_BYTES_OF_A_USER, "one user's running jobs"))
        if self._has_large_garbage:  # a timeline has cycles, and Python would get to them only jobs later
            self._has_large_garbage = False
            gc.collect()
        job = SampledJob(log, self.machine, self.catalog, self.options, quota, self.descriptions)
        self.metrics.add(job.job, time.monotonic(), job.lock)
        self.jobs[job.id] = job
        self._busy.set()
        return job

    def conclude(self, job: SampledJob, is_withdrawn: bool = False) -> Report | None:
        """With the job's lock. Whatever goes wrong, the job gives up its place and its files."""
        with self.lock:
            if self.jobs.pop(job.id, None) is None:
                return None
            self._dropped_marks += job.dropped_marks
            with faults.guard(f"job {job.id} could not be retired"):
                self.listener.retired(job)
        report = None
        if is_withdrawn:
            self.metrics.forget(job.job)
            job.log.discard()
        else:
            with faults.guard(f"job {job.id} has no verdict"):
                report = job.report(next(iter(job.job.steps)))
            with faults.guard(f"job {job.id} could not be published"):
                # First: a recording with a summary is never looked at again.
                self.listener.concluded(job, report, self.metrics.finish(job.job, report, time.monotonic()))
        job.close(report.job if report else None)
        self.listener.closed(job, report)
        self._has_large_garbage |= bool(report and report.packed)
        return report

    def status(self) -> AgentStatus:
        now, machine = time.monotonic(), self.machine
        with self.lock:
            jobs, lag = list(self.jobs.values()), self._lag.value(now)
            dropped_marks = self._dropped_marks + sum(each.dropped_marks for each in jobs)
        with machine.lock:
            gpus, host_peak = machine.gpus.gauges(each.job for each in jobs), machine.host_peak.value(now)
        sources = dict(machine.health.problems)
        for job in jobs:
            sources |= {name: sources.get(name) or problem for name, problem in dict(job.health.problems).items()}
        return AgentStatus(
            host=machine.last_host,
            recent_peak_host_memory=host_peak,
            gpus=gpus,
            jobs=self.metrics.jobs(now),
            findings=self.metrics.findings(now),
            finding_counts=dict(self.metrics.finding_counts),
            sources=sources,
            tick_lag_seconds=(lag or 0) / 1e6,
            dropped_marks=dropped_marks,
            faults=faults.count,
        )

    def close(self) -> None:
        """Leaves the recordings unfinished, for the next daemon or each job's `run`. It keeps the locks for good."""
        self.stop_sampling()
        held: set[SampledJob] = set()
        while True:
            self.lock.acquire()
            if held.issuperset(jobs := list(self.jobs.values())):
                break
            self.lock.release()
            held.update(each for each in jobs if each.lock.acquire())
        for job in jobs:
            job.log.add(Paused(time.monotonic()))
            job.close(None)
