"""One job under an agent: reads its sources each tick, and turns what they give into records."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from civitals.monitor.agent.alarms import MemoryAlarm, StallAlarm
from civitals.monitor.agent.gpus import Tenancy
from civitals.monitor.agent.health import Health
from civitals.monitor.agent.journal import Journal
from civitals.monitor.model import records
from civitals.monitor.model.marks import ThreadFaults
from civitals.monitor.model.messages import Begin, Notice
from civitals.monitor.model.readings import CgroupReading, GpuPoll, HostReading, ProcessReading
from civitals.monitor.model.report import JobSummary
from civitals.monitor.sources.cgroups import CgroupSource
from civitals.monitor.sources.mark_files import MarkFiles
from civitals.monitor.sources.process import Stat
from civitals.monitor.sources.process_tree import MAX_PROCESSES, Changes, ProcessTree

_THREADS_STEP_BYTES = 512 << 10
Event = records.KernelKill | records.JournalKill | records.Xid


class MachineReadings(NamedTuple):
    """What all jobs share in one tick."""

    host: HostReading | None
    gpus: GpuPoll | None
    events: list[Event]
    problems: dict[str, str | None]


@dataclass
class _OpenStep:
    marks: MarkFiles
    notify: Callable[[Notice], None]
    stall_alarm: StallAlarm = field(default_factory=StallAlarm)


class WatchedJob:
    def __init__(self, journal: Journal, owner: int, read_environments: bool, tenancy: Tenancy) -> None:
        self.journal = journal
        self.job = journal.job
        self.owner = owner
        self.health = Health()
        self.dropped_marks = 0
        self._tree = ProcessTree(self.job.started.id, read_environments)
        self._cgroups = CgroupSource()
        self._tenancy = tenancy
        self._steps: dict[str, _OpenStep] = {}
        self._memory_alarm = MemoryAlarm()
        self._sample = records.Sample(0.0, 0.0)
        self._seen: list[records.ProcessSeen] = []
        self._last_cgroups: list[CgroupReading] | None = None
        self._last_gpus: GpuPoll | None = None
        self._left_by_last_agent = set(self.job.live)

    def begin_step(self, begin: Begin, run_pid: int, marks_folder: int, notify: Callable[[Notice], None]) -> None:
        offsets = {stream: offset for (step, stream), offset in self.job.offsets.items() if step == begin.step}
        self._steps[begin.step] = _OpenStep(MarkFiles(begin.step, marks_folder, offsets), notify)
        self.journal.add(
            records.StepStarted(
                begin.t, begin.step, begin.identity.name, run_pid, begin.probe, begin.time_limit, begin.settings
            )
        )
        self._tree.add_root(run_pid, begin.step)

    def observe(self, arrivals: list[tuple[int, Stat]], thorough: bool) -> bool:
        """The first half of a tick; says whether a process ended or an OOM counter moved.

        Processes are read before the OOM counters, so that a tick with no kill in it shows them alive.
        """
        since = time.monotonic()
        changes = self.health.read("processes", lambda: self._read_processes(arrivals, thorough)) or Changes()
        if self._left_by_last_agent:
            changes.gone += [(pid, None) for pid in self._left_by_last_agent if pid not in self._tree]
            self._left_by_last_agent = set()
        self._seen = changes.seen
        self._sample = sample = records.Sample(
            round(time.monotonic(), 6), round(since, 6), changes.readings, changes.gone
        )
        sample.thread_faults = self._read_thread_faults(changes.readings)
        cgroups = self.health.read("cgroup", lambda: self._read_cgroups(bool(changes.seen), thorough))
        if cgroups is None or cgroups == self._last_cgroups:
            return bool(changes.gone)
        counted = [each.oom_kills for each in cgroups] != [each.oom_kills for each in self._last_cgroups or ()]
        sample.cgroups = self._last_cgroups = cgroups
        return counted or bool(changes.gone)

    def _read_processes(self, arrivals: list[tuple[int, Stat]], thorough: bool) -> Changes:
        self._tree.admit(arrivals)
        return self._tree.read(thorough)

    def _read_thread_faults(self, readings: list[ProcessReading]) -> list[tuple[int, ThreadFaults]]:
        """Of workers in which tests have left threads running, once their size has moved."""
        found = []
        for reading in readings:
            process = self.job.live.get(reading.pid)
            last = (
                process.worker.balance.background.latest if process and process.worker and process.is_worker else None
            )
            if last and last.threads and abs(reading.size - last.memory) >= _THREADS_STEP_BYTES:
                found.append((reading.pid, self._tree.thread_faults(reading, last)))
        return found

    def _read_cgroups(self, members_changed: bool, thorough: bool) -> list[CgroupReading]:
        if members_changed:
            self._cgroups.follow(self._tree.memberships())
        if thorough:
            self._sample.cpu_quota = self._cgroups.read_cpu_quota()
            if (tasks := self._cgroups.read_task_limit()) != self.job.tasks.limit:
                self._sample.task_limit = tasks
        return self._cgroups.read_memory(thorough)

    def record(self, machine: MachineReadings, thorough: bool, ending: str | None = None) -> None:
        """The second half. Marks are read last, so that none of a dead process's is missed."""
        sample, add = self._sample, self.journal.add
        sample.host = machine.host
        poll, last = machine.gpus, self._last_gpus
        if poll != last:
            self._last_gpus, sample.gpus_polled = poll, (poll.since, poll.t) if poll else None
            if not (poll and last and poll.devices == last.devices):
                sample.gpus = poll.devices if poll else []
        marks = self.health.read("marks", lambda: self._read_marks(ending)) or []
        earlier = [each for each in marks if each.marks[0].t <= sample.t]
        later = [each for each in marks if each.marks[0].t > sample.t]
        departed = [process.worker for pid, _ in sample.gone if (process := self.job.live.get(pid))]
        in_order: list[records.Record] = [*self._seen, *earlier, *machine.events, sample, *later]
        for record in in_order:
            add(record)
        for tenant in self._tenancy.update(poll, thorough) if poll and (sample.gpus or thorough) else ():
            add(tenant)
        for worker in departed:
            if worker and worker.process and worker.process.gone_at and worker.step in self._steps:
                self._steps[worker.step].marks.retire(worker.stream)
        if (sample.cgroups or sample.host) and (notice := self._memory_alarm.check(self.job)):
            next(reversed(self._steps.values())).notify(notice)
        if thorough:
            self._keep_house(machine)
        if thorough or machine.events:
            self.journal.flush()

    def _read_marks(self, ending: str | None) -> list[records.Marked]:
        marks = []
        for step, each in self._steps.items():
            marks += (each.marks.read_to_the_end if step == ending else each.marks.read)(self._sample.t)
        return marks

    def _keep_house(self, machine: MachineReadings) -> None:
        for source, problem in (self.health.problems | machine.problems).items():
            if self.job.sources.get(source, "") != problem:
                self.journal.add(records.SourceState(source, problem))
        if self._tree.overflowed:
            self._note(f"The job had more than {MAX_PROCESSES} processes at once; the rest were not sampled.")
        for step, each in self._steps.items():
            if each.marks.dropped:
                self._note("Some of the probe's marks were malformed and were dropped.", marks_lost=True)
                self.dropped_marks, each.marks.dropped = self.dropped_marks + each.marks.dropped, 0
            if each.marks.over_limit:
                self._note("The probe's marks passed their limit; later tests are missing.", marks_lost=True)
            if each.marks.out_of_space():
                self._note("The data folder's disk was full, so tests may be missing.", marks_lost=True)
            if notice := each.stall_alarm.check(self.job, self.job.steps[step]):
                each.notify(notice)

    def _note(self, text: str, marks_lost: bool = False) -> None:
        if all(note.text != text for note in self.job.notes):
            self.journal.add(records.Note(text, marks_lost))

    def is_open(self, step: str) -> bool:
        return step in self._steps

    def end_step(self, ended: records.StepEnded) -> None:
        if self._steps[ended.step].marks.ends_mid_line():
            self._note("The probe could not write all of its marks, so tests may be missing.", marks_lost=True)
        self.journal.add(ended)
        self.journal.flush(last_chance=True)
        self._steps.pop(ended.step).marks.close()

    def close(self, summary: JobSummary | None) -> None:
        self.journal.close(summary)
        self._tree.close()
        self._cgroups.close()
        while self._steps:
            self._steps.popitem()[1].marks.close()
