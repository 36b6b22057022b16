"""Decides which job started a container. Its processes are the engine's children, so descent doesn't tell.

A container is a job's if every `docker` or `podman` command that can have started it is that job's.
"""

import time
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from civitals.monitor.agent.sampled_job import SampledJob
from civitals.monitor.faults import log
from civitals.monitor.model.records import ContainerClaim
from civitals.monitor.sources.container_descriptions import ContainerDescriptions
from civitals.monitor.sources.container_table import Arrival, ContainerTable, Running
from civitals.monitor.sources.containers import container_of
from civitals.monitor.sources.engine_clients import Client
from civitals.monitor.sources.process import is_alive
from civitals.monitor.sources.process_tree import all_processes

_SECONDS_TO_FIND_ITS_JOB, _SECONDS_TO_BE_DESCRIBED = 5.0, 60.0
_SEVERAL = "the commands of more than one job or user fit it. Give it a --name that only this job uses"
_UNKNOWN = "its engine could not be asked which command made it"
_NO_RIGHT = "the user of the command that fits it is not root, nor in the group of the engine's socket"
_NOBODYS = "no job's `docker` or `podman` command started it, and its environment names no job"


class Claimant(NamedTuple):
    job: SampledJob
    step: str


@dataclass
class _Case:
    opened: float = field(default_factory=time.monotonic)
    waiting: list[Arrival] = field(default_factory=list)  # its new processes
    candidates: list[Client] | None = None  # once it has been described
    claimant: Claimant | None = None
    verdict: str | None = None
    told: set[str] = field(default_factory=set)  # the ids of the jobs that know it to be unclaimed


class ContainerClaims:
    """Every call is made with the agent's lock."""

    def __init__(self, descriptions: ContainerDescriptions, has_privileges: bool) -> None:
        self.table, self._has_privileges = ContainerTable(descriptions), has_privileges
        self._cases: dict[Running, _Case] = {}
        self._began = time.monotonic()

    @property
    def is_busy(self) -> bool:
        """Whether there is anything to follow between two new processes."""
        return bool(self._cases or self.table.clients)

    def look(self, arrivals: list[Arrival], jobs: Collection[SampledJob], thorough: bool) -> list[Arrival]:
        """Returns the arrivals, but holds a container's back until it is known whether a job started that."""
        free: list[Arrival] = []
        self.table.note_clients(arrivals)
        for arrival, running in self.table.sort([each for each in arrivals if not any(each[0] in it for it in jobs)]):
            if running:
                self._cases.setdefault(running, _Case()).waiting.append(arrival)
            else:
                free.append(arrival)
        # Oldest first: a `docker run` that has its container can't have made a later one.
        is_behind = False
        for running, case in sorted(self._cases.items(), key=lambda each: each[0].started):
            if case.candidates is None and running.present:
                is_behind |= not (running.answer and running.answer.is_ready)
                if is_behind and time.monotonic() - case.opened < _SECONDS_TO_BE_DESCRIBED:
                    continue
            if case.claimant is None and (case.waiting or thorough):
                self._decide(running, case, jobs)
            free += case.waiting
        return sorted(free, key=lambda each: (each[1].start_tick, each[0]))

    def _decide(self, running: Running, case: _Case, jobs: Collection[SampledJob]) -> None:
        """Again and again, since a job may be found only after its service containers have started."""
        made = running.answer and running.answer.description
        if case.candidates is None:
            starters = (each for each in running.present if each.action != "exec")
            case.candidates = [each for each in starters if not made or each.may_have_started(made)]
            by_name = [each for each in case.candidates if made and each.action in ("start", "restart")]
            case.candidates = by_name or case.candidates
            jobs_of_candidates = _jobs_of({each: claimant_of(each, jobs) for each in case.candidates})
            if made and (len(case.candidates) == 1 or (len(jobs_of_candidates) == 1 and any(jobs_of_candidates))):
                case.candidates[0].container = running.id
        for job in jobs:  # as it may have been before the daemon restarted
            if (claim := job.job.containers.claims.get(running.id)) and claim.problem is None:
                return self._award(running, case, Claimant(job, claim.step))
        clients = {each: claimant_of(each, jobs) for each in case.candidates}
        if not any(clients.values()):
            return None
        problem = _UNKNOWN if not made else _SEVERAL if len(_jobs_of(clients)) > 1 else None
        was_entered = any(stat.parent not in running.processes for _, stat in case.waiting)
        if problem and was_entered:  # of the jobs that may have started it, one may go on to name it
            self.table.note_clients(all_processes())
            naming = (each for each in self.table.clients.values() if each.names(running.id, running.names.name))
            users = {each: claimant_of(each, jobs) for each in naming if each.action != "run"}
            if len(_jobs_of(users)) == 1 and _jobs_of(users) <= _jobs_of(clients) - {None}:
                clients, problem = users, None
        if self._has_privileges and not any(each.may_use_engine_of(running.monitor or 0) for each in clients):
            problem = _NO_RIGHT
        for client, claimant in clients.items():
            if claimant and not case.claimant and not (problem and claimant.job.id in case.told):
                case.told.add(claimant.job.id)
                claim = ContainerClaim(running.id, claimant.step, client.pid, problem)
                claimant.job.post(partial(claimant.job.log.add, claim), set())
                if problem:
                    self._conclude(running, case, problem)
                else:
                    self._award(running, case, claimant)
        return None

    def _award(self, running: Running, case: _Case, claimant: Claimant) -> None:
        case.claimant, case.waiting = claimant, list(running.processes.items())
        claimant.job.post(partial(claimant.job.log.add, running.names), set())  # it may die before it is sampled
        self._conclude(running, case, f"job {claimant.job.id} started it", "found")

    def _conclude(self, running: Running, case: _Case, verdict: str, deed: str = "passed over") -> None:
        is_a_sandbox = running.names.pod and not running.names.name  # every pod has one, which only sleeps
        if verdict != case.verdict and (deed == "found" or running.started > self._began) and not is_a_sandbox:
            log.info("civitals: %s %s: %s", deed, ascii(str(running.names))[1:-1], verdict)
        case.verdict = verdict

    def hand_over(self, jobs: Collection[SampledJob], thorough: bool) -> None:
        """Gives each job its containers' new processes, unless a job has taken them by their environment."""
        if thorough:
            self.table.forget_what_has_gone()
        for running, case in list(self._cases.items()):
            if case.claimant and case.claimant.job not in jobs:
                case.claimant, case.candidates = None, []
                case.verdict = f"{case.verdict}, and has ended"
            if case.claimant and (new := [each for each in case.waiting if not any(each[0] in it for it in jobs)]):
                case.claimant.job.post(partial(_adopt, case.claimant, new), {pid for pid, _ in new})
            if case.candidates is not None:
                case.waiting = []
            if thorough and case.verdict is None and running.answer and running.answer.is_ready:
                if job := next((each for each in jobs if any(pid in each for pid in running.processes)), None):
                    self._conclude(running, case, f"it has processes of job {job.id}", "found")
                elif time.monotonic() - case.opened > _SECONDS_TO_FIND_ITS_JOB:
                    self._conclude(running, case, _NOBODYS)
            if self.table.running.get(running.id) is not running:
                del self._cases[running]

    def _case_of(self, pid: int) -> tuple[Running, _Case] | None:
        running = self.table.running.get(container_of(pid) or "")
        return (running, self._cases[running]) if running and running in self._cases else None

    def job_that_started(self, pid: int) -> SampledJob | None:
        """That process's container."""
        found = self._case_of(pid)
        return found[1].claimant.job if found and found[1].claimant else None

    def verdict_on(self, pid: int) -> str | None:
        found = self._case_of(pid)
        return found and f"{found[0].names}: {found[1].verdict or 'it has only just started'}"


def claimant_of(client: Client, jobs: Collection[SampledJob]) -> Claimant | None:
    """By its nearest ancestor that a job knows. GitHub's runner starts a job's containers itself."""
    for pid, start_tick in client.lineage:
        for job in jobs:
            process, found = job.job.processes.get(pid), job.job.context.found
            if process and process.start_tick == start_tick:
                return None if process.is_neighbour else Claimant(job, process.step)
            if (worker := found and found.job_process) and (worker.pid, worker.start_tick) == (pid, start_tick):
                return Claimant(job, job.id)
    return None


def _jobs_of(clients: dict[Client, Claimant | None]) -> set[SampledJob | None]:
    return {each.job if each else None for each in clients.values()}


def _adopt(claimant: Claimant, processes: list[Arrival]) -> None:
    job = claimant.job
    step = claimant.step if claimant.step in job.steps else next(iter(job.steps), claimant.step)
    for pid, stat in processes:
        if pid not in job.tree and is_alive(pid, stat.start_tick):
            job.tree.add(pid, stat.parent if stat.parent in job.tree else None, step)
