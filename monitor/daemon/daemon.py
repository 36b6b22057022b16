"""What the daemon adds to the agent: it finds jobs, takes their stacks, and picks up where it left off."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Collection
from pathlib import Path

from msgspec.structs import replace

from civitals.monitor import faults
from civitals.monitor.agent import steps
from civitals.monitor.agent.agent import Agent, Listener
from civitals.monitor.agent.sampled_job import SampledJob
from civitals.monitor.daemon import recovery
from civitals.monitor.daemon.discovery import discovered_job
from civitals.monitor.daemon.discovery.environment import Arrival, Sighting
from civitals.monitor.daemon.discovery.job_matching import JobMatching
from civitals.monitor.daemon.discovery.whereabouts import whereabouts
from civitals.monitor.daemon.resumption import Resumption
from civitals.monitor.daemon.spool_claims import SpoolClaims
from civitals.monitor.daemon.stack_dumps import take_stacks
from civitals.monitor.daemon.unclaimed_kills import UnclaimedKills
from civitals.monitor.errors import UserError
from civitals.monitor.model import records
from civitals.monitor.model.agent_status import AgentStatus
from civitals.monitor.model.protocol import Done, Verdict, new_id
from civitals.monitor.model.report import Report
from civitals.monitor.protocol.channel import Peer
from civitals.monitor.recorder.job_recorder import TICK_SECONDS
from civitals.monitor.recorder.options import Options
from civitals.monitor.sources.exits import Exits
from civitals.monitor.sources.process import lineage_of
from civitals.monitor.store import metrics_checkpoint
from civitals.monitor.store.catalog import Catalog
from civitals.monitor.timeline.job_context import LONG_GAP_SECONDS
from civitals.monitor.timeline.worker import Process

_STACKS_SECONDS, _LAST_STACKS_SECONDS = 20.0, 3.0


class Daemon(Listener):
    def __init__(
        self,
        catalog: Catalog,
        options: Options,
        on_finish: Callable[[Report], None],
        in_words: Callable[[Report], str],
        exits: Exits | None,
        spool_dir: Path | None,
        idle_seconds: float,
    ) -> None:
        """Raises OSError if the spool can't be opened."""
        self.looks_for_jobs, self._on_finish, self._in_words = options.read_environments, on_finish, in_words
        self.agent = Agent(catalog, options, self, exits)
        self.damaged_recordings = 0
        self.unsaved_ends = recovery.UnsavedEnds(catalog)
        self._matching = JobMatching(self._start_job, self._starter_of_container, idle_seconds)
        self._claims = SpoolClaims(spool_dir, self._end_on_request) if spool_dir else None
        self._resumption, self._unclaimed = (
            Resumption(self.agent, self._spool, _in_background),
            UnclaimedKills(self.agent),
        )
        self._publishing, self._committed = threading.Lock(), threading.Event()
        self._being_dumped: set[SampledJob] = set()

    def start(self) -> None:
        self.agent.metrics.restore(metrics_checkpoint.load(self.agent.catalog.data_dir))
        self._recover()
        self.agent.start()
        threading.Thread(target=self._sync_forever, name="syncer", daemon=True).start()

    def _recover(self) -> None:
        over = []
        for job in [*map(self.agent.add, recovery.unfinished(self.agent.catalog))]:
            timeline, rebooted = job.job, job.boot != self.agent.options.daemon_boot
            for name, step in timeline.steps.items():
                if not step.ended:
                    job.open_step(name, self._spool() if step.is_found else None, shared=True)
            if self._claims:
                self._claims.restore(job)
            may_run = not (rebooted or timeline.first_step is None or timeline.first_step.ended)
            if may_run and (recovery.find_survivors(job) or time.monotonic() - timeline.now <= LONG_GAP_SECONDS):
                job.log.add(records.Gap(timeline.snapshots.latest.t or timeline.now, time.monotonic()))
                faults.log.info("civitals: going on with job %s", job.id)
            else:
                over.append((job, rebooted))
        self._settle_all_claims()
        for job, rebooted in over:
            with faults.guard(f"job {job.id} could not be ended"):
                for marked in job.read_marks(ending=job.id):
                    job.log.add(marked)
                recovery.cut_off(job.log, rebooted)
            self.agent.conclude(job)

    def _spool(self) -> int | None:
        return os.dup(self._claims.spool.descriptor) if self._claims else None

    def _settle_all_claims(self, seconds: float = 2.0) -> None:
        deadline = time.monotonic() + seconds
        while self._claims:
            with self.agent.lock:
                self._claims.settle(self.agent.jobs.values(), thorough=True, last_call=True)
                if self._claims.spool.is_listed or time.monotonic() > deadline:
                    return

    def _sync_forever(self) -> None:
        while self._committed.wait():
            self._committed.clear()
            self._sync()

    def _sync(self) -> None:
        """Apart from the loop, whose variables would keep the last job in memory."""
        for job in list(self.agent.jobs.values()):
            job.log.sync()

    def look(self, arrivals: list[Arrival], jobs: Collection[SampledJob], thorough: bool) -> None:
        read = self.agent.machine.health.read
        if self.looks_for_jobs and (arrivals or thorough or self._matching.is_busy):
            read("discovery", lambda: self._matching.place(arrivals, jobs))
        if (claims := self._claims) and (jobs or thorough):
            read("spool", lambda: claims.settle(jobs, thorough))
        if thorough:
            with faults.guard("the OOM kills could not be counted"):
                self._unclaimed.settle()

    def _starter_of_container(self, pid: int) -> SampledJob | None:
        return self.agent.containers.job_that_started(pid) if self.agent.containers else None

    def _start_job(self, sighting: Sighting) -> SampledJob | None:
        if self._resumption.takes(sighting):
            return None
        t = min(time.monotonic(), sighting.began)
        started = records.JobStarted(t, new_id(), sighting.job.identity, time.time() - (time.monotonic() - t))
        with faults.guard(f"a job of uid {sighting.owner} is not recorded"):
            job = self.agent.add_new(started, sighting.owner)
            try:
                discovered_job.begin(job, sighting, self._spool())  # no other thread has the job yet
            except Exception:
                self.agent.conclude(job, is_withdrawn=True)  # with no step, nothing would ever end it
                raise
            name, provider = sighting.job.identity.name, sighting.job.provider
            faults.log.info(
                "civitals: found job %s, %a on %s, by pid %s", job.id, name, provider and provider.name, sighting.pid
            )
            return job
        return None

    def follow_up(self, job: SampledJob) -> None:
        self._committed.set()
        self._unclaimed.note_claims_of(job.job)
        if job.stalled and job not in self._being_dumped:
            _in_background(self._dump, job, job.stalled, _STACKS_SECONDS)
            job.stalled = []
        for step in recovery.steps_whose_run_is_gone(job):
            _in_background(steps.end, self.agent, job, records.StepEnded(job.job.now, step, None))
            job.steps[step].ending = True
        if not job.ending and self._matching.is_over(job, time.monotonic()):
            _in_background(self._end_idle_job, job)
            self._resumption.expect_end_of(job)
            job.ending = True  # last: if there was no thread for it, the next second tries again

    def _dump(self, job: SampledJob, processes: list[Process], seconds: float) -> None:
        self._being_dumped.add(job)
        try:
            taken = take_stacks(job.id, processes, job.owner, seconds)
        finally:
            self._being_dumped.discard(job)
        with job.lock:
            for step in {job.id, *(each.step for each in processes)} & job.steps.keys():
                job.log.add(replace(taken, step=step))

    def _end_idle_job(self, job: SampledJob) -> None:
        try:
            self._end_found_job(job, None)
        finally:
            self._resumption.remember(job)

    def _end_on_request(self, job: SampledJob, question: str) -> None:
        """With the agent's lock."""

        def end_and_answer() -> None:
            text = "civitals: this job has no verdict; the daemon's log may say why\n"
            try:
                text = self._in_words(self._end_found_job(job, time.monotonic()))
            finally:
                if self._claims:
                    with self.agent.lock:
                        self._claims.answer(question, text)

        self._close(job)
        _in_background(end_and_answer)

    def _close(self, job: SampledJob) -> None:
        job.ending = True
        if found := job.job.context.found:
            self._matching.close(job.owner, found)

    def _end_found_job(self, job: SampledJob, t: float | None) -> Report:
        """At `t`, or else when it was last at work. No fault on the way keeps it from ending."""
        with faults.guard(f"job {job.id}'s last stacks could not be taken"):
            with job.lock:
                t = t or discovered_job.ended_at(job)
                still_running = discovered_job.left_running(job)
            if still_running:
                self._dump(job, still_running, _LAST_STACKS_SECONDS)
        with faults.guard(f"job {job.id}'s last marks could not be found"):
            self._settle_all_claims()
        return steps.end(self.agent, job, records.StepEnded(t or job.job.now, job.id, None))

    def retired(self, job: SampledJob) -> None:
        if self._claims:
            self._claims.release(job)
        self._matching.forget(job)
        self._unclaimed.note_claims_of(job.job)

    def concluded(self, job: SampledJob, report: Report | None, is_new: bool) -> None:
        if report and is_new:
            with self._publishing:
                if report.findings:
                    metrics_checkpoint.save(self.agent.catalog.data_dir, self.agent.metrics.published())
            self._on_finish(report)

    def closed(self, job: SampledJob, report: Report | None) -> None:
        if (step := job.job.first_step) and step.ended and not job.log.has_summary:
            self.unsaved_ends.add(job.id, job.owner, report.job if report else None)

    def close(self) -> None:
        self.unsaved_ends.retry()
        self.agent.close()

    def hook(self, event: str, peer: Peer) -> Verdict | Done:
        if not self.looks_for_jobs:
            raise UserError("the daemon runs with discovery off")
        with self.agent.lock:
            job = steps.found_job_around(self.agent, peer)
            found = job.job.context.found if job else None
            if job is None or found is None or peer.uid not in (0, job.owner, found.uid):
                raise UserError("the daemon sees no CI job around this process; `civitals doctor` may say why")
            if event == "started":
                return Done()
            switches = self._matching.switches_of(job, dict(lineage_of(peer.pid)))
            self._close(job)
        time.sleep(TICK_SECONDS)  # for the exit statuses of a container that has only just been removed
        return Verdict(self._end_found_job(job, time.monotonic()), switches)

    def whereabouts(self, pid: int, peer: Peer) -> str:
        return whereabouts(self.agent, self._matching.passed_over, pid, peer)

    def status(self) -> AgentStatus:
        status = self.agent.status()
        status.damaged_recordings = self.damaged_recordings
        status.unclaimed_kills, status.unclaimed_kill_count = self._unclaimed.latest, self._unclaimed.count
        status.dropped_marks += self._claims.refused if self._claims else 0
        return status


def _in_background(work: Callable[..., object], *arguments: object) -> None:
    def guarded() -> None:
        with faults.guard("a job could not be followed up"), contextlib.suppress(UserError):  # it has ended meanwhile
            work(*arguments)

    threading.Thread(target=guarded, name="follow-up", daemon=True).start()
