"""Reads one job's processes and cgroups each tick."""

import contextlib
import time
from collections.abc import Iterator

from civitals.monitor.model import records
from civitals.monitor.model.containers import container_id
from civitals.monitor.model.marks import Header, ThreadFaults
from civitals.monitor.model.readings import CgroupReading, GpuPoll, ProcessReading
from civitals.monitor.recorder.gpu_readings import GpuTenants
from civitals.monitor.recorder.machine_readings import MachineReadings
from civitals.monitor.recorder.samplers import Sampled
from civitals.monitor.sources.cgroups import CgroupSource, Membership
from civitals.monitor.sources.container_descriptions import Answer, ContainerDescriptions
from civitals.monitor.sources.containers import container_of
from civitals.monitor.sources.exits import Exit
from civitals.monitor.sources.health import Health
from civitals.monitor.sources.process_tree import Changes, ProcessTree
from civitals.monitor.timeline.job import Job

_THREADS_STEP_BYTES = 512 << 10
_EXIT_DELAY = 1.0  # the kernel tells of an exit only after it has told the parent


class LinuxSampler:
    def __init__(
        self,
        job: Job,
        tree: ProcessTree,
        machine: MachineReadings,
        tenants: GpuTenants,
        descriptions: ContainerDescriptions,
    ) -> None:
        self.health = Health()
        self._job, self._tree, self._machine, self._tenants = job, tree, machine, tenants
        self._cgroups = CgroupSource()
        self._descriptions = descriptions
        self._to_be_named: list[Answer] = []
        self._containers = {None, container_of("self")}  # those that have been asked about, or need not be
        self._last_cgroups: list[CgroupReading] | None = None
        self._last_gpus: GpuPoll | None = None
        self._left_by_last_agent = dict(job.live)
        machine.feeds[self] = []

    def sample(self, thorough: bool) -> Sampled:
        """Processes are read before the OOM counters, so that a tick with no kill in it shows them alive."""
        since = time.monotonic()
        changes = self.health.read("processes", lambda: self._tree.read(thorough)) or Changes()
        sample = records.Sample(round(time.monotonic(), 6), round(since, 6), changes.readings, changes.gone)
        if self._left_by_last_agent:
            sample.gone += [(pid, None) for pid in self._left_by_last_agent if pid not in self._tree]
        if changes.readings:
            with contextlib.suppress(OSError):
                sample.thread_faults = self._read_thread_faults(changes.readings)
        cgroups = self.health.read("cgroup", lambda: self._read_cgroups(sample, bool(changes.seen), thorough))
        self._left_by_last_agent, is_urgent = {}, bool(changes.gone)
        if cgroups is not None and cgroups != self._last_cgroups:
            is_urgent |= [each.oom_kills for each in cgroups] != [each.oom_kills for each in self._last_cgroups or ()]
            sample.cgroups = self._last_cgroups = cgroups
        sample.host, poll, news = self._machine.read(thorough, is_urgent, self)
        if poll != (last := self._last_gpus):
            self._last_gpus, sample.gpus_polled = poll, (poll.since, poll.t) if poll else None
            if not (poll and last and poll.devices == last.devices):
                sample.gpus = poll.devices if poll else []
        named = self._name_containers(changes.seen) if changes.seen or self._to_be_named else []
        if not (news or named or thorough or sample.gpus):  # most ticks
            return Sampled(changes.seen, sample)
        events: list[records.Record] = [*named, *(each for each in news if not isinstance(each, Exit))]
        exits = [each for each in news if isinstance(each, Exit)]
        return Sampled(
            changes.seen, sample, events, self._afterwards(exits, poll if sample.gpus or thorough else None, thorough)
        )

    def _name_containers(self, seen: list[records.ProcessSeen]) -> list[records.Container]:
        for process in seen:
            if (container := container_id(process.cgroup)) not in self._containers and container:
                self._containers.add(container)
                self._to_be_named.append(self._descriptions.of(container, process.pid))
        ready = [each for each in self._to_be_named if each.is_ready]
        self._to_be_named = [each for each in self._to_be_named if each not in ready]
        return [each.description.container for each in ready if each.description]

    def _afterwards(self, exits: list[Exit], poll: GpuPoll | None, thorough: bool) -> Iterator[records.Record]:
        job, found = self._job, self._job.context.found
        for t, pid, status in exits:
            process = job.processes.get(pid)
            if process and process.entry == "step" and status == 0 and found and found.hides_failures:
                continue
            if process and process.status != status and process.started <= t <= (process.gone_at or t) + _EXIT_DELAY:
                yield records.Exited(pid, status)
        if poll:
            yield from self._tenants.update(poll, thorough)
        if thorough:
            for source, problem in (self.health.problems | self._machine.health.problems).items():
                state = records.SourceState(source, problem, bool(problem) and source in self._machine.health.needless)
                if job.sources.get(source) != state:
                    yield state
            if self._tree.problem and self._tree.problem not in job.notes:
                yield records.Note(self._tree.problem, hides_trouble=True)

    def identify(self, header: Header) -> None:
        pass  # the probe has read /proc itself

    def _read_thread_faults(self, readings: list[ProcessReading]) -> list[tuple[int, ThreadFaults]]:
        """Of workers in which tests have left threads running, once their size has moved."""
        found = []
        for reading in readings:
            process = self._job.live.get(reading.pid)
            last = process.worker.usage.background.latest if process and process.worker and process.is_worker else None
            if last and last.threads and abs(reading.size - last.memory) >= _THREADS_STEP_BYTES:
                found.append((reading.pid, self._tree.thread_faults(reading, last)))
        return found

    def _read_cgroups(self, sample: records.Sample, members_changed: bool, thorough: bool) -> list[CgroupReading]:
        if members_changed or self._left_by_last_agent:  # one of those may have been killed in the meantime
            earlier = {Membership(each.cgroup) for each in self._left_by_last_agent.values()}
            self._cgroups.follow(self._tree.memberships() | earlier)
        if thorough:
            container = container_id(self._job.memory.main_cgroup)
            sample.cpu_quota = self._cgroups.read_cpu_quota(container)
            if (tasks := self._cgroups.read_task_limit(container)) != self._job.tasks.limit:
                sample.task_limit = tasks
        return self._cgroups.read_memory(thorough)

    def close(self) -> None:
        self._machine.forget(self)
        self._tree.close()
        self._cgroups.close()
