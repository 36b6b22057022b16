"""A job under an agent: its recorder, its processes, and what waits for it while it is busy."""

from collections import deque
from collections.abc import Callable

from civitals.monitor import faults
from civitals.monitor.recorder.gpu_readings import GpuTenants
from civitals.monitor.recorder.job_recorder import JobRecorder
from civitals.monitor.recorder.machine_readings import MachineReadings
from civitals.monitor.recorder.options import Options
from civitals.monitor.recorder.record_log import RecordLog
from civitals.monitor.recorder.samplers.linux import LinuxSampler
from civitals.monitor.sources.container_descriptions import ContainerDescriptions
from civitals.monitor.sources.marks_quota import MarksQuota
from civitals.monitor.sources.process import Stat
from civitals.monitor.sources.process_tree import ProcessTree
from civitals.monitor.store.catalog import Catalog


class SampledJob(JobRecorder):
    def __init__(
        self,
        log: RecordLog,
        machine: MachineReadings,
        catalog: Catalog,
        options: Options,
        of_the_user: MarksQuota,
        descriptions: ContainerDescriptions,
    ) -> None:
        self.id, self.boot = log.job.started.id, log.boot
        self.tree = ProcessTree(self.id, log.owner, options.read_environments)
        sampler = LinuxSampler(log.job, self.tree, machine, GpuTenants(log.job, log.owner, catalog), descriptions)
        super().__init__(log, sampler, catalog, options, of_the_user)
        self.health = sampler.health
        self.ending = self.missed_a_thorough_tick = False
        self._waiting: deque[tuple[Callable[[], object], set[int]]] = deque()

    def __contains__(self, pid: int) -> bool:
        """Whether it is a member, or is waiting to become one. This needs no lock."""
        return any(pid in pids for _, pids in list(self._waiting)) or pid in self.tree

    def offer(self, arrivals: list[tuple[int, Stat]]) -> None:
        below: set[int] = set()
        for pid, stat in arrivals:
            if stat.parent in below or stat.parent in self:
                below.add(pid)
        self.post(lambda: self.health.read("processes", lambda: self.tree.admit(arrivals, below)), below)

    def post(self, change: Callable[[], object], adds: set[int]) -> None:
        """Makes it now, or at the job's next tick if it is busy. It never waits for the lock."""
        self._waiting.append((change, adds))
        if self.lock.acquire(blocking=False):
            self.catch_up()
            self.lock.release()

    def catch_up(self) -> None:
        while self._waiting:
            with faults.guard(f"job {self.id} could not be updated"):
                self._waiting[0][0]()
            self._waiting.popleft()

    def tick(self, thorough: bool, ending: str | None = None) -> bool:
        if self._waiting:
            self.catch_up()
        return super().tick(thorough, ending)

    def awaits(self, step: str, run_pid: int) -> bool:
        """Whether that is the `run` of a step which an earlier daemon left open."""
        opened = self.steps.get(step)
        if opened is None or opened.notify or opened.ending:
            return False
        return self.job.steps[step].started.run_pid == run_pid and run_pid in self.tree
