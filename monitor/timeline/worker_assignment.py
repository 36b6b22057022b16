"""A job's workers: whose each mark is, and whom each process works for."""

from msgspec.structs import replace

from civitals.monitor.frameworks import FRAMEWORKS, framework_of
from civitals.monitor.frameworks.framework import UNPROBED
from civitals.monitor.model import marks, records
from civitals.monitor.model.report import TEST_PHASES
from civitals.monitor.timeline.child_usage import Readings, take_sample
from civitals.monitor.timeline.snapshots import Snapshot
from civitals.monitor.timeline.steps import Step
from civitals.monitor.timeline.worker import START_TIME_RESOLUTION, Process, Worker

_DRIVERS = {name for each in FRAMEWORKS.values() for name in each.drivers}
_LISTING_SECONDS, _MAX_SESSIONS = 2.0, 500
_RELAY_SECONDS = 0.2  # an inner `run`'s last output reaches the outer one a little after its end


class WorkerAssignment:
    def __init__(self, steps: dict[str, Step], live: dict[int, Process]) -> None:
        """The job keeps `steps` and `live` up to date."""
        self.workers: list[Worker] = []
        self.sampled: list[Worker] = []
        self.active: dict[Worker, None] = {}  # those with marks since the last sample, in order
        self._steps = steps
        self._live = live
        self._streams: dict[tuple[str, str], Worker | None] = {}  # `None` for a session inside a test
        self._switches: dict[tuple[str, str], str] = {}  # whose marks each file of several workers is at
        self._workers_by_process: dict[tuple[int, int], Worker] = {}
        self._by_worker: dict[Worker, Readings] = {}

    def probed_worker_of(self, record: records.Marked) -> Worker | None:
        """If all of those marks are one probe's, and so need no sorting out. Nearly all are."""
        file = record.step, record.stream
        worker = self._streams.get(file)
        if worker is None or worker.is_outside or file in self._switches or marks.Switch in map(type, record.marks):
            return None
        self.active[worker] = None
        return worker

    def apply(self, record: records.Marked, mark: marks.Mark, now: float) -> bool:
        """Says whether a worker took the mark."""
        file = record.step, record.stream
        if isinstance(mark, marks.Switch):
            self._switches[file] = f"{record.stream}#{mark.to}"
            return False
        key = (record.step, self._switches[file]) if file in self._switches else file
        if worker := self._streams.get(key):
            is_news = self._is_beyond_the_probes(mark) and not self._has_inner_step(worker.step, mark.t)
            if worker.framework is UNPROBED and not is_news and self._is_of_a_probed_session(mark):
                return False
            if not (worker.framework.has_process or is_news) and self._is_anothers_output(worker.step, mark):
                return False
            worker.apply(mark)
            self.active[worker] = None
            return True
        if isinstance(mark, marks.Header) and key not in self._streams:
            self._streams[key] = self._add_worker(*key, mark, now)
        return False

    def _is_beyond_the_probes(self, mark: marks.Mark) -> bool:
        """Of the probes, only Python's marks a full disk, or the end of the descriptors."""
        if not (isinstance(mark, marks.Printed) and mark.kind == "exhausted" and mark.ids):
            return False
        return all(each.is_outside or each.framework.has_a_heap for each in self.workers[-_MAX_SESSIONS:])

    def _is_anothers_output(self, step: str, mark: marks.Mark) -> bool:
        """That of a test which a probe follows, or of a `run` inside this one."""
        if isinstance(mark, marks.Running) and not mark.ids:
            return False
        if isinstance(mark, marks.Printed) and mark.in_passing:
            return self._has_inner_step(step, mark.t)
        probed = (each for each in self._by_worker if not each.is_outside and not _is_below_a_driver(each.process))
        return self._has_inner_step(step, mark.t) or any(each.activity_at(mark.t).span for each in probed)

    def _is_of_a_probed_session(self, mark: marks.Mark) -> bool:
        """It lists its failures after its last mark. If the probe saw none of them, the list is news."""
        if not isinstance(mark, marks.Concluded | marks.Printed | marks.Tally):
            return False
        since = mark.t - _LISTING_SECONDS
        lately = [
            each
            for each in self.workers[-_MAX_SESSIONS:]
            if not each.is_outside
            and (
                each.last_mark_at > since
                or any(it and it.outlived(since) for it in (each.process, each.parent and each.parent.process))
            )
        ]
        unlisted = [each for each in lately if not each.is_listed]
        if isinstance(mark, marks.Tally):
            for each in unlisted:
                each.is_listed = each.exit is not None
        if any(each.has_failures or not each.exit for each in unlisted):
            return True
        if unlisted and not any(each.attempts for each in unlisted):
            return True  # its errors were in collection
        # The totals may have been those of a session inside a failed test.
        names = {
            _short(each) for each in ([mark.id] if isinstance(mark, marks.Concluded) else getattr(mark, "ids", ()))
        }
        failed = (it for each in lately if each.has_failures for it in each.attempts.failed())
        return bool(names) and any(_short(each.name) in names for each in failed)

    def _has_inner_step(self, step: str, t: float) -> bool:
        inner = (each for each in self._steps.values() if each.parent is self._steps[step] and each.started.t <= t)
        return any(each.ended is None or t < each.ended.t + _RELAY_SECONDS for each in inner)

    def _add_worker(self, step: str, stream: str, header: marks.Header, now: float) -> Worker | None:
        if self._steps[step].is_found and (known := self._nearest_process(header)) and known.container:
            step = known.step  # a container's marks go to the spool, even if a `run` has started it
        name = "worker" if framework_of(header.framework).has_a_heap else "main"
        worker = Worker(header, step, stream, f"{name}{len(self.workers) + 1}" if self.workers else "main")
        above = (self._workers_by_process.get(entry) for entry in header.lineage[0 if header.thread else 1 :])
        worker.parent = parent = next(filter(None, above), None)
        in_a_test = parent and parent.activity_at(header.t).phase in TEST_PHASES
        if parent and in_a_test and (not parent.is_outside or worker.framework.is_script):
            return None  # a session that a test started is part of that test
        if header.lineage and worker.is_outside and not worker.framework.is_script and self._has_inner_step(step, now):
            return None
        if header.thread:  # the process stays its main thread's, since no sample tells the threads apart
            worker.process = self._nearest_process(replace(header, lineage=header.lineage[:1]))
        for identity in () if header.thread else header.lineage[:1]:
            other = self._workers_by_process.get(identity)
            if other and worker.framework.drivers and not other.is_outside:  # it still tells how the process ended
                worker.is_superseded, other.parent = True, worker
                break
            if other and worker.is_outside and not other.exit:
                return None  # what is known from inside the process is better
            if other and other.is_outside:
                other.process = None
                if not worker.is_outside:  # or it is the same program's next round
                    other.is_superseded, worker.parent = True, other
            self._workers_by_process[identity] = worker
            for process in list(self._live.values()):
                below = worker.is_outside and not process.worker and process.parent and process.parent.worker is worker
                if below or (process.local_pid, process.start_tick) == identity:
                    self.place(process)
        self.workers.append(worker)
        return worker

    def _nearest_process(self, header: marks.Header) -> Process | None:
        live = {(each.local_pid, each.start_tick): each for each in self._live.values()}
        return next(filter(None, map(live.get, header.lineage)), None)

    def place(self, process: Process) -> None:
        """Decides whom a process works for. The marks up to its start are in by now."""
        place_below_run(process, self._steps[process.step])
        if worker := self._workers_by_process.get((process.local_pid, process.start_tick)):
            process.worker, process.starter, worker.process = worker, None, process
            return
        worker = process.parent.worker if process.parent else None
        if process.parent is None and not process.ours and not process.entry:
            # An orphan can be placed if one worker was busy.
            window = process.started, process.started + START_TIME_RESOLUTION
            busy = [each for each in self._by_worker if any(each.attempts_between(*window))]
            is_beside = len(busy) == 1 and process.container in (None, busy[0].process and busy[0].process.container)
            worker = busy[0] if is_beside else None
        if worker:
            process.worker, process.starter = worker, worker.starter_of(process)

    def sample(self, snapshot: Snapshot, since: float) -> None:
        by_worker: dict[Worker, Readings] = {}
        for process, reading in snapshot.processes.items():
            if process.worker and not (process.name == "civitals" and process.worker.framework.is_script):
                by_worker.setdefault(process.worker, {})[process] = reading
                outer = process.worker.parent
                if outer and outer.is_outside and not outer.is_superseded:  # its test includes that whole session
                    by_worker.setdefault(outer, {})[process] = reading
        self.sampled = [*{**self.active, **by_worker, **self._by_worker}]
        for worker in {**self.active, **by_worker}:
            take_sample(worker, self._by_worker.get(worker, {}), by_worker.get(worker, {}), since)
        self._by_worker, self.active = by_worker, {}


def _short(test: str) -> str:
    """The output may give its file from another folder, or not at all."""
    return test.partition("[")[0].replace("::", ".").rpartition(".")[2]


def place_below_run(process: Process, step: Step) -> None:
    """Of the children of `run`, one is the command. The rest are its helpers, or the shell's from before its `exec`."""
    parent = process.parent
    if parent and parent.pid == step.started.run_pid:
        if step.command_pid == process.local_pid:
            step.command = process
        else:
            process.is_neighbour = process.started + START_TIME_RESOLUTION < step.started.t
            process.ours |= step.command_pid is not None or process.is_neighbour
    elif parent and parent.is_neighbour:
        process.ours = process.is_neighbour = True


def _is_below_a_driver(process: Process | None) -> bool:
    """What such a process prints goes to the driver, which runs other tests beside it."""
    while process and process.name not in _DRIVERS:
        process = process.parent
    return process is not None
