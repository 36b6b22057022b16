"""The whole machine: memory, CPU time, pressure and OOM kills."""

import os
from pathlib import Path

from civitals.monitor.model.readings import HostReading, Pressure
from civitals.monitor.sources.kernel_files import OpenFiles, field, kilobytes, stalled_seconds


class HostSource:
    def __init__(self, proc: Path = Path("/proc")) -> None:
        self._files = OpenFiles(proc)
        self._cpus = os.cpu_count() or 1

    def read(self) -> HostReading:
        files = self._files
        memory = files.read("meminfo")
        user, nice, system, _, _, irq, softirq = map(int, files.read("stat").split(None, 8)[1:8])
        return HostReading(
            memory_total=kilobytes(memory, b"MemTotal:"),
            memory_available=kilobytes(memory, b"MemAvailable:"),
            memory_shared=kilobytes(memory, b"Shmem:"),
            swap_used=kilobytes(memory, b"SwapTotal:") - kilobytes(memory, b"SwapFree:"),
            cpus=self._cpus,
            cpu_busy_seconds=(user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK"),
            pressure=Pressure(
                *(stalled_seconds(files.read_optional(f"pressure/{name}")) for name in ("cpu", "memory", "io"))
            ),
            oom_kills=field(files.read_optional("vmstat"), b"oom_kill "),
        )
