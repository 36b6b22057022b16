"""The state of a job, brought up to date one record at a time."""

from collections import ChainMap
from collections.abc import Iterable

from msgspec.structs import replace

from civitals.monitor.model import marks, records
from civitals.monitor.model.readings import CpuQuota
from civitals.monitor.timeline.child_usage import Readings, take_sample
from civitals.monitor.timeline.gpus import Gpus
from civitals.monitor.timeline.high_water import highest
from civitals.monitor.timeline.oom_events import OomEvents
from civitals.monitor.timeline.outline import Outline
from civitals.monitor.timeline.processes import History, Process, Snapshot, is_within, memory_of
from civitals.monitor.timeline.steps import Step
from civitals.monitor.timeline.tasks import Tasks
from civitals.monitor.timeline.worker import START_TIME_RESOLUTION, Worker

_MAX_DEPARTED = 1000
_HEARTBEAT = ("sleep", "touch")  # Jenkins runs these beside every step
_RELAY_SECONDS = 0.2  # an inner `run`'s last output reaches the outer one a little after its end
_NEEDS_EXPLAINING = (marks.Refused, marks.RanShort, marks.TimedOut, marks.ForkDied, marks.Interrupted, marks.Printed)


class Job:
    def __init__(self, started: records.JobStarted) -> None:
        self.started = started
        self.now = started.t
        self.steps: dict[str, Step] = {}
        self.workers: list[Worker] = []
        self.sampled_workers: list[Worker] = []  # those that the last sample concerned: ctest has one for each test
        self.outline = Outline(started.t)
        self.history = History()
        self.ooms = OomEvents()
        self.sources: dict[str, str | None] = {}
        self.notes: list[records.Note] = []
        self.offsets: dict[tuple[str, str], int] = {}  # by step and stream
        self.live: dict[int, Process] = {}
        self.saw_python = False
        self.memory: int | None = None
        self.memory_limit: int | None = None
        self.cpu_quota: CpuQuota | None = None
        self.tasks = Tasks()
        self.gpus = Gpus(started.t)
        self._departed: dict[int, Process] = {}  # a poll of the GPUs may still list them
        self._look_again = False
        self._arrivals: list[Process] = []
        self._streams: dict[tuple[str, str], Worker | None] = {}  # `None` for a session inside a test
        self._switches: dict[tuple[str, str], str] = {}  # whose marks each file of several workers is at
        self._workers_by_process: dict[tuple[int, int], Worker] = {}
        self._by_worker: dict[Worker, Readings] = {}
        self._active: dict[Worker, None] = {}  # those with marks since the last sample, in order

    @classmethod
    def replay(cls, recorded: Iterable[records.Record]) -> "Job":
        stream = iter(recorded)
        first = next(stream, None)
        if not isinstance(first, records.JobStarted):
            raise ValueError("it holds no job")
        job = cls(first)
        for record in stream:
            job.apply(record)
        return job

    def apply(self, record: records.Record) -> None:
        match record:
            case records.Marked():
                self.offsets[record.step, record.stream] = record.offset
                for mark in record.marks:
                    self._apply_mark(record, mark)
            case records.Sample():
                self._apply_sample(record)
            case records.ProcessSeen():
                self._see_process(record)
            case records.StepStarted() if record.step not in self.steps:
                outer = self.live.get(record.run_pid)
                self.steps[record.step] = Step(record, self.steps[outer.step] if outer else self.first_step)
            case records.Spawned():
                step = self.steps[record.step]
                step.command_pid = record.local_pid
                for process in self.live.values():  # a tick may have come first
                    self._place_below_run(process, step)
            case records.Stopping():
                self.steps[record.step].stops.append(record)
                self.history.pin("stop")
            case records.StacksTaken():
                self.steps[record.step].stacks.append(record)
            case records.StepEnded():
                step = self.steps[record.step]
                step.ended, self.now = record, max(self.now, record.t)
                if step.command and record.status is not None:
                    step.command.status = record.status
            case records.KernelKill():
                self.ooms.add_logged(record, self.history.latest.t)
                self.history.pin("any kill")
            case records.JournalKill():
                self.ooms.add_journalled(record)
                self.history.pin("any kill")
            case records.Xid():
                self.gpus.add_xid(record)
            case records.GpuTenant():
                self.gpus.tenants[record.pid] = record
            case records.SourceState():
                self.sources[record.source] = record.problem
            case records.Note():
                self.notes.append(record)
            case records.Exited():
                self.processes[record.pid].status = record.status
            case records.Renamed():
                self._rename(record.name)
            case _:
                self.outline.apply(record)

    def _rename(self, name: str) -> None:
        self.outline.named = True
        self.started = replace(self.started, identity=replace(self.started.identity, name=name))
        if step := self.first_step:
            step.started = replace(step.started, name=name)

    @property
    def first_step(self) -> Step | None:
        return next(iter(self.steps.values()), None)

    @property
    def processes(self) -> ChainMap[int, Process]:
        """By pid: the live ones, and those that ended lately."""
        return ChainMap(self.live, self._departed)

    def workers_of(self, step: Step) -> list[Worker]:
        return [worker for worker in self.workers if step in self.steps[worker.step].lineage()]

    def is_in(self, process: Process, step: Step) -> bool:
        return step in self.steps[process.step].lineage()

    def _apply_mark(self, record: records.Marked, mark: marks.Mark) -> None:
        file = record.step, record.stream
        self.now = max(self.now, mark.t)
        if isinstance(mark, marks.Switch):
            self._switches[file] = f"{record.stream}#{mark.to}"
            return
        key = (record.step, self._switches[file]) if file in self._switches else file
        if worker := self._streams.get(key):
            if worker.header.runner == "output" and self._is_anothers_output(worker.step, mark):
                return
            worker.apply(mark)
            self._active[worker] = None
            if isinstance(mark, _NEEDS_EXPLAINING):
                self.history.pin("failure")
        elif isinstance(mark, marks.Header) and key not in self._streams:
            self._streams[key] = self._add_worker(*key, mark)

    def _is_anothers_output(self, step: str, mark: marks.Mark) -> bool:
        """That of a test which a probe follows, or of a `run` inside this one."""
        if isinstance(mark, marks.Running) and not mark.ids:
            return False
        probed = (each for each in self._by_worker if not each.is_outside and not _is_below_ctest(each.process))
        return self._has_inner_step(step, mark.t) or any(each.activity_at(mark.t).span for each in probed)

    def _has_inner_step(self, step: str, t: float) -> bool:
        inner = (each for each in self.steps.values() if each.parent is self.steps[step] and each.started.t <= t)
        return any(each.ended is None or t < each.ended.t + _RELAY_SECONDS for each in inner)

    def _add_worker(self, step: str, stream: str, header: marks.Header) -> Worker | None:
        worker = Worker(header, step, stream, f"main{len(self.workers) + 1}" if self.workers else "main")
        above = (self._workers_by_process.get(entry) for entry in header.lineage[1:])
        worker.parent = parent = next(filter(None, above), None)
        in_a_test = parent and parent.activity_at(header.t).phase in ("setup", "call", "teardown")
        if parent and in_a_test and (not parent.is_outside or header.runner == "mark"):
            return None  # a session that a test started is part of that test
        if header.lineage and worker.is_outside and header.runner != "mark" and self._has_inner_step(step, self.now):
            return None
        for identity in header.lineage[:1]:
            other = self._workers_by_process.get(identity)
            if other and header.runner == "ctest" and not other.is_outside:  # it still tells how the process ended
                worker.is_superseded, other.parent = True, worker
                break
            if other and worker.is_outside and not other.exit:
                return None  # what is known from inside the process is better
            if other and other.is_outside:
                other.process = None
                if not worker.is_outside:  # or it is the same program's next round
                    other.is_superseded, worker.parent = True, other
            self._workers_by_process[identity] = worker
            for process in list(self.live.values()):
                below = worker.is_outside and not process.worker and process.parent and process.parent.worker is worker
                if below or (process.local_pid, process.start_tick) == identity:
                    self._place(process)
        self.workers.append(worker)
        return worker

    def _see_process(self, seen: records.ProcessSeen) -> None:
        process = self.live.get(seen.pid)
        if process is None or process.start_tick != seen.start_tick:
            parent = None if seen.parent is None else self.live.get(seen.parent)
            process = Process(seen.pid, seen.start_tick, seen.local_pid, parent, seen.started, "", None, "")
            self.live[seen.pid] = process
            self._arrivals.append(process)
            if seen.entry:
                self.outline.enter(process, seen)
            for step in self.steps[seen.step].lineage():
                if not (step.is_found and seen.name in _HEARTBEAT):
                    step.stir(seen.started)
        process.name, process.cgroup, process.step, process.uid = seen.name, seen.cgroup, seen.step, seen.uid
        if process.parent and process.parent.name == "timeout" and process not in self.steps[seen.step].under_timeout:
            self.steps[seen.step].under_timeout.append(process)
        self.saw_python |= process.looks_like_python and (seen.parent is not None or seen.entry is not None)
        process.ours |= self.steps[seen.step].started.run_pid == seen.pid

    def _place_below_run(self, process: Process, step: Step) -> None:
        """Of the children of `run`, one is the command and the rest are helpers."""
        if process.parent and process.parent.pid == step.started.run_pid:
            if step.command_pid == process.local_pid:
                step.command = process
            else:
                process.ours |= step.command_pid is not None or process.started + START_TIME_RESOLUTION < step.started.t

    def _place(self, process: Process) -> None:
        """Decides whom a process works for. The marks up to its start are in by now."""
        self._place_below_run(process, self.steps[process.step])
        if worker := self._workers_by_process.get((process.local_pid, process.start_tick)):
            process.worker, process.starter, worker.process = worker, None, process
            return
        worker = process.parent.worker if process.parent else None
        if (
            process.parent is None and not process.ours and not process.entry
        ):  # an orphan can be placed if one worker was busy
            window = process.started, process.started + START_TIME_RESOLUTION
            busy = [each for each in self._by_worker if any(each.attempts_between(*window))]
            worker = busy[0] if len(busy) == 1 else None
        if worker:
            process.worker, process.starter = worker, worker.starter_of(process)

    def _apply_sample(self, sample: records.Sample) -> None:
        self.now = max(self.now, sample.t)
        while self._arrivals:
            self._place(self._arrivals.pop(0))
        before = self.history.latest
        processes = dict(before.processes) if sample.processes or sample.gone else before.processes
        for reading in sample.processes:
            processes[self.live[reading.pid]] = reading
        for pid, status in sample.gone:
            if process := self.live.pop(pid, None):
                last = processes.pop(process, None)
                if process.entry:
                    self.outline.leave(last)
                    self.history.pin("entry")
                self._departed[pid] = process
                if len(self._departed) > _MAX_DEPARTED:
                    del self._departed[next(iter(self._departed))]
                process.gone_at, process.status = sample.t, status if process.status is None else process.status
                if process.is_worker and process.worker and not process.worker.exit:
                    self.history.pin("failure")
        cgroups = before.cgroups if sample.cgroups is None else {each.path: each for each in sample.cgroups}
        snapshot = Snapshot(sample.t, processes, cgroups, sample.host or before.host, sample.host is not None)
        self.history.add(snapshot)
        if not self.outline.is_blind_between(before.t, snapshot.t) and self.ooms.compare(before, snapshot):
            own = any(before.counter_of(each) in self.ooms.events[-1].kills for each in before.processes)
            self.history.pin("own kill" if own else "any kill")
        self.cpu_quota = sample.cpu_quota or self.cpu_quota
        if sample.task_limit:
            self.tasks.observe(sample.task_limit, snapshot)
        for pid, faults in sample.thread_faults:
            if (process := self.live.get(pid)) and process.worker:
                process.worker.see_thread_faults(faults)
        if sample.gpus is not None or sample.gpus_polled:
            self.gpus.observe(sample.gpus, sample.gpus_polled, self.processes)
        # A second look settles a test that began while the first was being taken.
        changed = bool(sample.processes or sample.gone or self._active or sample.cgroups)
        if changed or self._look_again:
            self._raise_high_water(before, snapshot)
            self._sample_workers(snapshot, sample.since)
            self._update_totals(snapshot)
        self._look_again = changed

    def _raise_high_water(self, before: Snapshot, now: Snapshot) -> None:
        if mark := highest(before, now, self._active):
            for step in self.steps.values():
                if not step.ended and (step.high_water is None or mark.fraction > step.high_water.fraction):
                    step.high_water = mark

    def _sample_workers(self, snapshot: Snapshot, since: float) -> None:
        by_worker: dict[Worker, Readings] = {}
        for process, reading in snapshot.processes.items():
            if process.worker and not (process.name == "civitals" and process.worker.header.runner == "mark"):
                by_worker.setdefault(process.worker, {})[process] = reading
                outer = process.worker.parent
                if outer and outer.is_outside and not outer.is_superseded:  # its test includes that whole session
                    by_worker.setdefault(outer, {})[process] = reading
        self.sampled_workers = [*{**self._active, **by_worker, **self._by_worker}]
        for worker in {**self._active, **by_worker}:
            take_sample(worker, self._by_worker.get(worker, {}), by_worker.get(worker, {}), since)
        self._by_worker, self._active = by_worker, {}

    def _update_totals(self, snapshot: Snapshot) -> None:
        for step in self.steps.values():
            if step.ended:
                continue
            everyone = step.parent is None
            members = {each: now for each, now in snapshot.processes.items() if everyone or self.is_in(each, step)}
            theirs = [reading for process, reading in members.items() if not process.ours]
            # What `run` has reaped is the command's, once that has ended.
            cpu = sum(each.cpu_seconds for each in theirs) + sum(each.reaped_cpu_seconds for each in members.values())
            if members:
                step.count_cpu(cpu + self.outline.cpu_of_departed * everyone, snapshot.t)
            memory = memory_of(theirs) if theirs else None
            if memory is not None:
                step.peak_memory = max(step.peak_memory or 0, memory)
            if everyone:
                self.memory = memory
        for cgroup in snapshot.cgroups.values():
            tighter = cgroup.limit is not None and (self.memory_limit is None or cgroup.limit < self.memory_limit)
            if tighter and any(is_within(process.cgroup, cgroup.path) for process in snapshot.processes):
                self.memory_limit = cgroup.limit


def _is_below_ctest(process: Process | None) -> bool:
    """What such a process prints goes to ctest, which runs other tests beside it."""
    while process and process.name not in ("ctest", "ctest3"):
        process = process.parent
    return process is not None
