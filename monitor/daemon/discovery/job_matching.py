"""Decides which job a sighted process belongs to, and when a found job is over."""

import time
from collections import deque
from collections.abc import Callable, Collection
from functools import partial
from typing import TypeVar

from civitals.monitor.agent.sampled_job import SampledJob
from civitals.monitor.daemon.discovery import discovered_job
from civitals.monitor.daemon.discovery.environment import Arrival, Discovery, Sighting
from civitals.monitor.faults import log
from civitals.monitor.model.records import Found
from civitals.monitor.sources.process import is_alive

_REMEMBERED = 5000
_LONGEST_JOB = 7 * 86400
_SECONDS_A_LINE = 10.0  # in the log, for each reason
_HAS_ENDED = "the job that its environment names has ended"
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class JobMatching:
    def __init__(
        self,
        start_job: Callable[[Sighting], SampledJob | None],
        starter_of_container: Callable[[int], SampledJob | None],
        idle_seconds: float,
    ) -> None:
        self._start_job, self._starter_of_container = start_job, starter_of_container
        self.passed_over: dict[tuple[int, int], str] = {}  # why, by pid and start tick
        self._switches: dict[SampledJob, deque[Sighting]] = {}  # of its latest steps
        self._idle_seconds = idle_seconds
        self._discovery = Discovery()
        self._started = time.monotonic()
        # Of jobs that have ended. What they left running must not pass for a new one.
        self._spent_processes: dict[tuple[int, int], None] = {}
        self._spent_keys: dict[tuple[int, str], None] = {}
        self._closed: dict[tuple[int, str, tuple[str, ...]], None] = {}  # by a hook, before the CI's own clean-up
        self._logged_at: dict[str, float] = {}
        self._busy_at: dict[SampledJob, float] = {}

    @property
    def is_busy(self) -> bool:
        return self._discovery.is_busy

    def place(self, arrivals: list[Arrival], jobs: Collection[SampledJob]) -> None:
        sightings, below = self._discovery.look(arrivals, lambda pid: any(pid in each for each in jobs))
        for sighting in sightings:
            if any(sighting.pid in each for each in jobs):
                continue
            starter = self._starter_of_container(sighting.pid) if sighting.contained else None
            alike = [each for each in jobs if not each.ending and _fits(each.job.context.found, sighting)]
            if starter and starter not in alike:
                continue  # whatever it says of itself
            recorder = starter or _choose(alike, sighting)
            why_not = self._why_it_is_spent(sighting)
            if not (recorder or why_not or sighting.is_disabled):
                why_not = self._why_it_starts_no_job(sighting, alike)
                recorder = None if why_not else self._start_job(sighting)
            if why_not:
                self._pass_over(sighting, why_not)
                continue
            if recorder and not sighting.orphan:
                self._note_step(recorder, sighting)
            if recorder and not sighting.is_disabled:
                recorder.post(partial(discovered_job.enter, recorder, sighting), {sighting.pid})
                recorder.offer(below)

    def _note_step(self, recorder: SampledJob, sighting: Sighting) -> None:
        steps = self._switches.setdefault(recorder, deque(maxlen=2))
        if not steps or steps[-1].stat.start_tick < sighting.stat.start_tick:  # a disabled one is seen again
            steps.append(sighting)

    def _pass_over(self, sighting: Sighting, reason: str) -> None:
        key, now = (sighting.pid, sighting.stat.start_tick), time.monotonic()
        if key not in self.passed_over and now - self._logged_at.get(reason, -_SECONDS_A_LINE) >= _SECONDS_A_LINE:
            self._logged_at[reason] = now
            log.info("civitals: passed over pid %s of job %a: %s", sighting.pid, sighting.job.identity.name, reason)
        _remember(self.passed_over, key, reason)

    def _why_it_is_spent(self, sighting: Sighting) -> str | None:
        processes = [(sighting.pid, sighting.stat.start_tick)]
        processes += [(each.pid, each.start_tick) for each in [sighting.job_process] if each]
        return _HAS_ENDED if any(each in self._spent_processes for each in processes) else None

    def _why_it_starts_no_job(self, sighting: Sighting, alike: list[SampledJob]) -> str | None:
        job = sighting.job
        is_closed = (sighting.owner, job.key, job.tie_breakers) in self._closed
        if is_closed and job.provider and not job.provider.repeats_keys:
            return _HAS_ENDED
        if not sighting.orphan:
            return None
        if sighting.stat.started < self._started:
            return "it has lost its parent, and is older than the daemon, so its job has probably ended"
        if sighting.detached:
            return None
        if any(sighting.owner in (0, each.owner) for each in alike):
            return "it has lost its parent, and more than one job fits its environment"
        return _HAS_ENDED if (sighting.owner, job.key or "") in self._spent_keys else None

    def switches_of(self, recorder: SampledJob, hook: Collection[int]) -> list[str]:
        """Those of its last step before the `hook`'s processes, which don't get the workflow's variables."""
        steps = [each for each in self._switches.get(recorder, ()) if each.pid not in hook]
        return list(steps[-1].switches) if steps else []

    def is_over(self, recorder: SampledJob, now: float) -> bool:
        """Between two steps a job has no process at all."""
        job, found = recorder.job, recorder.job.context.found
        if found is None:
            return False
        if found.job_process:
            return not is_alive(found.job_process.pid, found.job_process.start_tick)
        if now - job.started.t > _LONGEST_JOB:
            return True
        testing = any(
            each.is_worker and each.worker and each.worker.last_mark_at > now - 1 for each in job.live.values()
        )
        # A server that a step started in the background may outlast the job by days.
        entries = (each for each in job.live.values() if each.entry)
        stepping = any(
            each.is_worker or each.name in found.detached_steps or not recorder.tree.is_adopted(each.pid)
            for each in entries
        )
        if stepping or testing or len(recorder.steps) > 1:
            self._busy_at.pop(recorder, None)
        return now - self._busy_at.setdefault(recorder, now) > self._idle_seconds

    def close(self, owner: int, found: Found) -> None:
        _remember(self._closed, (owner, found.key, found.tie_breakers), None)

    def forget(self, recorder: SampledJob) -> None:
        self._busy_at.pop(recorder, None)
        self._switches.pop(recorder, None)
        found = recorder.job.context.found
        if found:
            _remember(self._spent_keys, (recorder.owner, found.key), None)
            for process in (*recorder.job.live.values(), found.job_process):
                if process:
                    _remember(self._spent_processes, (process.pid, process.start_tick), None)


def _remember(among: dict[_Key, _Value], key: _Key, value: _Value) -> None:
    among[key] = value
    if len(among) > _REMEMBERED:
        del among[next(iter(among))]


def _fits(found: Found | None, sighting: Sighting) -> bool:
    if found is None or found.key != sighting.job.key:
        return False
    if found.job_process and sighting.job_process:
        return found.job_process == sighting.job_process
    pairs = zip(found.tie_breakers, sighting.job.tie_breakers, strict=False)
    return all(ours == theirs or not (ours and theirs) for ours, theirs in pairs)


def _choose(alike: list[SampledJob], sighting: Sighting) -> SampledJob | None:
    """Anyone can copy a job's variables, so only root's containers join another user's job, and only a sole one."""
    own = [each for each in alike if each.owner == sighting.owner]
    provider = sighting.job.provider
    may_join = sighting.owner == 0 and sighting.contained and provider and provider.has_host_side
    candidates = own or (alike if may_join else [])
    runners = {(each.owner, each.job.started.identity.runner) for each in candidates}
    return candidates[-1] if len(runners) == 1 else None
