"""One process, read from /proc."""

import contextlib
import fcntl
import math
import os
import sys
import time
from operator import itemgetter
from pathlib import Path
from typing import Literal, NamedTuple

from civitals.monitor.model.readings import ProcessReading
from civitals.monitor.model.units import MIB
from civitals.monitor.sources.kernel_files import OpenFiles, field, kilobytes, read_of_process

_FORKED_WITHOUT_EXEC = 0x40
_KERNEL_THREAD = 0x200000
_PAGE_BYTES = 4096
_MAX_ANCESTORS = 64
_LIMITS: tuple[tuple[Literal["RLIMIT_AS", "RLIMIT_DATA"], bytes], ...] = (
    ("RLIMIT_AS", b"Max address space "),
    ("RLIMIT_DATA", b"Max data size "),
)
_NEGLIGIBLE_CPU = 0.001  # growing takes CPU time, and its clock is far cheaper to read than /proc
_RESIZE_PAGES = 64
_HUGE_PAGES_CPU = 0.01  # those take few faults, but time
_ESSENTIAL_FIELDS = itemgetter(0, 1, 6, 9, 11, 12, 13, 14, 17)  # state, parent, flags, major faults, CPU times, threads


class Stat(NamedTuple):
    name: str
    state: str
    parent: int
    session: int
    flags: int
    major_faults: int
    cpu_ticks: int
    reaped_cpu_ticks: int
    threads: int
    start_tick: int
    resident_pages: int
    wait_status: int

    @classmethod
    def parse(cls, content: bytes) -> "Stat":
        head, _, tail = content.rpartition(b")")  # the name may hold any character
        fields = tail.split()
        return cls(
            head.partition(b"(")[2].decode(errors="replace"),
            fields[0].decode(),
            int(fields[1]),
            int(fields[3]),
            int(fields[6]),
            int(fields[9]),
            int(fields[11]) + int(fields[12]),
            int(fields[13]) + int(fields[14]),
            int(fields[17]),
            int(fields[19]),
            int(fields[21]),
            int(fields[49]),
        )

    @property
    def forked(self) -> bool:
        return bool(self.flags & _FORKED_WITHOUT_EXEC)

    @property
    def is_kernel_thread(self) -> bool:
        return bool(self.flags & _KERNEL_THREAD)

    @property
    def dead(self) -> bool:
        return self.state in "ZX" and self.threads <= 1  # a zombie leader's other threads may run on

    @property
    def started(self) -> float:
        """On the monotonic clock, rounded down to a tick."""
        suspended = time.clock_gettime(time.CLOCK_BOOTTIME) - time.monotonic()
        return self.start_tick / os.sysconf("SC_CLK_TCK") - suspended


def read_stat(pid: int | str) -> Stat | None:
    """Like the others here, it raises OSError only if we lack the means to look."""
    return Stat.parse(content) if (content := read_of_process(pid, "stat")) else None


def lineage_of(pid: int) -> list[tuple[int, int]]:
    """Its pid and start tick, then those of its ancestors."""
    found: list[tuple[int, int]] = []
    while len(found) < _MAX_ANCESTORS and (stat := read_stat(pid)):
        found.append((pid, stat.start_tick))
        pid = stat.parent
    return found


def signal_set(pid: int, name: bytes) -> set[int]:
    """The signals in one of the masks in its `status`; none if it has gone."""
    mask = int(read_of_process(pid, "status").partition(b"\n" + name + b":")[2].partition(b"\n")[0] or b"0", 16)
    return {bit + 1 for bit in range(mask.bit_length()) if mask >> bit & 1}


def is_alive(pid: int, start_tick: int) -> bool:
    stat = read_stat(pid)
    return stat is not None and stat.start_tick == start_tick and not stat.dead


def has_in_environment(pid: int, entry: bytes) -> bool:
    return entry in read_of_process(pid, "environ").split(b"\0")


class Owner(NamedTuple):
    uid: int
    local_pid: int
    contained: bool  # in a pid namespace below ours

    @classmethod
    def parse(cls, pid: int, status: bytes) -> "Owner":
        uids, pids = (status.partition(key)[2].partition(b"\n")[0].split() for key in (b"\nUid:", b"\nNSpid:"))
        return cls(int(uids[1]), int(pids[-1]) if pids else pid, len(pids) > 1)


def read_owner(pid: int) -> Owner | None:
    return Owner.parse(pid, status) if (status := read_of_process(pid, "status")) else None


def maker_of_user_namespace(pid: int) -> int | None:
    """The uid that made the outermost one which it is in and we are not. Raises OSError."""
    get_parent, get_owner_uid = 0xB702, 0xB704
    if not os.path.exists("/proc/self/ns/user"):  # a kernel without them
        return None
    ours, maker = os.stat("/proc/self/ns/user"), None
    with contextlib.ExitStack() as closing:
        closing.callback(os.close, namespace := os.open(f"/proc/{pid}/ns/user", os.O_RDONLY))
        while not os.path.samestat(os.fstat(namespace), ours):
            maker = int.from_bytes(fcntl.ioctl(namespace, get_owner_uid, bytes(4)), sys.byteorder)
            closing.callback(os.close, namespace := fcntl.ioctl(namespace, get_parent))
    return maker


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


class WatchedProcess:
    """Its open descriptors follow the process, so a reused pid can't be mistaken for it.

    Every method raises OSError once it is gone.
    """

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._files = OpenFiles(f"/proc/{pid}")
        self._anonymous = self._shared = self._mapped_files = self._resident_pages = 0
        self.runnable: int | None = None
        self.limit: tuple[Literal["RLIMIT_AS", "RLIMIT_DATA"], int] | None = None
        self._address_space = {"RLIMIT_AS": 0, "RLIMIT_DATA": 0}
        self._essentials: object = None
        self._faults, self._cpu_when_read = b"0", -1.0
        self._cpu_clock = ~pid << 3 | 2  # what clock_getcpuclockid(3) gives
        try:
            self._raw_stat = self._files.read("stat")
            self.stat = Stat.parse(self._raw_stat)
            self.local_pid = Owner.parse(pid, self._read_memory()).local_pid
        except OSError:
            self.close()
            raise
        # Until it is measured, a forked child is taken to share all that it has.
        self._inherited = self._anonymous if self.stat.forked else 0
        self._measured_at: tuple[int, int] | None = None

    def _read_memory(self) -> bytes:
        status = self._files.read("status")
        self._resident_pages, self._faults_when_sized = self.stat.resident_pages, self.faults
        self._cpu_when_sized = self._cpu_when_read
        if b"RssAnon:" not in status:  # it is exiting, and is best described by what it last held
            return status
        self._anonymous = kilobytes(status, b"RssAnon:") + kilobytes(status, b"VmSwap:")
        self._shared = kilobytes(status, b"RssShmem:")
        self._mapped_files = kilobytes(status, b"RssFile:")
        self._address_space = {"RLIMIT_AS": kilobytes(status, b"VmSize:"), "RLIMIT_DATA": kilobytes(status, b"VmData:")}
        return status

    def refresh(self, thorough: bool) -> bool:
        """Whether its reading changed. This is most of a tick's cost, so each step is taken only if needed."""
        try:
            cpu = time.clock_gettime(self._cpu_clock)
        except OSError:
            cpu = math.inf  # it has gone, as reading `stat` will confirm
        if abs(cpu - self._cpu_when_read) < _NEGLIGIBLE_CPU and not thorough:
            return False
        self._cpu_when_read = cpu
        raw = self._files.read("stat")
        if raw == self._raw_stat:
            return False
        self._raw_stat = raw
        head, _, tail = raw.rpartition(b")")
        fields = tail.split(None, 22)
        self._faults, essentials = fields[7], (head, _ESSENTIAL_FIELDS(fields))
        # At a limit, new pages push mapped files out, and the total doesn't move.
        faults, worked = self.faults - self._faults_when_sized, cpu - self._cpu_when_sized
        displaced = faults >= _RESIZE_PAGES or (faults > 0 and worked >= _HUGE_PAGES_CPU)
        resized = displaced or abs(int(fields[21]) - self._resident_pages) >= _RESIZE_PAGES
        if essentials == self._essentials and not resized:
            return False
        self._essentials, self.stat = essentials, Stat.parse(raw)
        if resized:
            self._read_memory()
        if not self.stat.forked:
            self._inherited = 0
        return True

    @property
    def private(self) -> int:
        return max(0, self._anonymous - self._inherited)

    @property
    def shared(self) -> int:
        return self._shared

    @property
    def resident(self) -> int:
        return self._anonymous + self._shared

    @property
    def faults(self) -> int:
        return int(self._faults)

    def reading(self) -> ProcessReading:
        stat, rate = self.stat, os.sysconf("SC_CLK_TCK")
        cpu, reaped = stat.cpu_ticks / rate, stat.reaped_cpu_ticks / rate
        return ProcessReading(
            self.pid,
            stat.state,
            cpu,
            reaped,
            self.private,
            self._shared,
            self._mapped_files,
            stat.threads,
            self.runnable,
            stat.major_faults,
            self._address_space[self.limit[0]] if self.limit else None,
        )

    def read_limit(self) -> None:
        """Of `ulimit -v` and `-d`, the one with less room. Unlike prlimit(2), /proc tells those of any user."""
        if limits := read_of_process(self.pid, "limits"):
            found = [(name, field(limits.replace(b"unlimited", b"0"), key) or 0) for name, key in _LIMITS]
            self.limit = min(
                (each for each in found if each[1]),
                key=lambda each: each[1] - self._address_space[each[0]],
                default=None,
            )

    def sharing_is_stale(self) -> bool:
        """Writing to a shared page copies it without changing the resident size; only faults show it."""
        if self._inherited < 4 * MIB:
            return False
        if self._measured_at is None:
            return True
        faults, parent = self._measured_at
        return (self.faults - faults) * _PAGE_BYTES > 4 * MIB or parent != self.stat.parent

    def measure_sharing(self) -> None:
        """Walks the page tables: about 10 ms per GiB."""
        self._measured_at = self.faults, self.stat.parent
        rollup = self._files.read_optional("smaps_rollup")  # refused for another user's process
        if kilobytes(rollup, b"Anonymous:"):  # not so once it is exiting
            private = kilobytes(rollup, b"Private_Dirty:")
            self._inherited = max(0, kilobytes(rollup, b"Anonymous:") - private)
            self._read_memory()

    def uid(self) -> int:
        return Owner.parse(self.pid, self._files.read("status")).uid

    def pid_namespace(self) -> str | None:
        try:
            return os.readlink(f"/proc/{self.pid}/ns/pid") if self.local_pid != self.pid else None
        except OSError:
            return None

    def cgroups(self) -> bytes:
        return self._files.read_optional("cgroup")

    def close(self) -> None:
        self._files.close()
