"""Finds the processes that a CI runner has started, by their environment."""

import os
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from civitals.monitor import ci
from civitals.monitor.model.records import JobProcess
from civitals.monitor.sources.kernel_files import read_of_process
from civitals.monitor.sources.process import Stat, maker_of_user_namespace, read_owner, read_stat

Arrival = tuple[int, Stat]
_FLAGS = tuple(f"{flag}=".encode() for provider in ci.PROVIDERS for flag in provider.flags)
_YOUNG_SECONDS = 5.0  # a process may be seen before the `exec` that gives it the job's environment
_MAX_YOUNG = 2000
_MAX_DEPTH = 64
_DISABLE = "CIVITALS_DISABLE"
_SWITCHES = (_DISABLE, "CIVITALS_NO_ANNOTATIONS", "CIVITALS_NO_SUMMARY")


class _Named(NamedTuple):
    """All that is taken from an environment."""

    job: ci.CiJob
    step: str | None
    switches: tuple[str, ...]


class Sighting(NamedTuple):
    """The topmost process whose environment names a job."""

    pid: int
    stat: Stat
    job: ci.CiJob
    uid: int
    owner: int  # in a container, whoever started that
    contained: bool
    orphan: bool
    job_process: JobProcess | None  # if that is its parent
    step: str | None  # that of the `civitals run` which it came from
    switches: tuple[str, ...]  # those of `_SWITCHES` that it has set

    @property
    def is_disabled(self) -> bool:
        return _DISABLE in self.switches

    @property
    def detached(self) -> bool:
        """It is a step that left its parent on purpose."""
        return self.job.provider is not None and self.stat.name in self.job.provider.detached_steps

    @property
    def began(self) -> float:
        above = self.job_process and read_stat(self.job_process.pid)
        return (above or self.stat).started


class Discovery:
    def __init__(self) -> None:
        self._young: dict[int, tuple[Stat, float]] = {}  # with when to look again

    @property
    def is_busy(self) -> bool:
        """Whether some process is to be looked at again."""
        return bool(self._young)

    def look(self, arrivals: list[Arrival], is_member: Callable[[int], bool]) -> tuple[list[Sighting], list[Arrival]]:
        """Also returns the processes that may descend from those, oldest first."""
        now = time.monotonic()
        due = {pid: stat for pid, stat in arrivals if not stat.is_kernel_thread}
        for pid, (_, look_at) in list(self._young.items()):
            if look_at <= now and self._young.pop(pid) and (stat := read_stat(pid)):
                due[pid] = stat
        sightings: dict[int, Sighting] = {}
        below: dict[int, Stat] = {}
        for pid, stat in _oldest_first(due.items()):
            if is_member(pid):
                continue
            if stat.parent in below:
                below[pid] = stat
            elif line := _line_of_job(pid, stat):
                below |= {each: its_stat for each, its_stat, named in line if _DISABLE not in named.switches}
                if line[-1][0] not in sightings and (sighting := _sight(*line[-1])):
                    sightings[sighting.pid] = sighting
            elif (age := now - stat.started) < _YOUNG_SECONDS and len(self._young) < _MAX_YOUNG:
                self._young[pid] = stat, now + age
        if not sightings:
            return [], []
        below |= {pid: stat for pid, (stat, _) in self._young.items()}
        return list(sightings.values()), _oldest_first(below.items())


def _oldest_first(processes: Iterable[Arrival]) -> list[Arrival]:
    return sorted(processes, key=lambda entry: (entry[1].start_tick, entry[0]))


def _read(pid: int) -> _Named | None:
    """The environment is full of secrets, and goes no further than this."""
    raw = read_of_process(pid, "environ")
    if not any(flag in raw for flag in _FLAGS):
        return None
    environment = dict(entry.partition("=")[::2] for entry in os.fsdecode(raw).split("\0"))
    switches = tuple(each for each in _SWITCHES if environment.get(each, "") not in ("", "0"))
    return _Named(ci.identify(environment), environment.get("CIVITALS_STEP_ID"), switches)


def why_it_names_no_job(pid: int) -> str | None:
    named = _read(pid)
    if named is None or named.job.provider is None:
        can_be_read = read_of_process(pid, "environ")
        return (
            "its environment has no CI system's variables" if can_be_read else "its environment is empty or unreadable"
        )
    if named.job.key is None:
        return f"its environment has some of the variables of {named.job.provider.name}, but not those that name a job"
    return f"its environment has {_DISABLE}" if _DISABLE in named.switches else None


def _line_of_job(pid: int, stat: Stat | None) -> list[tuple[int, Stat, _Named]]:
    """The process and those of its ancestors that name the same job."""
    line: list[tuple[int, Stat, _Named]] = []
    while stat and len(line) < _MAX_DEPTH and (named := _read(pid)) and named.job.key:
        first = line[0][2] if line else named
        if (named.job.key, _DISABLE in named.switches) != (first.job.key, _DISABLE in first.switches):
            break
        line.append((pid, stat, named))
        pid, stat = stat.parent, read_stat(stat.parent)
    return line


def _sight(pid: int, stat: Stat, named: _Named) -> Sighting | None:
    job, step, switches = named
    own, parents, parent = read_owner(pid), read_owner(stat.parent), read_stat(stat.parent)
    if own is None or job.provider is None:
        return None
    job_process = None
    if parent and parents and parent.name == job.provider.job_process:
        job_process = JobProcess(stat.parent, parent.start_tick, parents.local_pid, parents.uid)
    adopts = parent is not None and parents is not None and (parents.local_pid == 1 or parent.name == "systemd")
    try:
        owner = maker_of_user_namespace(pid) or _answers_for(pid)  # anyone may make a container of that kind
    except OSError:
        return None
    return Sighting(
        pid, stat, job, own.uid, owner, own.contained, adopts and not job_process, job_process, step, switches
    )


def _answers_for(pid: int) -> int:
    """A uid in a container means little, so the nearest process outside counts. Root, if none can be seen."""
    for _ in range(_MAX_DEPTH):
        owner, stat = read_owner(pid), read_stat(pid)
        if owner is None or stat is None:
            break
        if not owner.contained:
            return owner.uid
        pid = stat.parent
    return 0
