"""What the guards, the budgets and --fit did, test by test. The findings name only the worst."""

from collections.abc import Iterator

from civitals.monitor.diagnosis.evidence.facts import Facts
from civitals.monitor.model.report import MAX_EVENTS, Event
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.worker import Worker


def events_of(facts: Facts) -> list[Event]:
    found = [each for worker in facts.workers for each in events_in(facts.job, worker)]
    for measure, tests in facts.excesses.items():
        found += [
            Event("budget", it.id, measure, it.worker, it.at_seconds, taken=round(taken, 3), limit=limit)
            for taken, limit, it in tests.values()
        ]
    kept = sorted(found, key=lambda each: each.type != "guard")[:MAX_EVENTS]
    return sorted(kept, key=lambda each: each.at_seconds or 0)


def events_in(job: Job, worker: Worker) -> Iterator[Event]:
    """Those that are known while the job runs."""
    for mark, activity in {activity.span: (mark, activity) for mark, activity in reversed(worker.guarded)}.values():
        yield Event("guard", activity.victim or "", mark.measure, worker.name, round(mark.t - job.started.t, 3))
    for held in worker.held:
        at, seconds = round(held.since - job.started.t, 3), round(max(0.0, held.t - held.since), 3)
        yield Event("fit", held.id, held.measure, worker.name, at, seconds)
