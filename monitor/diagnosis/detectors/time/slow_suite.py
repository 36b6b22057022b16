"""Says where the time went in a step that was stopped with nothing stuck, and how much was left."""

from collections import defaultdict

from civitals.monitor.diagnosis.evidence import stacks
from civitals.monitor.diagnosis.evidence.stops import Stop
from civitals.monitor.diagnosis.evidence.stuck_workers import Pace
from civitals.monitor.model.case_ids import family
from civitals.monitor.model.report import Contributor, Finding, Phase
from civitals.monitor.model.units import count, duration, rough_duration
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.steps import Step
from civitals.monitor.timeline.time_spent import TimeSpent
from civitals.monitor.timeline.worker import Worker

_ENOUGH_TO_ESTIMATE = 2  # finished tests
_MOST, _SOME = 0.6, 0.15
_MARGIN = 1.5  # the tests that are left may be slower, and so may the next run


def describe_progress(finding: Finding, job: Job, step: Step, stop: Stop, paces: list[Pace]) -> None:
    workers, elapsed = job.workers_of(step), stop.t - step.started.t
    spent = _time_spent(workers, stop.t)
    done = spent.finished
    firsts = (each[0].start for worker in workers for each in (worker.attempts, worker.without_figures) if each)
    before_tests = min([stop.t, *firsts]) - step.started.t
    finding.shares = {"tests": round(elapsed - before_tests, 3), "before": round(before_tests, 3)}
    finding.contributors = _slowest(spent)

    planned, running = _planned(workers), max(paces, key=lambda pace: pace.age)
    progress = f"{done:,} of {count(planned, 'test')}" if planned >= max(done, 1) else count(done, "test")
    sentences = [stop.how, f"Nothing was {'clearly ' * running.lengthy}stuck: {progress} had finished."]
    side_by_side = [job.framework.more_workers] * (len(paces) == 1 and bool(job.framework.more_workers))
    needed, remedy = "", ", ".join([*side_by_side, "split the suite, or speed up its slowest tests"])
    if before_tests > elapsed / 2:
        sentences.append(f"Most of the time, {duration(before_tests)}, went by before any test began.")
        remedy = "shorten what comes before the tests"
    if running.activity.phase == "collection":
        files = [each for worker in workers for each in worker.collections if each.end and each.name.endswith(".py")]
        sentences[1:] = [
            f"Nothing was stuck, but the tests were still being collected, after {count(len(files), 'file')}."
        ]
        slowest = sorted(files, key=lambda each: each.start - (each.end or 0))[:5]
        finding.contributors = [
            Contributor("harness", each.name, round((each.end or 0) - each.start, 3)) for each in slowest
        ]
        remedy = "move slow imports and work at import time into the tests that need them"
    if planned > done >= _ENOUGH_TO_ESTIMATE:
        left = (planned - done) * spent.seconds / done / len(paces)
        sentences.append(f"At that rate the other {planned - done:,} needed about {rough_duration(left)} more.")
        needed = f" to about {rough_duration(_MARGIN * (elapsed + left))}"
    raise_it = "If a time limit did this, raise it" if stop.kind == "interrupted" else "Raise the time limit"
    finding.advise(f"{raise_it}{needed}.", f"Or {remedy}.")
    if running.lengthy:
        sentences.append(
            f"The test that was running had lasted {duration(running.age)}, like an earlier one that ended."
        )
        finding.add_advice("If the test that was running is usually quick, it had hung: see the stack.")
    elif finding.victim and [family(finding.victim)] != [each.name for each in finding.contributors[:1]]:
        sentences.append("The test that was running is not to blame.")
    if spent.setup + spent.call + spent.teardown > elapsed / 2:
        place = stacks.innermost_function(stacks.latest_stacks(step, stop.t, [running.worker.header.pid]))
        finding.add_advice(_where_it_went(spent, workers, {running.activity.phase: place}))
    finding.describe(*sentences)


def _where_it_went(time: TimeSpent, workers: list[Worker], places: dict[Phase | None, str | None]) -> str:
    """`places` has the line at which it was stopped, by the phase that it was in."""
    phases: dict[Phase, float] = {"setup": time.setup, "call": time.call, "teardown": time.teardown}
    spent, idle = sum(phases.values()), time.idle
    around = [each for each in phases if each != "call" and phases[each] > _SOME * spent]
    outside = sum(phases[each] for each in around)
    where = around if outside > _MOST * spent else ["call"]
    at = "".join(f" It was stopped in {place}." for phase, place in places.items() if place and phase in where)
    if where is around:
        fixtures: defaultdict[str, float] = defaultdict(float)
        for span in (span for worker in workers for span in worker.fixtures.spans):
            for start, until in ((span.start, span.end), (span.teardown_at, span.released)):
                fixtures[f"{span.scope} fixture {span.name}"] += until - start if start and until else 0
        shared = (name for name, seconds in fixtures.items() if seconds > outside / 2)
        which = next(shared, "the fixtures and hooks that run for each test")
        share = f"{outside / spent:.0%} of the tests' time went to {' and '.join(around)}"
        return f"{share}, in {which}: do that less often.{at}"
    if idle > _MOST * spent:
        return f"The tests were idle for {idle / spent:.0%} of their time: mock sleeps, retries and network calls.{at}"
    return ""


def _time_spent(workers: list[Worker], t: float) -> TimeSpent:
    spent = TimeSpent()
    for worker in workers:
        worker.add_time(spent, t)
    return spent


def _slowest(spent: TimeSpent) -> list[Contributor]:
    return [Contributor("test", name, round(seconds, 3)) for name, seconds in spent.by_family.most_common(5)]


def slowest_tests(workers: list[Worker], t: float) -> list[Contributor]:
    return _slowest(_time_spent(workers, t))


def _planned(workers: list[Worker]) -> int:
    """The workers of one controller each collect the whole suite."""
    plans = {worker.parent or worker: worker.plan.tests for worker in workers if worker.plan}
    return sum(plans.values())
