"""OOM kills and NVIDIA's Xid errors as the kernel logs them: the only source that names their process."""

import os
import re
import time
from pathlib import Path

from civitals.monitor.model.records import KernelKill, Xid
from civitals.monitor.sources import Unavailable

_MAX_RECORDS_A_TICK = 5000
# A process chooses its own name, so each pattern is anchored on both sides of it.
_CONTEXT = re.compile(
    r"oom-kill:constraint=\w+,.*?,(?:oom_memcg=(?P<limit>.*?)|global_oom),task_memcg=(?P<cgroup>.*?),"
    r"task=.{0,64},pid=(?P<pid>\d{1,10}),uid=\d+"
)
_KILL = re.compile(
    r"(?P<scope>Memory cgroup out of memory|Out of memory)[^:]{0,40}: Killed process (?P<pid>\d{1,10}) "
    r"\((?P<name>.{0,64})\) total-vm:\d+kB, anon-rss:(?P<anon>\d{1,15})kB, file-rss:\d+kB, "
    r"shmem-rss:(?P<shared>\d{1,15})kB[^()]*"
)
_XID = re.compile(
    r"NVRM: Xid \((?:PCI:)?(?P<pci>[0-9a-fA-F]{4}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2})[^)]{0,20}\): (?P<number>\d{1,4}),"
    r"(?: pid=(?P<pid>\d{1,10}),)?"
)


def _kernels_message(record: bytes) -> str:
    """Nothing for the higher priorities, which programs write."""
    prefix, _, message = record.decode(errors="replace").partition("\n")[0].partition(";")
    return message if prefix.partition(",")[0] in tuple("01234567") else ""


def parse_xid(record: bytes, since: float, now: float) -> Xid | None:
    found = _XID.match(_kernels_message(record))
    if found is None:
        return None
    return Xid(now, since, int(found["number"]), pci=found["pci"].lower(), pid=int(found["pid"] or 0) or None)


class KillParser:
    def __init__(self) -> None:
        self._context: re.Match[str] | None = None
        self._recent_pids: list[int] = []

    def parse(self, record: bytes, now: float) -> KernelKill | None:
        message = _kernels_message(record)
        if context := _CONTEXT.fullmatch(message):
            self._context = context
        kill = _KILL.fullmatch(message)
        if kill is None or int(kill["pid"]) in self._recent_pids:  # a group kill logs its victim twice
            return None
        self._recent_pids = [*self._recent_pids[-99:], int(kill["pid"])]
        # The context line is rate-limited and the kill line isn't, so it may be an earlier kill's.
        context = self._context if self._context and self._context["pid"] == kill["pid"] else None
        return KernelKill(
            t=now,
            pid=int(kill["pid"]),
            name=kill["name"],
            memory=(int(kill["anon"]) + int(kill["shared"])) << 10,
            whole_machine=kill["scope"] == "Out of memory",
            cgroup=context["cgroup"] if context else None,
            limit_cgroup=context["limit"] if context else None,
        )


class KernelLog:
    def __init__(self, device: Path = Path("/dev/kmsg")) -> None:
        self._parser = KillParser()
        self._descriptor: int | None = None
        self._problem, self._read_at = "", time.monotonic()
        try:
            self._descriptor = os.open(device, os.O_RDONLY | os.O_NONBLOCK)
            os.lseek(self._descriptor, 0, os.SEEK_END)
        except PermissionError:
            self._problem = "not allowed to read it (that takes CAP_SYSLOG)"
        except OSError as error:
            self._problem = f"{device}: {error.strerror}"

    def read(self) -> list[KernelKill | Xid]:
        """What was logged since the last call."""
        if self._descriptor is None:
            raise Unavailable(self._problem)
        events: list[KernelKill | Xid] = []
        since, self._read_at = self._read_at, time.monotonic()
        for _ in range(_MAX_RECORDS_A_TICK):
            try:
                record = os.read(self._descriptor, 8192)
            except BrokenPipeError:
                continue  # records were overwritten; the next read gets the oldest one left
            except BlockingIOError:
                break
            if not record:
                break
            now = time.monotonic()
            if event := self._parser.parse(record, now) or parse_xid(record, since, now):
                events.append(event)
        return events
