"""What is done only to a job that the daemon found. The step that stands for the whole of it has the job's id."""

from civitals.monitor.agent.watched_job import WatchedJob
from civitals.monitor.diagnosis.live import stuck_processes
from civitals.monitor.model import records
from civitals.monitor.sources.discovery import Sighting
from civitals.monitor.timeline.processes import Process


def begin(watched: WatchedJob, sighting: Sighting, spool: int | None) -> None:
    started, ci = watched.job.started, sighting.job
    assert ci.provider and ci.key
    provider = ci.provider
    habits = provider.detached_steps, provider.hides_failures
    watched.journal.add(
        records.Found(provider.name, ci.key, ci.tie_breakers, sighting.uid, sighting.job_process, *habits)
    )
    watched.journal.add(records.StepStarted(started.t, started.id, started.identity.name, run_pid=0, probe=False))
    watched.journal.flush()  # a daemon that is killed in the next second must not leave an empty recording
    watched.open_step(started.id, spool, shared=True)
    watched.tree.expect_orphans_of(sighting.pid, started.id)


def enter(watched: WatchedJob, sighting: Sighting) -> None:
    ci, found = sighting.job, watched.job.outline.found
    assert found
    # A process that lost its parent before we saw it keeps no job alive. But a runner may be a container's pid 1.
    has_begun = watched.tree.has_entry or (watched.job.outline.entries and not sighting.contained)
    stray = sighting.orphan and not sighting.detached and (found.job_process or has_begun)
    entry: records.Entry | None = None if stray else "step" if sighting.job_process else "other"
    step = sighting.step if sighting.step and sighting.step in watched.steps else watched.job.started.id
    watched.tree.add(sighting.pid, None, step, entry)
    watched.learn(ci.identity.name if ci.named else None, ci.time_limit)
    if ci.problem:
        watched.journal.note(ci.problem)


def adopt_marks(watched: WatchedJob, name: str, owner: int) -> None:
    opened = watched.steps.get(watched.job.started.id)
    if opened and opened.marks:
        opened.marks.adopt(name, owner)


def left_running(watched: WatchedJob) -> list[Process]:
    """After a cancel, whose signals reach only the step's shell."""
    job = watched.job
    step = job.steps[job.started.id]
    return [each for each in stuck_processes(job, step, job.now) if each.top.entry and each.top.gone_at]


def ended_at(watched: WatchedJob) -> float:
    """Not counting the wait for a further step."""
    job = watched.job
    ends = [each.gone_at or job.now for each in job.outline.entries]
    return max([job.started.t, *ends, *(min(worker.after_last_mark, job.now) for worker in job.workers)])
