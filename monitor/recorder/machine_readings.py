"""The readings that all jobs share."""

import math
import threading
import time

from civitals.monitor.model import records
from civitals.monitor.model.readings import GpuPoll, HostReading
from civitals.monitor.recorder.gpu_readings import GpuReadings
from civitals.monitor.recorder.rolling_peak import RollingPeak
from civitals.monitor.sources.exits import Exit, Exits
from civitals.monitor.sources.health import Health
from civitals.monitor.sources.host import HostSource
from civitals.monitor.sources.kernel_log import KernelLog
from civitals.monitor.sources.system_journal import SystemJournal

_LOW_MEMORY = 0.2  # of the machine; below this the host is read every tick
_SAME_TICK_SECONDS = 0.02  # the jobs of one tick share a reading
Event = records.KernelKill | records.JournalKill | records.Xid


class MachineReadings:
    """Any thread may read. Each event goes to every job's feed, where it waits for that job's next tick."""

    def __init__(self, exits: Exits | None = None) -> None:
        self.health = Health()
        self.feeds: dict[object, list[Event | Exit]] = {}
        self._jobs: set[object] = set()  # a feed may be no job's, and must not keep the GPU driver open
        self.gpus = GpuReadings(self.health, has_jobs=lambda: bool(self._jobs))
        self.last_host: HostReading | None = None
        self.host_peak = RollingPeak()
        self.lock = threading.Lock()
        self._host, self._kernel_log, self._journal, self._exits = HostSource(), KernelLog(), SystemJournal(), exits
        self._read_at = -math.inf

    def read(
        self, thorough: bool, is_urgent: bool = False, job: object = None
    ) -> tuple[HostReading | None, GpuPoll | None, list[Event | Exit]]:
        """The host only if it is fresh, and what has come for that job since its last call."""
        with self.lock:
            if job in self.feeds:
                self._jobs.add(job)
            read, last = self.health.read, self.last_host
            events: list[Event | Exit] = [*self.gpus.new_xids()] if self.gpus.may_exist else []
            is_due = thorough or (last and last.memory_available < _LOW_MEMORY * last.memory_total)
            if is_urgent or events or (is_due and time.monotonic() - self._read_at > _SAME_TICK_SECONDS):
                is_due, self._read_at, self.last_host = True, time.monotonic(), read("host", self._host.read)
                events += (logged := read("kernel_log", self._kernel_log.read) or [])
                self.gpus.count_logged(each for each in logged if isinstance(each, records.Xid))
                events += read("journal", self._journal.read) or ()
                if host := self.last_host:
                    self.host_peak.add(self._read_at, host.memory_total - host.memory_available)
            if self._exits and (thorough or self._exits.is_subscribed):
                events += read("exits", self._exits.read) or ()
            for feed in list(self.feeds.values()) if events else ():
                feed += events
            own: list[Event | Exit] = []
            if waiting := self.feeds.get(job):
                own, waiting[:] = waiting[:], []
            return self.last_host if is_due else None, self.gpus.read() if self.gpus.may_exist else None, own

    def forget(self, job: object) -> None:
        with self.lock:
            self.feeds.pop(job, None)
            self._jobs.discard(job)

    @property
    def journal_is_followed(self) -> bool:
        return self._journal.is_followed
