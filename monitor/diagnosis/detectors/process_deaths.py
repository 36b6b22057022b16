"""Explains a process that died with no OOM record. SIGKILL alone never counts as one."""

from collections.abc import Iterator

from civitals.monitor.diagnosis.accounting.disk_holdings import disks_of
from civitals.monitor.diagnosis.accounting.resources import limit_in_words
from civitals.monitor.diagnosis.advice import summaries
from civitals.monitor.diagnosis.advice.reruns import command_for
from civitals.monitor.diagnosis.advice.steps import AFTER_A_CRASH, CRASH_WITH_NO_TEST, without_it
from civitals.monitor.diagnosis.detectors.alloc_failure import explain_fatal_refusal
from civitals.monitor.diagnosis.detectors.full_disk import explain_bus_error
from civitals.monitor.diagnosis.detectors.full_heap import explain_full_heap
from civitals.monitor.diagnosis.detectors.time.stalls import explain_test_timeout
from civitals.monitor.diagnosis.evidence.containers import SECONDS_TO_CLEAN_UP, unseen_client
from civitals.monitor.diagnosis.evidence.deaths import Death, deaths_in
from civitals.monitor.diagnosis.evidence.facts import Facts
from civitals.monitor.diagnosis.evidence.oom_kills import AFTERMATH_SECONDS, Kill
from civitals.monitor.diagnosis.evidence.stuck_workers import Pace
from civitals.monitor.model.marks import HeapFull, TimedOut
from civitals.monitor.model.report import TEST_PHASES, AdviceStep, Finding
from civitals.monitor.model.signals import Signal, is_crash
from civitals.monitor.model.units import signal_name, size
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.limits import tightest_limit
from civitals.monitor.timeline.spans import Attempt, Span
from civitals.monitor.timeline.steps import Step
from civitals.monitor.timeline.worker import Process, Worker

SECONDS_TO_ABORT = 3.0  # a runtime prints its backtrace first
_SEEN_LATE = 0.5
_HOW_RUNTIMES_ABORT = (-Signal.SIGABRT, -Signal.SIGTRAP, -Signal.SIGILL)
_NEARLY_FULL, _FULL = 0.9, 0.97


def detect(facts: Facts, found: list[Finding]) -> Iterator[Finding]:
    for step in facts.steps:
        above = (each for each in step.lineage() if not each.is_found or step.status is None)
        stop = next((facts.stops[each] for each in above if each in facts.stops), None)
        for death in deaths_in(facts.job, step):
            began = death.worker.header.t if death.worker else 0.0
            stopped = stop and death.t > stop.t - 1 and (began < stop.t or not step.is_found)
            is_told = any(_is_part_of(death, each) for each in facts.kills) or _is_a_containers(facts, death)
            is_told |= _follows_its_failure(death)
            if not ((stopped and not is_crash(death.status)) or is_told):
                finding = _with_a_reason(facts.job, step, death) or _explain(facts.job, step, death)
                took_threads = death.worker.process if death.worker and not death.worker.header.thread else None
                if tests := facts.job.tests_on_threads(took_threads, death.t):
                    summaries.name_victim_without_figures(finding, tests)
                yield facts.judged(finding, step)


def _is_part_of(death: Death, kill: Kill) -> bool:
    """It is the kill, or what took the job down straight after it."""
    process = death.worker.process if death.worker else None
    if process in kill.casualties:
        return True
    return not is_crash(death.status) and kill.event.since <= death.t <= kill.event.t + AFTERMATH_SECONDS


def _follows_its_failure(death: Death) -> bool:
    """A full heap, a time limit at which its runner ends it, or a guard's doing."""
    if any(mark.is_killed and it.span is death.activity.span for mark, it in getattr(death.worker, "guarded", ())):
        return True
    failures = death.worker.failures if death.worker else []
    fatal = (HeapFull, TimedOut) if death.status == -Signal.SIGTERM else HeapFull
    return any(isinstance(mark, fatal) and activity.span is death.activity.span for mark, activity in failures)


def _is_a_containers(facts: Facts, death: Death) -> bool:
    """`docker run` passes its container's exit code on only once it has cleaned up."""
    moments = [each.event.since for each in facts.kills if each.process and each.process.container]
    moments += [each.t - 1 for each in facts.unsampled_kills]
    is_passed_on = death.status == -Signal.SIGKILL and not (death.worker and death.worker.process)
    return is_passed_on and any(t <= death.t <= t + SECONDS_TO_CLEAN_UP for t in moments)


def _with_a_reason(job: Job, step: Step, death: Death) -> Finding | None:
    worker, span = death.worker, death.activity.span
    if worker is None or worker.has_lost_marks:
        return None
    began = worker.header.t - _SEEN_LATE if worker.is_outside else span.start if span else death.t
    since = max(began, death.t - SECONDS_TO_ABORT)
    said = [mark for each in job.workers_of(step) for mark in each.in_passing if since <= mark.at <= death.t]
    if worker.framework.has_a_heap and _ran_out_of_heap(job, step, worker, death):
        return explain_full_heap(job, worker, HeapFull(worker.after_last_mark))
    if said and span and death.status in (None, -Signal.SIGABRT):
        return explain_fatal_refusal(job, worker, said[-1].figures.get("requested"))
    if death.status is not None and death.status < 0:
        return explain_bus_error(job, step, worker, death.t) if death.status == -Signal.SIGBUS else None
    if isinstance(span, Attempt) and span.outlasted_its_limit(death.t):
        return explain_test_timeout(job, step, Pace(worker, death.activity, death.t, True), [])
    if worker.is_outside and any(each.kind == "alloc_failure" and each.at >= since for each in worker.printed):
        return None  # that message will take this death's place, and knows more
    said_so = step.ended and step.ended.last_words == "out_of_memory"
    return explain_fatal_refusal(job, worker, None) if said_so or _filled_its_limit(worker, span) else None


def _ran_out_of_heap(job: Job, step: Step, worker: Worker, death: Death) -> bool:
    """Its runtime's last words may come through its parent, a little after its death."""
    since = max(death.activity.since, death.t - SECONDS_TO_ABORT)
    heard = (mark for each in job.workers_of(step) for mark in (*each.in_passing, *each.printed))
    said = any(it.runtime == worker.framework.runtime and since <= it.at <= death.t + SECONDS_TO_ABORT for it in heard)
    could_have = death.status is None or death.status >= 0 or death.status in _HOW_RUNTIMES_ABORT
    return said and could_have


def _filled_its_limit(worker: Worker, span: Span | None) -> bool:
    """With nothing left, pytest can't even print the error."""
    own = worker.process
    is_full = own and own.limit and own.limited >= _FULL * own.limit[1]
    return bool(own and is_full and isinstance(span, Attempt) and span.sampled_peak >= _FULL * own.peak)


def _explain(job: Job, step: Step, death: Death) -> Finding:
    subject = "The test process" if death.worker else "The command"
    if not death.worker and (process := _process_behind(job, step, death)):
        subject = f"The command, {process}," if process is step.command else f"The command's process {process}"
        death = death if process is step.command else death._replace(shells_status=None)
    finding = summaries.unknown("crash", "", "", job, None, death.t)
    finding.cause, finding.victim, finding.phase = "signal", death.activity.victim, death.activity.phase
    runtime = death.worker.framework.runtime if death.worker else ""
    if death.status is None or death.status >= 0:
        code = "" if death.status is None else f" with exit code {death.status}"
        finding.cause, which = "unknown", "a" if getattr(death.activity.span, "sharers", ())[1:] else "this"
        finding.describe(f"{subject} ended{code} in the middle of {which} test, with no record of an OOM kill.")
        call = "process.exit()" if runtime == "node" else (death.worker or job).framework.exit_call
        finding.advise(f"Look in the test's output for a native crash, or for a call to {call}.")
        if runtime == "jvm":
            finding.advise("Look for a call to System.exit(), and for a time limit of the build tool's.")
            finding.add_advice("-XX:+ExitOnOutOfMemoryError gives this exit code too." * (death.status == 3))
        if step.is_found and death.status is None:
            finding.add_to_summary("Its exit status could not be seen, so a cancel can't be ruled out.")
        if step.status == 0 and death.status != 0:
            finding.add_advice("The step passed only because it hides the tests' status: use `set -o pipefail`.")
        finding.evidence = _memory_evidence(job, death)
        return finding
    name = signal_name(-death.status)
    how = f"died of {name}"
    if death.shells_status is not None and death.shells_status > 0:
        how = f"exited with code {death.shells_status}, which is how a shell reports {name}"
    if is_crash(death.status):
        finding.describe(f"{subject} {how}.")
        finding.advise(AFTER_A_CRASH if finding.victim else CRASH_WITH_NO_TEST)
        finding.add_advice(*_after_a_crash(death))
        if runtime == "jvm":
            why = "It aborts at a fault in native code, its own or a library's."
            finding.advise(AdviceStep("Read the hs_err_pid*.log that the JVM wrote in the tests' working folder.", why))
        if (own := death.worker and death.worker.process) and own.limit and own.limited > _NEARLY_FULL * own.limit[1]:
            finding.add_to_summary(f"It had reached {size(own.limited)} of its {limit_in_words(*own.limit)}.")
            finding.advise("Raise that limit first: native code often crashes when an allocation is refused.")
        disks = disks_of([death.worker]) if death.worker and death.status == -Signal.SIGBUS else []
        finding.evidence = [
            f"filling {disk.mount} gives SIGBUS too; it had {size(disk.free)} left before"
            for disk in disks
            if disk.kind == "shm"
        ]
        alike = (each for each in job.processes.values() if each.status == death.status and each.parent)
        if not death.worker:
            finding.evidence += [
                f"{each} died of it" for each in alike if each.gone_at and abs(each.gone_at - death.t) < 2
            ][:3] or _ended_just_before(job, step, death)
        return finding
    finding.kind = "killed"
    finding.describe(f"{subject} {how}.")
    finding.advise("Find who sent the signal: a watchdog, a clean-up script, `timeout`, or the runner itself.")
    if death.status == -Signal.SIGPIPE:
        finding.advise("Whatever was reading its output, such as `head`, closed the pipe first.")
    if death.status == -Signal.SIGKILL:
        if client := unseen_client(job, step, death.t):
            finding.add_to_summary(
                f"{client.name} passes on its container's exit code. That container could not be seen, "
                "so an OOM kill in it can't be ruled out."
            )
            engine = client.name.partition("-")[0]
            command = f"{engine} inspect -f '{{{{.State.OOMKilled}}}}' NAME"
            finding.advise(
                AdviceStep("Run it without --rm, and then ask whether it ran out of memory:", command=command)
            )
        elif not _oom_is_ruled_out(job, death.t):
            finding.add_to_summary(
                "Its cgroup and the kernel log can't be read here, so an OOM kill can't be ruled out."
            )
            finding.advise("Look for an OOM kill in the machine's kernel log (`dmesg`).", *finding.advice_steps)
        else:
            finding.add_to_summary("The kernel recorded no OOM kill of this job.")
    if -death.status in (Signal.SIGKILL, Signal.SIGTERM):
        finding.evidence = _memory_evidence(job, death) + _ended_just_before(job, step, death)
        if (journal := job.sources.get("journal")) and journal.problem and not journal.is_needless:
            finding.evidence.append(f"it may have been killed for its memory: {journal.problem}")
    return finding


def _after_a_crash(death: Death) -> list[AdviceStep]:
    """A fixture that crashed would do so again for the next test, so only a test's own body is worth skipping."""
    worker, victim, phase = death.worker, death.activity.victim, death.activity.phase
    if not (worker and victim and phase in TEST_PHASES) or getattr(death.activity.span, "sharers", ())[1:]:
        return []
    skip = without_it(worker.framework, victim) if phase == "call" else []
    command = command_for(worker, victim, in_gdb=True)
    return [*skip, AdviceStep("To see where it crashes, run:", command=command)] if command else skip


def _process_behind(job: Job, step: Step, death: Death) -> Process | None:
    """The one below the command that is known to have died that way just before, or else the command's own."""
    below = (each for each in job.processes.values() if each is not step.command and not each.ours)
    alike = [each for each in below if each.status == death.status and abs((each.gone_at or 0) - death.t) < 2]
    return alike[0] if len(alike) == 1 and death.shells_status != death.status else step.command


def _ended_just_before(job: Job, step: Step, death: Death) -> list[str]:
    """A shell reaps its children at once, so their statuses are seldom seen."""
    children = (each for each in job.processes.values() if step.command and each.parent is step.command)
    last = [str(each) for each in children if each.status is None and (each.gone_at or death.t) > death.t - 0.5]
    return [f"its last children were {', '.join(last[:5])}"] if last and not death.worker else []


def _oom_is_ruled_out(job: Job, t: float) -> bool:
    """The machine's counter is enough for that only if it stood still."""
    readable = {source for source, state in job.sources.items() if state.problem is None}
    nearby = any(abs(event.t - t) < 3 for event in job.ooms.events)
    if job.containers.claims:  # a container's cgroup may be gone before its counter is read
        readable.discard("cgroup")
    return bool(readable & {"cgroup", "kernel_log"}) or ("host" in readable and not nearby)


def _memory_evidence(job: Job, death: Death) -> list[str]:
    if death.worker and (own := death.worker.address_limit) and isinstance(death.activity.span, Attempt):
        reached = size(death.activity.span.sampled_peak)
        return [f"it had reached {reached} of RAM, under a {limit_in_words(own.name, own.size)}"]
    ticks = job.snapshots.between(death.t - 2, death.t - 1e-6)[-2:]
    limits = [limit for snapshot in ticks if (limit := tightest_limit(snapshot))]
    if not limits:
        return []
    limit = max(limits, key=lambda each: each.used)
    where = f"the limit of {job.containers.place_of(limit.cgroup)}" if limit.cgroup else "the machine's memory"
    return [f"just before, {size(limit.used)} of {size(limit.size)} was in use ({where})"]
