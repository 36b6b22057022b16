"""For `civitals why`: the lines that opened the descriptors, or started the threads or processes, that are left."""

from __future__ import annotations

import os
import sys
import threading
from bisect import bisect_left
from types import FrameType
from typing import Any

from . import libc
from .linux_calls import Real, read_file
from .why_meter import Meter
from .why_sites import Stack, stack_at
from .why_steps import Steps

_STARTERS = (
    *("start_new_thread", "start_joinable_thread"),
    *("fork", "forkpty", "fork_exec", "posix_spawn", "posix_spawnp", "system"),
)


class Descriptors(Meter):
    """A new one gets the lowest free number, so that number rising shows that a step has opened one."""

    def begin(self) -> None:
        self._own = Real.open(os.devnull, Real.READ)
        self._known, self._lowest = _open_descriptors(), self._lowest_free()
        self._opened: dict[int, Stack] = {}
        self._steps = Steps(lambda: self._lowest_free() != self._lowest, self._note)

    def _lowest_free(self) -> int:
        try:
            Real.close(free := Real.duplicate(self._own))
        except OSError:
            return getattr(self, "_lowest", 0)
        return int(free)

    def _note(self, stack: Stack) -> None:
        now, lowest = _open_descriptors(), self._lowest_free()
        self._opened.update(dict.fromkeys((now - self._known) | ({self._lowest} & now), stack))
        self._known, self._lowest = now, lowest

    def finish(self) -> dict[str, object]:
        self._steps.stop()
        now = _open_descriptors()
        return self.sites_of((stack, 1) for descriptor, stack in self._opened.items() if descriptor in now).figures()


class Tasks(Meter):
    """Threads and processes take their ids from one counter, which tells which call started each."""

    def begin(self) -> None:
        libc.adopt_orphans()
        self._before = self._alive()
        self._starts: list[tuple[int, Stack]] = [(0, ())]
        sys.setprofile(self._on_call)
        threading.setprofile(self._on_call)

    def _alive(self) -> set[int]:
        return {*map(int, Real.listdir("/proc/self/task"))} if self.request["measure"] == "threads" else _descendants()

    def _on_call(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call" and getattr(function, "__name__", "") in _STARTERS:
            self._starts.append((int(read_file("/proc/loadavg").split()[-1]), stack_at(frame)))

    def finish(self) -> dict[str, object]:
        sys.setprofile(None)
        threading.setprofile(None)
        ids = [last for last, _ in self._starts]
        left = self._alive() - self._before
        return self.sites_of((self._starts[bisect_left(ids, each) - 1][1], 1) for each in left).figures()


def _open_descriptors() -> set[int]:
    """The listing has its own, which is closed by now."""
    found = set()
    for each in map(int, Real.listdir("/proc/self/fd")):
        try:
            Real.fstat(each)
        except OSError:
            continue
        found.add(each)
    return found


def _descendants() -> set[int]:
    parents = {}
    for name in filter(str.isdigit, Real.listdir("/proc")):
        try:
            state, parent = read_file(f"/proc/{name}/stat").rpartition(b")")[2].split()[:2]
        except (OSError, ValueError):
            continue
        if state != b"Z":
            parents[int(name)] = int(parent)
    found = {Real.getpid()}
    while more := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= more
    return found - {Real.getpid()}
