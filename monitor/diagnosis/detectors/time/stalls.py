"""Explains where the time went when a step, or one test, was stopped."""

import math
from collections.abc import Iterator
from itertools import takewhile

from msgspec.structs import replace

from civitals.monitor.diagnosis.advice import exit_blockers, hangs, summaries
from civitals.monitor.diagnosis.advice.steps import without_it
from civitals.monitor.diagnosis.detectors.time.slow_suite import describe_progress
from civitals.monitor.diagnosis.detectors.time.starvation import blame_leftover_threads, describe_starvation
from civitals.monitor.diagnosis.evidence import stacks, waits
from civitals.monitor.diagnosis.evidence.cpu_activity import CpuActivity, cpu_activity, uses_cpu
from civitals.monitor.diagnosis.evidence.facts import Facts
from civitals.monitor.diagnosis.evidence.stops import Stop
from civitals.monitor.diagnosis.evidence.stuck_workers import Pace, paces_at
from civitals.monitor.diagnosis.evidence.waits import waits_in
from civitals.monitor.model.case_ids import family
from civitals.monitor.model.marks import Frame, ThreadStack, TimedOut
from civitals.monitor.model.records import ProcessStack
from civitals.monitor.model.report import AdviceStep, Contributor, Finding
from civitals.monitor.model.units import duration
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.steps import Step
from civitals.monitor.timeline.worker import Process

_MAX_STUCK_WORKERS = 4
_STATES = {
    "blocked": "waiting, and used next to no CPU",
    "busy": "busy computing",
    "starved": "held up for lack of CPU or memory",
}
_STATE_UNKNOWN = "There are too few samples to say what it was doing."
_NO_TEST = "No test was known to be running."
_OF_A_JAVASCRIPT_TEST = (
    "If it is only slow, raise its timeout.",
    AdviceStep(
        "Otherwise a promise that it awaits never settles, or `done` is never called.",
        "Make every path end it, on an error too. With fake timers, advance them.",
    ),
)
_MAX_COMPARED = 32  # processes


def detect_stops(facts: Facts, found: list[Finding]) -> Iterator[Finding]:
    for step, stop in facts.stops.items():
        if step in facts.steps and not any(kill.brought_about(stop) for kill in facts.kills):
            yield from _explain_stop(facts.job, step, stop)


def detect_test_timeouts(facts: Facts, found: list[Finding]) -> Iterator[Finding]:
    for worker in facts.workers:
        step = facts.job.steps[worker.step]
        for mark, activity in worker.failures:
            if isinstance(mark, TimedOut):
                pace = Pace(worker, activity, mark.t, True)
                finding = explain_test_timeout(facts.job, step, pace, mark.frames, mark.limit)
                finding.victim = mark.id or finding.victim
                yield facts.judged(finding, step)


def explain_test_timeout(job: Job, step: Step, pace: Pace, frames: list[Frame], limit: float | None = None) -> Finding:
    limit, framework = limit or getattr(pace.activity.span, "time_limit", None), pace.worker.framework
    whose = "The test framework" if framework.has_a_heap else "pytest-timeout"
    stop = Stop("timeout", pace.t, f"{whose}'s {duration(limit) + ' ' if limit else ''}limit was reached.")
    if framework.runtime == "node" and limit and _is_a_small_part_of_its_file(pace, limit):
        finding = _finding(job, stop, "progressing", pace)
        finding.describe(stop.how, "It covers a whole file, and earlier tests had taken most of it.")
        finding.advise("Raise --test-timeout, or split the file.")
        return finding
    finding = explain_stall(job, step, stop, pace, stacks.stack_of(pace.worker.header.pid, frames))
    if framework.runtime == "node" and finding.cause in ("blocked", "unknown") and finding.phase != "exit":
        finding.advise(*_OF_A_JAVASCRIPT_TEST)
    elif finding.phase in ("setup", "teardown") and not framework.has_a_heap:
        finding.add_advice("If the fixture is only slow, `-o timeout_func_only=true` leaves fixtures out of the limit.")
    return finding


def _is_a_small_part_of_its_file(pace: Pace, limit: float) -> bool:
    span = pace.activity.span
    return not getattr(span, "sharers", ()) and pace.t - (span.start if span else pace.t) < limit / 2


def _explain_stop(job: Job, step: Step, stop: Stop) -> list[Finding]:
    paces = paces_at(job, step, stop.t)
    if not paces:
        return [_without_tests(job, step, stop)]
    stuck = sorted((pace for pace in paces if pace.stuck), key=lambda pace: pace.activity.since)
    findings = [explain_stall(job, step, stop, pace) for pace in stuck[:_MAX_STUCK_WORKERS]]
    if findings:
        return sorted(findings, key=lambda each: each.cause != "busy")  # one that waits may be waiting for it
    slowest = max(paces, key=lambda pace: pace.age)
    finding = _finding(job, stop, "progressing", slowest)
    if slowest.lengthy:  # it may be a hang that an earlier slow test disguises: show what there is
        doubt = explain_stall(job, step, stop, slowest)
        finding.evidence, finding.stack = doubt.evidence, doubt.stack
    describe_progress(finding, job, step, stop, paces)
    work = _effort_of_step(job, step, stop)
    for worker in (each.worker for each in paces):
        if blame_leftover_threads(finding, worker, stacks.latest_stacks(step, stop.t, [worker.header.pid]), stop.t):
            finding.cause = "starved"
            return [finding]
    if work.cause == "starved":  # every test is slow, so none stands out
        finding.cause, finding.evidence = "starved", _describe_effort(work)
        describe_starvation(finding, job, work, stop.t)
    return [finding]


def explain_stall(
    job: Job,
    step: Step,
    stop: Stop,
    pace: Pace,
    known_stack: list[ProcessStack] | None = None,
    is_ended_alone: bool = False,
) -> Finding:
    worker, activity = pace.worker, pace.activity
    work = cpu_activity(job, activity.since, pace.t, pace.involves)
    last = job.snapshots.between(activity.since, pace.t)[-1:]
    involved = [each for snapshot in last for each in snapshot.processes if pace.involves(each)]
    helpers = [each for snapshot in last for each in snapshot.processes if pace.may_serve(each)]
    pids = dict.fromkeys([worker.pid_running(activity.span)])
    pids.update(
        (each.local_pid, None)
        for each in (*sorted(involved, key=lambda each: not each.looks_like_python), *helpers)
        if each is not worker.process
    )
    found = _stacks_of(job, step, pace, list(pids))
    found = _with(known_stack[0], found) if known_stack else found
    stall = waits_in(
        found, (*involved, *helpers), _busy(job, activity.since, pace.t, [*involved, *helpers]), helpers, pace.t
    )
    cause = "busy" if work.cause == "blocked" and stall and stall.root.is_busy else work.cause
    starting = "Starting the tests" if worker.framework.has_a_heap else "Starting pytest and loading conftest.py"
    subject = {
        "collection": f"Importing {activity.victim}" if activity.victim else starting,
        "call": "The test",
        None: f"{worker.framework.name}'s own work between two tests",
    }.get(activity.phase, f"The test's {activity.phase}")
    if activity.phase == "setup" and activity.span and activity.span.type == "harness":
        subject = "A hook outside its tests, such as beforeAll or afterAll,"
    if activity.phase == "collection" and worker.framework.runtime == "jvm":
        subject = "Setting up its class, as in @BeforeAll or a static initializer,"
    owner = worker.owner_at(pace.t)
    if owner.type == "test" and (failed := worker.requester(pace.t)).start >= activity.since:
        owner = failed  # pytest-timeout's error is reported once the fixture that it stopped has ended
    if owner.type == "fixture":
        subject = f"The {'teardown' if activity.phase == 'teardown' else 'setup'} of {owner.scope} fixture {owner.name}"
    finding = _finding(job, stop, cause, pace)
    state = f"It was {_STATES[work.cause]}." if work.cause in _STATES else _STATE_UNKNOWN
    lasted = f"{subject} had lasted {duration(pace.age)}."
    if activity.phase == "exit" and owner.type != "fixture":
        lasted = f"The tests had finished {duration(pace.age)} earlier, but their process had not exited."
    finding.describe(stop.how, f"{lasted} {state}")
    hangs.add_to(finding, stall, worker)
    finding.shares = {"stalled": round(pace.age, 3), "before": round(activity.since - step.started.t, 3)}
    finding.evidence = _describe_effort(work)
    if work.cause == "busy":
        finding.evidence += summaries.thread_caveat(worker, pace.t)
    if activity.span:
        finding.contributors = [Contributor(owner.type, family(owner.name), round(pace.age, 3))]
    if stall and stall.root.is_helper and (helper := stall.root.process):
        by = helper.starter if helper.starter and helper.starter.type != "harness" else None
        culprit = Contributor(by.type, family(by.name), None) if by else Contributor("process", str(helper), None)
        finding.contributors.insert(0, replace(culprit, amount=round(pace.age, 3)))
    if cause == "starved":
        describe_starvation(finding, job, work, pace.t)
    elif (
        not (cause == "busy" and blame_leftover_threads(finding, worker, found, pace.t))
        and owner.type == "test"
        and cause != "unknown"
        and not is_ended_alone
        and not getattr(owner, "sharers", ())
    ):
        finding.add_advice(*without_it(worker.framework, activity.victim))
    if children := [str(each) for each in involved if not worker.runs_tests_in(each, activity.span)]:
        finding.evidence.append("child processes still running: " + ", ".join(children[:5]))
    finding.evidence += stacks.why_none(step, found)
    if activity.phase == "exit" and worker.framework.runtime == "node" and cause == "blocked":
        exit_blockers.name_open_handles(finding, pace, stop)
    elif activity.phase == "exit":
        exit_blockers.name_threads(finding, pace, found, [each.starter for each in involved if each.starter])
    return finding


def _stacks_of(job: Job, step: Step, pace: Pace, pids: list[int]) -> list[ProcessStack]:
    """Ctrl-C leaves a traceback, which is as good as a dump. It also shows the coroutine that an event loop hides."""
    worker, since = pace.worker, pace.activity.since
    later = worker.attempts.count_before(math.nextafter(pace.t, math.inf))  # such a test may hang too
    until = worker.attempts[later].start if later < len(worker.attempts) else math.inf
    found = stacks.latest_stacks(job.steps[worker.step], since, pids, until)
    found = found or stacks.latest_stacks(step, since, pids, until)
    found = stacks.focused_on(pace, found)
    frames = next((each.frames for each in worker.interruptions if each.t >= pace.t), [])
    if not stacks.has_frames(found[:1]) or found[0].local_pid != pids[0]:
        others = [each for each in found if each.local_pid != pids[0]]
        return stacks.stack_of(pids[0], frames) + others if frames else found
    if pids[0] == worker.header.pid and waits.is_in_an_event_loop(found[0].threads[0]):
        found[0] = _awaiting(found[0], frames)
    return found


def _with(known: ProcessStack, found: list[ProcessStack]) -> list[ProcessStack]:
    """The stack at which a test was ended. One that was taken from outside has more, but hides a waiting task."""
    own = next((each for each in found if each.local_pid == known.local_pid), None)
    others, frames = [each for each in found if each is not own], known.threads[0].frames
    if own is None or not stacks.has_frames([own]):
        return [known, *others]
    if waits.is_in_an_event_loop(own.threads[0]):
        own = _awaiting(own, frames)
    elif _runs_a_loop(own.threads[0].frames) and not _runs_a_loop(frames):
        own = replace(own, threads=[*own.threads, ThreadStack(0, "of its asyncio task", frames, "event_loop")])
    return [own, *others]


def _runs_a_loop(frames: list[Frame]) -> bool:
    return any(each.function.endswith("run_until_complete") for each in frames)


def _awaiting(stack: ProcessStack, frames: list[Frame]) -> ProcessStack:
    """`frames` may begin with those of the coroutine that its event loop hides."""
    main, *rest = stack.threads
    awaiting = list(takewhile(lambda each: not each.file.endswith(("/asyncio/runners.py", "/selectors.py")), frames))
    if not stacks.place_in(awaiting):
        return stack
    return ProcessStack(stack.local_pid, [replace(main, frames=awaiting, state="event_loop"), *rest])


def _busy(job: Job, since: float, t: float, processes: list[Process]) -> list[Process]:
    likeliest = sorted(processes, key=lambda each: -each.cpu_seconds)[:_MAX_COMPARED]
    return [each for each in likeliest if uses_cpu(job, since, t, each)]


def _effort_of_step(job: Job, step: Step, stop: Stop) -> CpuActivity:
    return cpu_activity(job, step.started.t, stop.t, lambda process: not process.ours and job.is_in(process, step))


def _without_tests(job: Job, step: Step, stop: Stop) -> Finding:
    work = _effort_of_step(job, step, stop)
    seen = [each for snapshot in job.snapshots.between(stop.t - 2, stop.t) for each in snapshot.processes]
    alive = [
        each for each in dict.fromkeys(seen) if not each.ours and job.is_in(each, step) and each.alive_at(stop.t - 0.2)
    ]
    leaves = [each for each in alive if all(other.parent is not each for other in alive)]
    if any(each.top.pid_namespace for each in leaves):  # then the step's own process only waits for its container
        leaves = [each for each in leaves if each.entry != "step"]
    busy = _busy(job, step.started.t, stop.t, alive)
    leaves = list(dict.fromkeys([*busy, *leaves]))
    # A Python or a JVM that waits for its child has the line at which it does.
    above = [each for each in alive if each not in leaves]
    shown = dict.fromkeys([*[each for each in above if stacks.runtime_of(each)][-1:], *leaves, *above])
    found = stacks.latest_stacks(step, step.quiet_since(stop.t - 1), (each.local_pid for each in shown))
    found = stacks.tests_first(found)
    finding = _finding(job, stop, work.cause, None)
    tests = list(dict.fromkeys(thread.test for each in found for thread in each.threads if thread.test))
    running = f"The stacks show {', '.join(tests[:_MAX_STUCK_WORKERS])}." if tests else _NO_TEST
    finding.describe(stop.how, running, f"The command was {_STATES[work.cause]}." if work.cause in _STATES else "")
    if len(tests) == 1 and any(each.runtime == "go" for each in found):  # a JVM's may be a method that sets tests up
        finding.victim = tests[0]
    hangs.add_to(finding, waits_in(found, alive, busy, (), stop.t), None)
    finding.contributors = [Contributor("process", str(each), round(stop.t - each.started, 3)) for each in leaves[:5]]
    if work.cause == "blocked" and leaves and all(each.started > stop.t - work.seconds for each in leaves):
        finding.cause, finding.contributors = "unknown", []
        finding.describe(stop.how, _NO_TEST, "The command was still starting processes.")
        finding.advise("See in its output whether it was making progress, or polling for something that never came.")
    finding.evidence = _describe_effort(work) + stacks.why_none(step, found)
    if work.cause == "starved":
        describe_starvation(finding, job, work, stop.t)
    return finding


def _describe_effort(work: CpuActivity) -> list[str]:
    return [f"it used {work.cores:.0%} of a CPU core over the last {duration(work.seconds)}"] if work.seconds else []


def _finding(job: Job, stop: Stop, cause: str, pace: Pace | None) -> Finding:
    finding = replace(summaries.unknown(stop.kind, "", "", job, None, stop.t), cause=cause, unit="seconds")
    return replace(finding, victim=pace.activity.victim, phase=pace.activity.phase) if pace else finding
