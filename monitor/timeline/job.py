"""The state of a job, brought up to date one record at a time."""

from collections import ChainMap

from msgspec.structs import replace

from civitals.monitor import faults
from civitals.monitor.frameworks.framework import UNTIED, Framework
from civitals.monitor.model import marks, records
from civitals.monitor.model.readings import CpuQuota, ProcessReading
from civitals.monitor.timeline.closest_to_limit import highest
from civitals.monitor.timeline.containers import Containers
from civitals.monitor.timeline.gpus import Gpus
from civitals.monitor.timeline.job_context import JobContext
from civitals.monitor.timeline.job_memory import JobMemory
from civitals.monitor.timeline.oom_events import OomEvents
from civitals.monitor.timeline.pids_refusals import PidsRefusals
from civitals.monitor.timeline.shared_helpers import follow_helper, forget_its_exit
from civitals.monitor.timeline.snapshots import Snapshot, Snapshots
from civitals.monitor.timeline.spans import tests_in
from civitals.monitor.timeline.steps import Step
from civitals.monitor.timeline.worker import Process, Worker
from civitals.monitor.timeline.worker_assignment import WorkerAssignment, place_below_run

_MAX_DEPARTED, _MAX_NOTES = 1000, 200
_SECONDS_TO_NOTICE_A_LOSS = 3.0  # a worker that ended earlier than that had been read to its end
_HEARTBEAT = ("sleep", "touch")  # Jenkins runs these beside every step
_NEEDS_EXPLAINING = {
    marks.Refused,
    marks.RanShort,
    marks.TimedOut,
    marks.Guarded,
    marks.ForkDied,
    marks.Interrupted,
    marks.Printed,
    marks.HeapFull,
}


class Job:
    def __init__(self, started: records.JobStarted) -> None:
        self.started = started
        self.now = started.t
        self.steps: dict[str, Step] = {}
        self.live: dict[int, Process] = {}
        self._assignment = WorkerAssignment(self.steps, self.live)
        self.workers = self._assignment.workers
        self.context = JobContext(started.t)
        self.snapshots = Snapshots()
        self.ooms = OomEvents()
        self.sources: dict[str, records.SourceState] = {}
        self.notes: list[str] = []
        self.offsets: dict[tuple[str, str], int] = {}  # by step and stream
        self.saw_python = False
        self.is_incomplete = False  # records or marks are missing, so trouble may have gone unseen
        self.containers = Containers()
        self.cpu_quota: CpuQuota | None = None
        self.tasks = PidsRefusals()
        self.gpus = Gpus(started.t)
        self._departed: dict[int, Process] = {}  # a poll of the GPUs may still list them
        self._look_again = False
        self._arrivals: list[Process] = []

    def apply(self, record: records.Record) -> None:
        """One that doesn't fit the others costs only itself."""
        try:
            self._apply(record)
        except Exception:
            reason = faults.report(f"a record of job {self.started.id} was left out")
            stream = record.stream if isinstance(record, records.Marked) else None
            text = f"A record could not be used, and is left out ({reason})."
            self._apply(records.Note(text, bool(stream), stream, hides_trouble=True))

    def _apply(self, record: records.Record) -> None:
        match record:
            case records.Sample():
                self._apply_sample(record)
            case records.Marked():
                self.offsets[record.step, record.stream] = record.offset
                self._apply_marks(record)
            case records.ProcessSeen():
                self._see_process(record)
            case records.StepStarted() if record.step not in self.steps:
                outer = self.live.get(record.run_pid)
                self.steps[record.step] = Step(record, self.steps[outer.step] if outer else self.first_step)
            case records.Spawned():
                step = self.steps[record.step]
                step.command_pid = record.local_pid
                for process in self.live.values():  # a tick may have come first
                    place_below_run(process, step)
            case records.Stopping():
                self.steps[record.step].stops.append(record)
                self.snapshots.pin("stop")
            case records.StacksTaken():
                self.steps[record.step].stacks.append(record)
            case records.StepEnded():
                step = self.steps[record.step]
                step.ended, self.now = record, max(self.now, record.t)
                if step.command and record.status is not None:
                    step.command.status = record.status
            case records.KernelKill():
                self.ooms.add_logged(record, self.snapshots.latest.t)
                self.containers.add_logged(record)
                self.snapshots.pin("any kill")
            case records.JournalKill():
                self.ooms.add_journalled(record)
                self.snapshots.pin("any kill")
            case records.Xid():
                self.gpus.add_xid(record)
            case records.GpuTenant():
                self.gpus.tenants[record.pid] = record
            case records.SourceState():
                self.sources[record.source] = record
            case records.Note():
                self.notes += [record.text] * (record.text not in self.notes and len(self.notes) < _MAX_NOTES)
                self.is_incomplete |= record.marks_lost or record.hides_trouble
                for worker in self.workers_hit_by(record):
                    worker.has_lost_marks = True
            case records.Exited():
                self.processes[record.pid].status = record.status
            case records.Container() | records.ContainerClaim() | records.ContainerKill():
                self.containers.apply(record)
            case records.Resumed():
                self.steps[self.started.id].ended, self.now = None, max(self.now, record.t)
                # What the counters have gained since is not this job's doing.
                self.snapshots.latest = self.snapshots.latest._replace(cgroups={}, host=None)
                self.context.comparisons[:] = (it for it in self.context.comparisons if it.step != self.started.id)
            case records.Renamed():
                self._rename(record.name)
            case _:
                self.context.apply(record)

    def _apply_marks(self, record: records.Marked) -> None:
        probed = self._assignment.probed_worker_of(record)
        for mark in record.marks:
            if mark.t > self.now:
                self.now = mark.t
            if probed:
                probed.apply(mark)
            if (probed or self._assignment.apply(record, mark, self.now)) and type(mark) in _NEEDS_EXPLAINING:
                self.snapshots.pin("failure")

    def _rename(self, name: str) -> None:
        self.context.named = True
        self.started = replace(self.started, identity=replace(self.started.identity, name=name))
        if step := self.first_step:
            step.started = replace(step.started, name=name)

    @property
    def first_step(self) -> Step | None:
        return next(iter(self.steps.values()), None)

    @property
    def memory(self) -> JobMemory:
        return step.memory if (step := self.first_step) else JobMemory()

    @property
    def processes(self) -> ChainMap[int, Process]:
        """By pid: the live ones, and those that ended lately."""
        return ChainMap(self.live, self._departed)

    @property
    def sampled_workers(self) -> list[Worker]:
        """Those that the last sample concerned: ctest has one for each test."""
        return self._assignment.sampled

    @property
    def framework(self) -> Framework:
        """That of the latest tests. A driver's sessions are its tests."""
        known = [each.parent or each for each in self.workers if each.framework.has_process]
        return known[-1].framework if known else UNTIED

    def workers_of(self, step: Step) -> list[Worker]:
        return [worker for worker in self.workers if step in self.steps[worker.step].lineage()]

    def tests_on_threads(self, process: Process | None, t: float) -> list[str]:
        """What its worker threads were running."""
        threads = (each for each in self.workers if each.header.thread and process and each.process is process)
        spans = (each.activity_at(max(t, each.after_last_mark)).span for each in threads)
        return [name for span in spans if span for name in tests_in(span) or [span.name]]

    def workers_hit_by(self, note: records.Note) -> list[Worker]:
        """Those that are taken to be running, and whose marks it says are lost."""
        lately = self.now - _SECONDS_TO_NOTICE_A_LOSS
        return [
            each
            for each in (self.workers if note.marks_lost else ())
            if not (each.exit or each.has_lost_marks or self.steps[each.step].ended)
            and note.of_step in (None, each.step)
            and note.stream in (None, each.stream.partition("#")[0])
            and not (note.is_recent and each.process and not each.process.outlived(lately))
        ]

    def end_of(self, step: Step) -> float:
        """Or now, while it runs."""
        return step.ended.t if step.ended else self.now

    def is_in(self, process: Process, step: Step) -> bool:
        return step in self.steps[process.step].lineage()

    def _see_process(self, seen: records.ProcessSeen) -> None:
        process = self.live.get(seen.pid)
        if process is None or process.start_tick != seen.start_tick:
            parent = None if seen.parent is None else self.live.get(seen.parent)
            process = Process(seen.pid, seen.start_tick, seen.local_pid, parent, seen.started, "", None, "")
            if last := parent and self.snapshots.latest.processes.get(parent):
                process.parents_threads = last.threads
            self.live[seen.pid] = process
            self._arrivals.append(process)
            if seen.entry:
                self.context.enter(process, seen)
            for step in self.steps[seen.step].lineage():
                if not (step.is_found and seen.name in _HEARTBEAT):
                    step.stir(seen.started)
        process.name, process.cgroup, process.step, process.uid = seen.name, seen.cgroup, seen.step, seen.uid
        process.forked, process.limit = seen.forked, seen.limit
        if process.parent and process.parent.name == "timeout" and process not in self.steps[seen.step].under_timeout:
            self.steps[seen.step].under_timeout.append(process)
        self.saw_python |= process.looks_like_python and (seen.parent is not None or seen.entry is not None)
        process.ours |= self.steps[seen.step].started.run_pid == seen.pid

    def _apply_sample(self, sample: records.Sample) -> None:
        self.now = max(self.now, sample.t)
        while self._arrivals:
            self._assignment.place(self._arrivals.pop(0))
        before = self.snapshots.latest
        processes = dict(before.processes) if sample.processes or sample.gone else before.processes
        for reading in sample.processes:
            read = self.live[reading.pid]
            self._note_reading(read, reading, before, sample.t)
            processes[read] = reading
        for pid, status in sample.gone:
            if process := self.live.pop(pid, None):
                last = processes.pop(process, None)
                if process.entry:
                    self.context.leave(last)
                    self.snapshots.pin("entry")
                forget_its_exit(process)
                self._departed[pid] = process
                if len(self._departed) > _MAX_DEPARTED:
                    del self._departed[next(iter(self._departed))]
                process.gone_at, process.status = sample.t, status if process.status is None else process.status
                if process.is_worker and process.worker and not process.worker.exit:
                    self.snapshots.pin("failure")
        cgroups = before.cgroups if sample.cgroups is None else {each.path: each for each in sample.cgroups}
        snapshot = Snapshot(sample.t, processes, cgroups, sample.host or before.host, sample.host is not None)
        self.snapshots.add(snapshot)
        has_counters = sample.cgroups or sample.host
        if (
            has_counters
            and not self.context.is_blind_between(before.t, sample.t)
            and self.ooms.compare(before, snapshot)
        ):
            own = any(before.counter_of(each) in self.ooms.events[-1].kills for each in before.processes)
            self.snapshots.pin("own kill" if own else "any kill")
        self.cpu_quota = sample.cpu_quota or self.cpu_quota
        if sample.task_limit:
            self.tasks.observe(sample.task_limit, snapshot)
        for pid, counts in sample.thread_faults:
            if (process := self.live.get(pid)) and process.worker:
                process.worker.see_thread_faults(counts)
        if sample.gpus is not None or sample.gpus_polled:
            self.gpus.observe(sample.gpus, sample.gpus_polled, self.processes)
        # A second look settles a test that began while the first was being taken.
        changed = bool(sample.processes or sample.gone or self._assignment.active or sample.cgroups)
        if changed or self._look_again:
            self._note_closest_to_limit(before, snapshot)
            self._assignment.sample(snapshot, sample.since)
            self._update_totals(snapshot)
        self._look_again = changed

    def _note_reading(self, process: Process, reading: ProcessReading, before: Snapshot, t: float) -> None:
        if process.starter:
            follow_helper(process, before.processes.get(process), reading, before.t, t)
        process.cpu_seconds, process.limited = reading.cpu_seconds, max(process.limited, reading.limited or 0)
        process.threads = max(process.threads, reading.threads)
        if reading.size > process.peak:
            process.peak = reading.size
            self.steps[process.step].heaviest.add(process)

    def _note_closest_to_limit(self, before: Snapshot, now: Snapshot) -> None:
        if mark := highest(before, now, self._assignment.active):
            for step in self.steps.values():
                if not step.ended and (step.closest_to_limit is None or mark.fraction > step.closest_to_limit.fraction):
                    step.closest_to_limit = mark

    def _update_totals(self, snapshot: Snapshot) -> None:
        for step in self.steps.values():
            if step.ended:
                continue
            everyone = step.parent is None
            members = {each: now for each, now in snapshot.processes.items() if everyone or self.is_in(each, step)}
            theirs = (reading for process, reading in members.items() if not process.ours)
            # What `run` has reaped is the command's, once that has ended.
            cpu = sum(each.cpu_seconds for each in theirs) + sum(each.reaped_cpu_seconds for each in members.values())
            if members:
                step.count_cpu(cpu + self.context.cpu_of_departed * everyone, snapshot.t)
            step.memory.observe(snapshot, members)
