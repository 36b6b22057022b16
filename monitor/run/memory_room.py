"""How much more memory the job can take before the kernel kills something, as of this moment."""

import contextlib
from typing import NamedTuple

from civitals.monitor.sources import Unavailable
from civitals.monitor.sources.cgroups import CgroupSource, parse_membership
from civitals.monitor.sources.kernel_files import OpenFiles, kilobytes, read_of_process


class Room(NamedTuple):
    free: int
    limit: int
    cgroup: str | None  # `None` for the machine
    swap: int  # free too, but far too slow to plan on


class MemoryRoom:
    """Under the limits of `run`'s own cgroup, which the tests share. For one thread."""

    def __init__(self) -> None:
        self._proc, self._cgroups = OpenFiles("/proc"), CgroupSource()
        self._cgroups.follow({parse_membership(read_of_process("self", "cgroup"))})

    def rooms(self) -> list[Room]:
        machine = self._proc.read("meminfo")
        swap = kilobytes(machine, b"SwapFree:")
        found = [Room(kilobytes(machine, b"MemAvailable:"), kilobytes(machine, b"MemTotal:"), None, swap)]
        with contextlib.suppress(Unavailable):
            for each in self._cgroups.read_memory(everything=False):
                if each.limit:
                    allowed = min(swap, self._cgroups.swap_allowed(each.path) - each.swap) if swap else 0
                    found.append(Room(each.limit - each.used, each.limit, each.path, max(0, allowed)))
        return found

    def cores(self) -> float | None:
        quota = self._cgroups.read_cpu_quota()
        return quota.cores if quota else None
