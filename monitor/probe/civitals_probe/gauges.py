"""Reads this process's memory and CPU time at a boundary."""

from __future__ import annotations

import re

from . import libc
from .system import Real, read_file

try:
    from resource import RLIM_INFINITY, RLIMIT_AS, RLIMIT_DATA, RUSAGE_CHILDREN, getrlimit, getrusage
except ImportError:
    pass  # Windows, where reading /proc fails before any of them is used

MIB = 1 << 20
_STATUS = re.compile(
    rb"VmSize:\s*(\d+).*?VmHWM:\s*(\d+).*?RssAnon:\s*(\d+) kB\nRssFile:\s*(\d+) kB\nRssShmem:\s*(\d+) kB\n"
    rb"VmData:\s*(\d+).*?VmSwap:\s*(\d+)",
    re.DOTALL,
)


def _status() -> list[int]:
    status = read_file("/proc/self/status")
    found = _STATUS.search(status, status.find(b"VmSize"))
    if found is None:
        raise OSError("no memory figures in /proc/self/status")
    return [int(kilobytes) << 10 for kilobytes in found.groups()]


class Gauges:
    def __init__(self, may_reset_peak: bool) -> None:
        self._may_reset_peak = may_reset_peak
        self._kept = 0
        self._kept_at_memory = 0
        self._kept_next_read = 0.0

    def read(self) -> list[float] | None:
        """The fields of `model.marks.Reading`, in its order."""
        try:
            virtual, peak, anonymous, mapped, shared, _, swapped = _status()
            last_pid = int(read_file("/proc/loadavg").rpartition(b" ")[2])
        except OSError:
            return None
        memory = anonymous + shared + swapped
        children = getrusage(RUSAGE_CHILDREN)
        # Whole microseconds: floats cost several times as much to write.
        cpu, children_cpu = int(Real.cpu() * 1e6), int((children.ru_utime + children.ru_stime) * 1e6)
        return [memory, virtual, mapped, peak, self._kept_by_malloc(memory), cpu, children_cpu, last_pid]

    def reset_peak(self) -> bool:
        if not self._may_reset_peak:
            return False
        try:
            descriptor = Real.open("/proc/self/clear_refs", Real.WRITE)
            try:
                Real.write(descriptor, b"5")
            finally:
                Real.close(descriptor)
        except OSError:
            return False
        return True

    def _kept_by_malloc(self, memory: int) -> int:
        """Asking walks malloc's free lists, so ask only when the answer may have changed.

        A large pool can be used up without memory moving at all; that is checked within 1% of the time.
        """
        moved = abs(memory - self._kept_at_memory) >= MIB
        if moved or (self._kept >= 8 * MIB and Real.now() >= self._kept_next_read):
            started = Real.now()
            self._kept, self._kept_at_memory = min(libc.free_heap_bytes(), memory), memory
            self._kept_next_read = started + 100 * (Real.now() - started)
        return self._kept


def address_space_limit() -> dict[str, object]:
    """The tighter of `ulimit -v` and `ulimit -d`, and how much of the address space it exempts."""
    try:
        virtual, _, _, _, _, data, _ = _status()
    except OSError:
        return {}
    limits = [
        (limit + exempt, limit, exempt, name)
        for name, limit, exempt in (
            ("RLIMIT_AS", getrlimit(RLIMIT_AS)[0], 0),
            ("RLIMIT_DATA", getrlimit(RLIMIT_DATA)[0], virtual - data),
        )
        if limit != RLIM_INFINITY
    ]
    if not limits:
        return {}
    _, limit, exempt, name = min(limits)
    return {"limit": limit, "exempt": exempt, "limit_name": name}
