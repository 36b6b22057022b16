"""The sampling loop, and the jobs that it serves."""

import contextlib
import copy
import itertools
import logging
import os
import threading
import time
from collections.abc import Callable

from civitals.monitor.agent.board import Board, RollingPeak
from civitals.monitor.agent.channel import Peer
from civitals.monitor.agent.gpus import MachineGpus, Tenancy
from civitals.monitor.agent.health import Health
from civitals.monitor.agent.journal import Journal
from civitals.monitor.agent.late_evidence import evidence_is_due
from civitals.monitor.agent.watched_job import Event, MachineReadings, WatchedJob
from civitals.monitor.diagnosis.live import stack_targets
from civitals.monitor.diagnosis.report import diagnose
from civitals.monitor.errors import UserError
from civitals.monitor.model import records
from civitals.monitor.model.messages import Begin, Done, Notice, Reply, StepRecord, Targets, Verdict
from civitals.monitor.model.readings import HostReading
from civitals.monitor.model.report import Report
from civitals.monitor.model.status import AgentStatus
from civitals.monitor.sources.host import HostSource
from civitals.monitor.sources.kernel_log import KernelLog
from civitals.monitor.sources.process_tree import ProcessTable
from civitals.monitor.sources.system_journal import SystemJournal
from civitals.monitor.store.catalog import Catalog

TICK_SECONDS = 0.1
IDLE_TICK_SECONDS = 5.0
_THOROUGH_SECONDS = 1.0  # the host, the kernel log, limits, and a commit of each recording
_GROUP_KILL_SECONDS = 0.5  # it takes a moment to reach everyone
_LOW_MEMORY = 0.2  # of the machine; below this the host is read every tick

log = logging.getLogger("civitals")


class Agent:
    """Its methods may be called from any thread."""

    def __init__(
        self, catalog: Catalog, read_environments: bool, on_finish: Callable[[Report], None] | None = None
    ) -> None:
        self.catalog = catalog
        self._read_environments = read_environments
        self._on_finish = on_finish
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._jobs: dict[str, WatchedJob] = {}
        self._board = Board()
        self._health = Health()
        self._table, self._host = ProcessTable(), HostSource()
        self._kernel_log, self._gpus = KernelLog(), MachineGpus(self._health)
        self._journal = SystemJournal()
        self._last_host: HostReading | None = None
        self._host_peak = RollingPeak()
        self._lag = RollingPeak()
        self._last_thorough = 0.0
        self._dropped_marks = 0
        self._faults = 0
        threading.Thread(target=self._sample_forever, name="sampler", daemon=True).start()

    def _sample_forever(self) -> None:
        due = time.monotonic()
        while True:
            with self._lock:
                now = time.monotonic()
                self._lag.add(now, max(0, int((now - due) * 1e6)))
                try:
                    self._tick(thorough=now - self._last_thorough > _THOROUGH_SECONDS - TICK_SECONDS / 2)
                except Exception:
                    self._fault("a tick failed")
                busy = bool(self._jobs)
                self._wake.clear()
            # Deadlines keep the rate from drifting; a late tick is not made up for.
            due = max(due + (TICK_SECONDS if busy else IDLE_TICK_SECONDS), time.monotonic() + TICK_SECONDS / 5)
            if busy:
                time.sleep(max(0.0, due - time.monotonic()))
            elif self._wake.wait(due - time.monotonic()):
                due = time.monotonic()

    def _fault(self, what: str) -> None:
        self._faults += 1
        if self._faults <= 10:
            log.exception(what)

    def _tick(self, thorough: bool, rescan: bool = False, ending: str | None = None) -> None:
        read = self._health.read
        arrivals = read("processes", lambda: self._table.arrivals(rescan)) if self._jobs else None
        eventful = [job.observe(arrivals or [], thorough) for job in self._jobs.values()]
        last, host = self._last_host, None
        events: list[Event] = [*self._gpus.new_xids()]
        if thorough or events or any(eventful) or (last and last.memory_available < _LOW_MEMORY * last.memory_total):
            host = self._last_host = read("host", self._host.read)
            events += read("kernel_log", self._kernel_log.read) or ()
            events += read("journal", self._journal.read) or ()
        if host:
            self._host_peak.add(time.monotonic(), host.memory_total - host.memory_available)
        if thorough:
            self._last_thorough = time.monotonic()
        machine = MachineReadings(host, self._gpus.read(), events, self._health.problems)
        for watched in self._jobs.values():
            try:
                watched.record(machine, thorough, ending)
                self._board.note_memory(watched.job)
            except Exception:
                self._fault(f"job {watched.job.started.id} could not be recorded")

    def begin(self, begin: Begin, peer: Peer, marks_folder: int, notify: Callable[[Notice], None]) -> None:
        """Takes over `marks_folder`. The job's first sample is in before this returns."""
        with self._lock:
            try:
                watched = self._job_for(begin, peer)
            except BaseException:
                os.close(marks_folder)
                raise
            watched.begin_step(begin, peer.pid, marks_folder, notify)
            self._tick(thorough=True, rescan=True)
            self._wake.set()

    def _job_for(self, begin: Begin, peer: Peer) -> WatchedJob:
        if not peer.pid:
            raise UserError("the agent can't see this job's processes")
        watched = self._jobs.get(begin.job_id)
        if begin.join:
            if watched is None or peer.uid not in (watched.owner, 0) or begin.step in watched.job.steps:
                raise UserError("there is no such job to join")
            self._tick(thorough=False)  # so that the new `run` is known as a member
            return watched
        if watched:
            raise UserError("that job is being recorded already")
        started = records.JobStarted(begin.t, begin.job_id, begin.identity, begin.unix_time)
        journal = Journal(self.catalog.path(begin.job_id), started, peer.uid)
        tenancy = Tenancy(journal.job, peer.uid, self.catalog)
        watched = self._jobs[begin.job_id] = WatchedJob(journal, peer.uid, self._read_environments, tenancy)
        self._board.add(watched.job, time.monotonic())
        return watched

    def tell(self, job_id: str, record: StepRecord, step: str) -> Reply:
        if isinstance(record, records.StepEnded):
            return Verdict(self._end_step(job_id, record))
        with self._lock:
            watched = self._open(job_id, step)
            watched.journal.add(record)
            if not isinstance(record, records.Stopping):
                return Done()
            self._tick(thorough=True, ending=step)
            return Targets(stack_targets(watched.job, watched.job.steps[step], record.t))

    def report(self, job_id: str, step: str) -> Report:
        with self._lock:
            watched = self._open(job_id, step)
            self._tick(thorough=True, ending=step)
            return diagnose(watched.job, watched.job.steps[step])

    def abandon(self, job_id: str, step: str) -> None:
        """Its `run` has gone without a word. Returns when the command has gone too."""
        with contextlib.suppress(UserError):  # the step had ended, or its job has by now
            with self._lock:
                recorded = self._open(job_id, step).job.steps[step]
                self._tick(thorough=True)  # at once: systemd removes a dead unit's counters
            time.sleep(_GROUP_KILL_SECONDS)
            while recorded.command and recorded.command.gone_at is None and job_id in self._jobs:
                time.sleep(_GROUP_KILL_SECONDS)
            self._end_step(job_id, records.StepEnded(time.monotonic(), step, None))

    def _open(self, job_id: str, step: str) -> WatchedJob:
        if job_id not in self._jobs or not self._jobs[job_id].is_open(step):
            raise UserError("that step has ended")
        return self._jobs[job_id]

    def _await_evidence(self, job_id: str, ended: records.StepEnded) -> None:
        began = time.monotonic()
        for turn in itertools.count():
            with self._lock:
                job = self._open(job_id, ended.step).job
                if turn:
                    self._tick(thorough=True)
                if not evidence_is_due(job, ended, time.monotonic() - began, self._journal.is_followed):
                    return
            time.sleep(TICK_SECONDS if turn else 0)

    def _end_step(self, job_id: str, ended: records.StepEnded) -> Report:
        self._await_evidence(job_id, ended)
        with self._lock:
            watched = self._open(job_id, ended.step)
            job, step = watched.job, watched.job.steps[ended.step]
            self._tick(thorough=True, ending=ended.step)
            watched.end_step(ended)
            if step is not job.first_step:
                return diagnose(job, step)
            del self._jobs[job_id]
            self._dropped_marks += watched.dropped_marks
        report = None
        try:
            report = diagnose(job, step)  # the job is ours alone now, and the others are sampled meanwhile
        finally:
            watched.close(report.job if report else None)
            with self._lock:
                self._board.finish(job, report, time.monotonic())
        if self._on_finish:
            self._on_finish(report)
        return report

    def status(self) -> AgentStatus:
        with self._lock:
            now = time.monotonic()
            jobs = self._jobs.values()
            sources = dict(self._health.problems)
            for watched in jobs:
                sources |= {name: sources.get(name) or problem for name, problem in watched.health.problems.items()}
            return AgentStatus(
                host=self._last_host,
                recent_peak_host_memory=self._host_peak.value(now),
                gpus=self._gpus.gauges(watched.job for watched in jobs),
                jobs=copy.deepcopy(self._board.jobs(now)),
                findings=self._board.findings(now),
                finding_counts=dict(self._board.finding_counts),
                sources=sources,
                tick_lag_seconds=(self._lag.value(now) or 0) / 1e6,
                dropped_marks=self._dropped_marks + sum(watched.dropped_marks for watched in jobs),
                faults=self._faults,
            )

    def close(self) -> None:
        """Leaves the recordings unfinished, for each job's `run` to take over."""
        with self._lock:
            while self._jobs:
                self._jobs.popitem()[1].close(None)
