"""Reads this process's memory and CPU time at a boundary."""

from __future__ import annotations

import re
from resource import RLIM_INFINITY, RLIMIT_AS, RLIMIT_DATA, RUSAGE_CHILDREN, getrlimit, getrusage

from . import libc
from .system import KeptFile, Real, read_file

MIB = 1 << 20
_LEVEL_KILOBYTES = 256  # the kernel's counters are no more exact than this
_STATUS = re.compile(
    rb"VmSize:\s*(\d+).*?VmHWM:\s*(\d+).*?RssAnon:\s*(\d+) kB\nRssFile:\s*(\d+) kB\nRssShmem:\s*(\d+) kB\n"
    rb"VmData:\s*(\d+).*?VmSwap:\s*(\d+)",
    re.DOTALL,
)


def _parse(status: bytes) -> tuple[bytes, ...]:
    """Kilobytes, in the order of `_STATUS`."""
    found = _STATUS.search(status, status.find(b"VmSize"))
    if found is None:
        raise OSError("no memory figures in /proc/self/status")
    return found.groups()


class Gauges:
    """For one process: a forked child needs its own, or it would read its parent."""

    def __init__(self, may_reset_peak: bool) -> None:
        self._may_reset_peak = may_reset_peak
        self._status = KeptFile("/proc/self/status", Real.READ)
        self._load = KeptFile("/proc/loadavg", Real.READ)
        self._peak_is_level = False
        self._kept = 0
        self._kept_at_memory = 0
        self._kept_next_read = 0.0

    def read(self) -> str:
        """A `model.marks.Reading` in JSON."""
        try:
            virtual, peak, anonymous, mapped, shared, _, swapped = map(int, _parse(self._status.read()))
            last_pid = int(self._load.read().rpartition(b" ")[2])
        except OSError:
            self._peak_is_level = False
            return "null"
        self._peak_is_level = peak - (anonymous + mapped + shared) < _LEVEL_KILOBYTES
        memory = (anonymous + shared + swapped) << 10
        children = getrusage(RUSAGE_CHILDREN)
        cpu, children_cpu = int(Real.cpu() * 1e6), int((children.ru_utime + children.ru_stime) * 1e6)
        kept = self._kept_by_malloc(memory)
        return f"[{memory},{virtual << 10},{mapped << 10},{peak << 10},{kept},{cpu},{children_cpu},{last_pid}]"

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
        virtual, _, _, _, _, data, _ = (int(each) << 10 for each in _parse(read_file("/proc/self/status")))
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
