"""Reads what this process holds at a boundary: memory, threads and descriptors, and its CPU time."""

from __future__ import annotations

import errno
import re
from collections import Counter
from functools import partial
from resource import (
    RLIM_INFINITY,
    RLIMIT_AS,
    RLIMIT_DATA,
    RLIMIT_NOFILE,
    RUSAGE_CHILDREN,
    getrlimit,
    getrusage,
)
from typing import Callable

from . import libc
from .linux_calls import KeptFile, Real, read_file
from .safe_names import text

MIB = 1 << 20
NO_LIMITS = (RLIM_INFINITY, RLIM_INFINITY)
_LEVEL_KILOBYTES = 256  # the kernel's counters are no more exact than this
_HEAP_BUDGET, _HEAP_CPU_SHARE = 0.1, 0.005  # seconds saved up for asking malloc, and how fast
_MAX_DESCRIBED = 4096
_MUCH_KEPT = 32 * MIB
_SPARE_MAPPINGS = 64  # that may have been unmapped since the error
_STATUS = re.compile(
    rb"VmPeak:\s*(\d+) kB\nVmSize:\s*(\d+) kB\n.*\n.*\nVmHWM:\s*(\d+) kB\n.*\nRssAnon:\s*(\d+) kB\n"
    rb"RssFile:\s*(\d+) kB\nRssShmem:\s*(\d+) kB\nVmData:\s*(\d+) kB\n(?:.*\n){4,5}?VmSwap:\s*(\d+) kB\n"
    rb"(?:.*\n)*?Threads:\s*(\d+)"
)
_RESERVED = re.compile(rb"^(\w+)-(\w+) ---p 0+ 00:00 ", re.MULTILINE)


def _parse(status: bytes) -> tuple[bytes, ...]:
    """Kilobytes, and lastly a count, in the order of `_STATUS`."""
    found = _STATUS.match(status, status.find(b"VmPeak"))
    if found is None:
        raise OSError("no memory figures in /proc/self/status")
    return found.groups()


class Gauges:
    """For one process: a forked child needs its own, or it would read its parent."""

    def __init__(self, may_reset_peak: bool) -> None:
        self.limited = raw_limits() != NO_LIMITS
        self.memory = self.threads = self.last_pid = 0  # at the last reading
        self._may_reset_peak = may_reset_peak
        self._status = KeptFile("/proc/self/status", Real.READ, tag=58)
        self._load = KeptFile("/proc/loadavg", Real.READ, tag=59)
        self._descriptors = KeptFile("/proc/self/fd", Real.READ, tag=55)
        self._peak_is_level = False
        self._reserved = self._reserved_at = 0
        self._heap = 0, 0
        self._kept = self._start_of_main_arena = 0
        self._thread_heaps = ""
        self._kept_at_memory = 0
        self._heap_budget, self._heap_cost, self._cpu = _HEAP_BUDGET, 0.0, 0.0

    def read(self) -> str:
        """A `model.marks.Reading` in JSON."""
        try:
            widest, virtual, peak, anonymous, mapped, shared, data, swapped, self.threads = map(
                int, _parse(self._status.read())
            )
            self.last_pid = last_pid = int(self._load.read().rpartition(b" ")[2])
        except OSError:
            self._peak_is_level = False
            return "null"
        self._peak_is_level = peak - (anonymous + mapped + shared) < _LEVEL_KILOBYTES
        self.memory = memory = (anonymous + shared + swapped) << 10
        children = getrusage(RUSAGE_CHILDREN)
        cpu, children_cpu = Real.cpu(), int((children.ru_utime + children.ru_stime) * 1e6)
        kept = self._kept_by_malloc(memory, cpu)
        reserved = self._reserved_address_space((virtual - data) << 10) if self.limited else self._reserved
        return (
            f"[{memory},{virtual << 10},{reserved},{mapped << 10},{peak << 10},{kept},{int(cpu * 1e6)},"
            f"{children_cpu},{last_pid},{self.threads},{self._open_descriptors()},{widest << 10}{self._thread_heaps}]"
        )

    @property
    def in_use(self) -> int:
        return self.memory - self._kept

    def reset_peak(self) -> bool:
        """Whether the peak is now the level of the last reading."""
        if self._peak_is_level or not self._may_reset_peak:
            return self._peak_is_level
        try:
            descriptor = Real.open("/proc/self/clear_refs", Real.WRITE)
            try:
                Real.write(descriptor, b"5")
            finally:
                Real.close(descriptor)
        except OSError:
            return False
        return True

    def descriptor_slots(self) -> int:
        """At least as many as it has ever had open."""
        return int(self._status.read().partition(b"FDSize:")[2].split(None, 1)[0])

    def _open_descriptors(self) -> int | str:
        try:
            # Linux 6.2 gives the count as the folder's size. Listing it takes a descriptor of its own.
            return Real.fstat(self._descriptors.descriptor()).st_size or len(Real.listdir("/proc/self/fd")) - 1
        except OSError as error:
            return getrlimit(RLIMIT_NOFILE)[0] if error.errno == errno.EMFILE else "null"

    def _reserved_address_space(self, not_data: int) -> int:
        """Each thread's malloc arena reserves 64 MiB for good. That matters only under a limit."""
        if abs(not_data - self._reserved_at) >= MIB:
            try:
                spans = _RESERVED.findall(read_file("/proc/self/maps"))
            except (OSError, MemoryError):
                return self._reserved
            self._reserved = sum(int(end, 16) - int(start, 16) for start, end in spans)
            self._reserved_at = not_data
        return self._reserved

    def _kept_by_malloc(self, memory: int, cpu: float) -> int:
        """Its pool can fill or empty with no change in memory. But asking walks its lists, so that has a budget."""
        self._heap_budget = min(_HEAP_BUDGET, self._heap_budget + (cpu - self._cpu) * _HEAP_CPU_SHARE)
        worked, self._cpu = cpu - self._cpu, cpu
        affordable = self._heap_budget > 0 or self._heap_cost < worked * 4 * _HEAP_CPU_SHARE
        if abs(memory - self._kept_at_memory) >= MIB or affordable:
            used, free, arenas = libc.heap_bytes()
            self._thread_heaps = f",{self._beyond_main_arena(arenas)}" if free >= _MUCH_KEPT else ""
            # Free heap need not be resident, so it only explains a change that the heap in use doesn't.
            unexplained, freed = (memory - self._kept_at_memory) - (used - self._heap[0]), free - self._heap[1]
            change = max(min(0, freed), min(unexplained, max(0, freed)))
            self._kept = max(0, min(self._kept + change, free))
            self._heap, self._kept_at_memory = (used, free), memory
            self._heap_cost = Real.cpu() - cpu
            self._heap_budget = max(-_HEAP_BUDGET, self._heap_budget - self._heap_cost)
        return self._kept

    def _beyond_main_arena(self, arenas: int) -> int:
        try:
            start = self._start_of_main_arena or int(read_file("/proc/self/stat").rpartition(b")")[2].split()[44])
        except (OSError, MemoryError):
            return 0
        self._start_of_main_arena = start
        return max(0, arenas - (libc.end_of_main_arena() - start)) if start else 0

    def status_reader(self) -> Callable[[], bytes]:
        """It runs no Python code. `sizes_in` reads what it gives."""
        return partial(Real.pread, self._status.descriptor(), 4096, 0)


def sizes_in(status: bytes) -> tuple[int, int]:
    """Memory and address space."""
    _, virtual, _, anonymous, _, shared, _, swapped, _ = map(int, _parse(status))
    return (anonymous + shared + swapped) << 10, virtual << 10


def peak_in(status: bytes) -> int:
    """With mapped files."""
    return int(_parse(status)[2]) << 10


def peak_addresses_in(status: bytes) -> int:
    return int(_parse(status)[0]) << 10


def map_limit_reached() -> int | None:
    """At that limit no large buffer can be had, so the mappings are counted a piece at a time."""
    try:
        limit, descriptor = int(read_file("/proc/sys/vm/max_map_count")), Real.open("/proc/self/maps", Real.READ)
        try:
            count = sum(each.count(b"\n") for each in iter(lambda: Real.read(descriptor, 4096), b""))
        finally:
            Real.close(descriptor)
    except (OSError, MemoryError):
        return None
    return limit if count >= limit - _SPARE_MAPPINGS else None


def descriptor_kinds(limit: int) -> dict[str, int]:
    """Never their paths. Reading a link needs no descriptor."""
    kinds: Counter[str] = Counter()
    for descriptor in range(min(limit, _MAX_DESCRIBED)):
        try:
            target = Real.readlink(f"/proc/self/fd/{descriptor}")
        except OSError:
            continue
        kinds["file" if target.startswith("/") else target.rpartition("anon_inode:")[2].strip("[]").split(":")[0]] += 1
    return {text(kind, 200): number for kind, number in kinds.most_common(4)}


def raw_limits() -> tuple[int, int]:
    return getrlimit(RLIMIT_AS)[0], getrlimit(RLIMIT_DATA)[0]


def address_space_limit() -> tuple[str, int, int] | None:
    """The tighter of `ulimit -v` and `ulimit -d`, and how much of the address space it exempts."""
    try:
        _, virtual, _, _, _, _, data, _, _ = (int(each) << 10 for each in _parse(read_file("/proc/self/status")))
    except OSError:
        return None
    limits = [
        (limit + exempt, limit, exempt, name)
        for name, limit, exempt in zip(("RLIMIT_AS", "RLIMIT_DATA"), raw_limits(), (0, virtual - data))
        if limit != RLIM_INFINITY
    ]
    if not limits:
        return None
    _, limit, exempt, name = min(limits)
    return name, limit, exempt
