"""The memory of the processes below `run`, as of this moment. The agent's samples are too old to act on."""

import contextlib
import os
import time
from collections.abc import Iterable

from civitals.monitor.model.readings import Member
from civitals.monitor.run.output.child_processes import ChildProcesses
from civitals.monitor.sources.process import WatchedProcess, is_alive

_LISTING_SECONDS = 0.05


class ProcessSizes:
    """For one thread."""

    def __init__(self) -> None:
        self._children = ChildProcesses()
        self._members: dict[int, Member] = {}
        self._watched: dict[tuple[int, int], WatchedProcess] = {}
        self._listed_at = 0.0

    def members(self, afresh: bool = False) -> dict[int, Member]:
        """By pid, a parent before its children."""
        if afresh or time.monotonic() - self._listed_at > _LISTING_SECONDS:
            self._children.forget()
            self._members, self._listed_at = {each.pid: each for each in self._children.members()}, time.monotonic()
            for gone in self._watched.keys() - {each[:2] for each in self._members.values()} - {(os.getpid(), 0)}:
                self._watched.pop(gone).close()
        return self._members

    def member(self, pid: int) -> Member | None:
        """Only while it lives."""
        found = self.members().get(pid)
        return found if found and is_alive(*found[:2]) else None

    def with_descendants(self, pids: Iterable[int]) -> list[Member]:
        found = set(pids)
        for member in self.members().values():
            found.update([member.pid] * (member.parent in found))
        return [each for each in self._members.values() if each.pid in found]

    def resident(self, pid: int) -> int:
        """As the probe reads it: with what a forked child shares with its parent."""
        watched = self._refreshed(self.members().get(pid))
        return watched.resident if watched else 0

    def total(self, members: Iterable[Member]) -> int:
        """What they share is counted once."""
        watched = [*filter(None, map(self._refreshed, members))]
        return sum(each.private for each in watched) + max((each.shared for each in watched), default=0)

    def of_the_job(self) -> int:
        return self.total([Member(os.getpid(), 0, 0, ""), *self.members().values()])

    def _refreshed(self, member: Member | None) -> WatchedProcess | None:
        with contextlib.suppress(OSError):
            if member and member[:2] not in self._watched:
                new = self._watched[member[:2]] = WatchedProcess(member.pid)
                if new.sharing_is_stale():  # it may have grown before we saw it
                    new.measure_sharing()
            if member:
                self._watched[member[:2]].refresh(thorough=False)
                return None if self._watched[member[:2]].stat.dead else self._watched[member[:2]]
        return None
