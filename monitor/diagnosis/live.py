"""What can be said while a job still runs: that memory is nearly gone, what has stalled, and whose stacks to take."""

from msgspec.structs import replace

from civitals.monitor.diagnosis.accounting.holdings import holdings_at, sizes_under
from civitals.monitor.diagnosis.accounting.shares import Split
from civitals.monitor.diagnosis.evidence import stacks
from civitals.monitor.diagnosis.evidence.cpu_activity import cpu_activity
from civitals.monitor.diagnosis.evidence.stacks import runtime_of
from civitals.monitor.diagnosis.evidence.stuck_workers import Pace, paces_at
from civitals.monitor.model.protocol import StackTarget
from civitals.monitor.model.report import Stall
from civitals.monitor.model.units import duration, size
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.limits import Limit
from civitals.monitor.timeline.spans import Attempt, Span
from civitals.monitor.timeline.steps import Step
from civitals.monitor.timeline.worker import Process

STALL_SECONDS = 20.0
_MAX_TARGETS = 8
_SHORTEST_LOOK, _BEFORE_ITS_LIMIT = 1.0, 2.5  # the agent looks once a second
_PATIENCE_WITHOUT_TESTS = 3  # times as long: a job often waits for the network
_HOLDER_PHRASES = {
    "test": "{}, running now",
    "leak": "{}, an earlier test",
    "background": "what {} left running",
    "fixture": "fixture {}",
    "parallelism": "worker {}",
}


def near_limit_line(job: Job, limit: Limit, racing: bool) -> str:
    """If the kernel is about to kill `run` along with the tests, this is all that the log will show."""
    snapshot = job.snapshots.latest
    sizes = sizes_under(limit, snapshot)
    workers = list(dict.fromkeys(each.worker for each in sorted(sizes, key=lambda each: -sizes[each]) if each.worker))
    split = Split(holdings_at(snapshot, limit)[1], None)
    holders = ((holder, share) for share in split.shares for holder in split.holders(share)[:1])
    largest = max(holders, key=lambda pair: pair[0].amount or 0, default=None)
    running = [victim for each in workers if (victim := each.activity_at(snapshot.t).victim)]
    line = f"memory is at {limit.used / limit.size:.0%} of {limit}" + (" and rising fast" if racing else "")
    if running:
        line += "; running: " + ", ".join(running[:4]) + (f" and {len(running) - 4} more" if running[4:] else "")
    if largest:
        holder, share = largest
        line += f"; largest holder: {_HOLDER_PHRASES.get(share, '{}').format(holder.name)} ({size(holder.amount or 0)})"
    return line


def stalls(job: Job, shortest: float) -> list[Stall]:
    step, t = job.first_step, job.now
    if step is None:
        return []
    paces = paces_at(job, step, t)
    if not paces and _has_stood_still(job, step, t, shortest):
        taken = stacks.latest_stacks(step, step.active_at, (each.local_pid for each in job.live.values()))
        taken = stacks.tests_first(taken)
        return [Stall(None, None, None, t - step.active_at, "blocked", stacks.innermost(taken), stacks.render(taken))]
    found = []
    for pace in sorted((each for each in paces if each.stuck and each.age >= shortest), key=lambda each: -each.age):
        worker, (span, phase, since) = pace.worker, pace.activity
        pid = worker.pid_running(span)
        taken = stacks.focused_on(pace, stacks.latest_stacks(job.steps[worker.step], since, [pid]))
        place, stack = stacks.innermost(taken), stacks.render(taken)
        cause = cpu_activity(job, since, t, pace.involves).cause
        found.append(Stall(worker.name, pace.activity.victim, phase, pace.age, cause, place, stack))
        if len(found) == _MAX_TARGETS:
            break
    return found


def stall_line(stall: Stall) -> str:
    """Nobody knows yet whether it will end."""
    place = f", at {stall.location}" if stall.location else ""
    doing = {"busy": ", computing", "blocked": ", waiting", "starved": ", short of CPU or memory"}.get(stall.cause, "")
    return f"{stall.test} has been in its {stall.phase} phase for {duration(stall.seconds)}{doing}{place}"


def _has_stood_still(job: Job, step: Step, t: float, shortest: float) -> bool:
    waiting = (each for each in job.live.values() if not each.ours and (each.entry or not step.is_found))
    return t - step.active_at >= _PATIENCE_WITHOUT_TESTS * shortest and any(job.is_in(each, step) for each in waiting)


def stuck_processes(job: Job, step: Step, t: float, shortest_stall: float = 0.0) -> list[Process]:
    """The workers that may be stuck, and their helpers. With none, those of an idle or stopped step."""
    paces = paces_at(job, step, t)
    members = [each for each in job.live.values() if not each.ours and job.is_in(each, step)]
    stuck = [
        pace
        for pace in paces
        if (pace.lengthy and pace.age >= shortest_stall) or is_near_its_limit(pace.activity.span, t)
    ]
    if not shortest_stall:  # a stack may show what slowed it down, but a cancel can't wait for one without a reason
        has_time = any(each.reason == "timeout" for each in step.stops)
        stuck += [each for each in paces if each not in stuck and (has_time or each.worker.tests_with_live_threads(t))]
    if paces:
        members = [each for each in members if any(_concerns(each, pace) for pace in stuck)]
    elif shortest_stall:
        members = list(filter(runtime_of, members)) if _has_stood_still(job, step, t, shortest_stall) else []
    readings = job.snapshots.latest.processes

    def order(process: Process) -> tuple[bool, ...]:
        is_idle = process not in readings or readings[process].state != "R"
        return not process.is_worker, is_idle, not any(pace.involves(process) for pace in stuck)

    members.sort(key=order)
    others = [each for each in members if not runtime_of(each)]
    return [*filter(runtime_of, members)][:_MAX_TARGETS] + others[:_MAX_TARGETS]


def _concerns(process: Process, pace: Pace) -> bool:
    return process is pace.worker.process or pace.involves(process) or pace.may_serve(process)


def is_near_its_limit(span: Span | None, t: float) -> bool:
    """pytest-timeout's own stack shows neither children nor what a call waits for."""
    limit = span.time_limit if isinstance(span, Attempt) else None
    return bool(span and limit and t - span.start >= max(_SHORTEST_LOOK, limit - _BEFORE_ITS_LIMIT, limit / 2))


def stack_target(process: Process) -> StackTarget:
    worker, runtime = process.worker, runtime_of(process)
    target = StackTarget(process.local_pid, process.start_tick, may_be_python=runtime == "python", runtime=runtime)
    is_native = bool(worker and process.is_worker and not (worker.framework.runtime or worker.framework.is_script))
    target = replace(target, pid=process.pid, runs_native_tests=is_native)
    if not (worker and runtime and runtime == worker.framework.runtime):
        return target
    file, header = worker.stream.removesuffix(".marks") + ".stacks", worker.header
    return replace(target, dump_file=file, dump_signal=header.dump_signal, dump_descriptor=header.dump_descriptor)
