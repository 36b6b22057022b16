"""Records one job and gives its verdicts. `run`, the daemon and the portable path all drive this."""

import math
import threading
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from civitals.monitor import faults
from civitals.monitor.diagnosis.history_findings import with_history
from civitals.monitor.diagnosis.live import stack_target
from civitals.monitor.diagnosis.report import diagnose_packed
from civitals.monitor.errors import UserError
from civitals.monitor.model import records
from civitals.monitor.model.history import BASELINE_FILE, MAX_BASELINE_BYTES
from civitals.monitor.model.marks import Header
from civitals.monitor.model.protocol import Begin, Notice, Stalled, StepRecord
from civitals.monitor.model.report import JobSummary, Report
from civitals.monitor.recorder.alarms import MemoryAlarm, StallAlarm
from civitals.monitor.recorder.history_update import NOTHING, HistoryUpdate
from civitals.monitor.recorder.options import Options
from civitals.monitor.recorder.record_log import RecordLog
from civitals.monitor.recorder.samplers import Sampler
from civitals.monitor.sources.mark_files import MarkFiles, in_order
from civitals.monitor.sources.marks_quota import MarksQuota
from civitals.monitor.store.catalog import Catalog
from civitals.monitor.timeline.worker import Process

TICK_SECONDS = 0.1
THOROUGH_SECONDS = 1.0  # the host, the kernel log, limits, and a commit of the recording
_HISTORY_SECONDS, _HURRIED_SECONDS = 3.0, 0.3  # for earlier jobs; less when the log is about to be closed


@dataclass
class OpenStep:
    stall_alarm: StallAlarm
    marks: MarkFiles | None
    notify: Callable[[Notice], None] | None = None  # its `run`, unless that was talking to an earlier daemon
    wants_curves: bool = False
    ending: bool = False


class JobRecorder:
    """Whoever calls it from several threads holds `lock`, which is this job's alone."""

    def __init__(
        self,
        log: RecordLog,
        sampler: Sampler,
        catalog: Catalog,
        options: Options,
        of_the_user: MarksQuota | None = None,
    ) -> None:
        self.lock = threading.RLock()
        self.log, self.job, self.owner = log, log.job, log.owner
        self.steps: dict[str, OpenStep] = {}
        self.dropped_marks = 0
        self.stalled: list[Process] = []  # with no `run` to take their stacks
        self._sampler, self._catalog, self._options = sampler, catalog, options
        self._quota = MarksQuota(options.max_marks_bytes, "a job", of_the_user)
        self._memory_alarm = MemoryAlarm()
        self._wishes: dict[str, tuple[bytes, bool]] = {}  # of a step that has ended: its baseline, and curves

    def open_step(self, step: str, marks_folder: int | Path | None, shared: bool = False) -> OpenStep:
        offsets = {stream: offset for (its_step, stream), offset in self.job.offsets.items() if its_step == step}
        marks = None if marks_folder is None else MarkFiles(step, marks_folder, offsets, shared, self._quota)
        opened = self.steps[step] = OpenStep(StallAlarm(self._options.stall_seconds), marks)
        return opened

    def begin_step(
        self, begin: Begin, run_pid: int, marks_folder: int | Path, notify: Callable[[Notice], None] | None = None
    ) -> None:
        opened, name = self.open_step(begin.step, marks_folder), begin.identity.name
        opened.notify, opened.wants_curves = notify, begin.wants_curves
        self.log.add(
            records.StepStarted(begin.t, begin.step, name, run_pid, begin.probe, begin.time_limit, begin.settings)
        )
        self.learn(name if begin.named else None, begin.ci_time_limit)

    def learn(self, name: str | None, time_limit: records.TimeLimit | None) -> None:
        """A workflow's variables reach its steps, but not the hook that came before them."""
        context = self.job.context
        if name and context.found and not context.named:
            self.log.add(records.Renamed(name))
        if time_limit and (context.time_limit is None or context.time_limit.seconds != time_limit.seconds):
            self.log.add(time_limit)

    def require_open(self, step: str) -> OpenStep:
        if step not in self.steps:
            raise UserError("that step has ended")
        return self.steps[step]

    def take(self, record: StepRecord) -> None:
        """A `run` that has found its daemon again tells it everything once more."""
        if isinstance(record, records.Note):
            self.log.note(record)
        elif record not in (*self.job.steps[record.step].stops, *self.job.steps[record.step].stacks):
            self.log.add(record)
            if isinstance(record, records.StacksTaken):
                self._tell_of_stalls(record.step)

    def _tell_of_stalls(self, step: str) -> None:
        opened = self.steps.get(step)
        if opened and opened.notify and not self.job.steps[step].stops:
            with faults.guard("a stall could not be described"):
                for line in opened.stall_alarm.lines(self.job):
                    opened.notify(line)

    def tick(self, thorough: bool, ending: str | None = None) -> bool:
        """Says whether the timeline has changed.

        Marks are read last, so that none of a dead process's is missed. Those of an `ending` step are read whole.
        """
        seen, sample, events, afterwards = self._sampler.sample(thorough)
        marks = []
        with faults.guard("the marks could not be read"):  # the sample has news that no later one repeats
            marks = self.read_marks(ending, sample.t)
        if not (thorough or marks or seen or events or afterwards) and sample.is_empty:
            self.log.put_off(sample)
            return False
        earlier = bisect_right(marks, sample.t, key=_begins_at)
        departed = [process.worker for pid, _ in sample.gone if (process := self.job.live.get(pid))]
        for record in chain(seen, marks[:earlier], events, [sample], marks[earlier:], afterwards):
            self.log.add(record)
        for worker in departed:
            opened = worker and worker.process and worker.process.gone_at and self.steps.get(worker.step)
            if worker and opened and opened.marks:
                opened.marks.retire(worker.stream)
        if sample.cgroups or sample.host:
            notify = next((each.notify for each in reversed(self.steps.values()) if each.notify), None)
            if notify and (notice := self._memory_alarm.check(self.job)):
                notify(notice)
        for step, opened in self.steps.items() if thorough else ():
            self._note_trouble_with_marks(opened)
            self._check_for_stalls(step, opened)
        if thorough or events or (marks and self.log.is_due):
            self.log.flush()
        return True

    def read_marks(self, ending: str | None, split_at: float = math.inf) -> list[records.Marked]:
        marks = []
        for step, each in self.steps.items():
            if each.marks and step == ending:
                marks += each.marks.read_to_the_end(split_at, self._options.catch_up_seconds)
            elif each.marks:
                marks += each.marks.read(split_at)
        for batch in marks:
            if isinstance(batch.marks[0], Header):
                self._sampler.identify(batch.marks[0])
        return marks and in_order(marks)

    def _note_trouble_with_marks(self, opened: OpenStep, is_last: bool = False) -> None:
        if marks := opened.marks:
            self.dropped_marks, marks.dropped = self.dropped_marks + marks.dropped, 0
            for note in marks.take_notes(is_last):
                self.log.note(note)

    def _check_for_stalls(self, name: str, opened: OpenStep) -> None:
        step = self.job.steps[name]
        if (opened.notify or step.is_found) and (stalled := opened.stall_alarm.check(self.job, step)):
            if opened.notify:
                opened.notify(Stalled([*map(stack_target, stalled)]))
            else:
                self.stalled = [each for each in stalled if each.step == name or self._is_out_of_runs_reach(each)]

    def _is_out_of_runs_reach(self, process: Process) -> bool:
        run = self.job.live.get(self.job.steps[process.step].started.run_pid)
        return run is not None and run.container != process.container

    def _wishes_of(self, step: str) -> tuple[bytes, bool]:
        opened = self.steps.get(step)
        if opened is None or opened.marks is None or self.job.steps[step].is_found:
            return self._wishes.pop(step, (b"", False))
        return opened.marks.read_whole(BASELINE_FILE, MAX_BASELINE_BYTES), opened.wants_curves

    def end_step(self, ended: records.StepEnded) -> None:
        if self.job.steps[ended.step].is_found:  # a `run` that is still there gives its own verdict
            for step in [each for each in self.steps if each != ended.step]:
                self.end_step(records.StepEnded(ended.t, step, None))
        self._wishes[ended.step] = self._wishes_of(ended.step)
        self._note_trouble_with_marks(self.steps[ended.step], is_last=True)
        self.log.add(ended)
        self.log.flush(last_chance=True)
        if marks := self.steps.pop(ended.step).marks:
            marks.close()

    def report(self, name: str) -> Report:
        """Of a step that has ended, or is being stopped. It takes the lock itself, but not while it reads history."""
        with self.lock:
            job, step, (baseline, with_curves) = self.job, self.job.steps[name], self._wishes_of(name)
            report, has_ended = diagnose_packed(job, step, with_curves), step.ended is not None
        history = HistoryUpdate(self._catalog, job.started, self.owner)
        compared = records.Compared(
            name, history.compare(report, baseline, _HISTORY_SECONDS if has_ended else _HURRIED_SECONDS)
        )
        with self.lock:
            if compared.comparison != NOTHING:
                report = with_history(job, step, report, compared)
                if has_ended:
                    self.log.add(compared)
        if has_ended and step is job.first_step:
            history.save(report)
        return report

    def close(self, summary: JobSummary | None) -> None:
        self._quota.give_back()
        self.log.close(summary)
        self._sampler.close()
        for marks in filter(None, (self.steps.pop(each).marks for each in list(self.steps))):
            marks.close()


def _begins_at(batch: records.Marked) -> float:
    return batch.marks[0].t
