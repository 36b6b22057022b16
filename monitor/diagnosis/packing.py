"""Keeps a large job's timeline small: `run` lives inside the job's memory limit.

A test that has had all its samples gets its final figures, and is packed with its neighbours. This goes by the
records alone, so a recording still replays to the same report.
"""

from collections.abc import Iterable

from civitals.monitor import faults
from civitals.monitor.diagnosis.figures.attempts import bare_results, measured_results
from civitals.monitor.diagnosis.figures.gpu import GpuFigures
from civitals.monitor.diagnosis.figures.results import packed_results
from civitals.monitor.diagnosis.figures.shared_work import shared_until, shared_work
from civitals.monitor.model import records
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.worker import Worker

FROM_MARKS = 20_000  # about 5,000 tests; a smaller job is kept as it is
MARKS_BETWEEN_LOOKS = 1000
BLOCK = 256
_SMALLEST_BLOCK = 4
_LATEST_LEFT = 8  # a late mark may still concern them
_SECONDS_TO_SETTLE = 0.5  # until a GPU's poll and a helper's growth are in


class Packer:
    def __init__(self, job: Job) -> None:
        self.job = job
        self._marks_to_next_look = FROM_MARKS
        self._waiting: dict[Worker, GpuFigures | None] = {}
        self._has_failed = False

    def apply(self, record: records.Record) -> None:
        self.job.apply(record)
        if isinstance(record, records.Marked):
            self._marks_to_next_look -= len(record.marks)
        elif isinstance(record, records.Sample) and not self._has_failed:
            for worker in self.job.sampled_workers:
                self._waiting.setdefault(worker)
            if self._marks_to_next_look <= 0:
                self._marks_to_next_look, self._has_failed = MARKS_BETWEEN_LOOKS, True
                with faults.guard(f"the tests of job {self.job.started.id} could not be packed"):
                    self._look(record.t - _SECONDS_TO_SETTLE)
                    self._has_failed = False

    def _look(self, settled_at: float) -> None:
        for worker in list(self._waiting):
            ended_at = worker.exit.t if worker.exit else worker.process and worker.process.gone_at
            is_over = bool(ended_at and ended_at < settled_at)
            left = 0 if is_over and worker.exit else _LATEST_LEFT
            smallest = _SMALLEST_BLOCK if is_over else BLOCK
            attempts, bare = worker.attempts, worker.without_figures
            ready = len(bare) - left if is_over else min(len(bare) - left, bare.count_before(settled_at))
            while (number := min(BLOCK, ready - bare.packed)) >= smallest:
                bare.pack(number, packed_results(bare_results(self.job, worker, bare.recent[:number])))
            ready = min(len(attempts) - left, worker.settled, attempts.count_before(settled_at) - (not is_over))
            while (number := min(BLOCK, ready - attempts.packed)) >= smallest:
                self._pack(worker, number)
            if is_over:
                del self._waiting[worker]

    def _pack(self, worker: Worker, number: int) -> None:
        recent, gpus, blocks = worker.attempts.recent, self._waiting[worker], worker.attempts.packed // BLOCK
        if gpus is None or not blocks & (blocks - 1):  # the size of its context takes long to find, and soon settles
            gpus = self._waiting[worker] = GpuFigures(self.job.gpus, worker)
        until = recent[number].start if number < len(recent) else worker.after_last_mark
        tests, shared = [each for each in recent[:number] if not each.sharers], shared_work(worker, until)
        results = packed_results(measured_results(self.job, worker, tests, self.job.now, gpus, shared))
        del tests, shared  # or they would seem to be in use
        worker.pack(number, until, results, shared_until(worker, until))


def replay(recorded: Iterable[records.Record]) -> Packer:
    stream = iter(recorded)
    first = next(stream, None)
    if not isinstance(first, records.JobStarted):
        raise ValueError("it holds no job")
    packer = Packer(Job(first))
    for record in stream:
        packer.apply(record)
    return packer
