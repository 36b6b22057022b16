"""Weighs what tests printed against what was measured, and says where tests can't be told apart."""

from collections.abc import Iterator

from msgspec.structs import replace

from civitals.monitor.diagnosis.accounting.resources import limit_in_words
from civitals.monitor.diagnosis.advice import hangs, stopgaps
from civitals.monitor.diagnosis.advice.from_messages import finding_of
from civitals.monitor.diagnosis.advice.remedies import ONE_ALONE
from civitals.monitor.diagnosis.detectors.alloc_failure import explain_refusal
from civitals.monitor.diagnosis.detectors.gpu.oom import explain_gpu_oom
from civitals.monitor.diagnosis.detectors.process_deaths import SECONDS_TO_ABORT
from civitals.monitor.diagnosis.detectors.process_refusals import without_a_worker
from civitals.monitor.diagnosis.detectors.time.slow_suite import slowest_tests
from civitals.monitor.diagnosis.detectors.time.stalls import explain_stall
from civitals.monitor.diagnosis.evidence import stacks
from civitals.monitor.diagnosis.evidence.facts import Facts
from civitals.monitor.diagnosis.evidence.stops import Stop
from civitals.monitor.diagnosis.evidence.stuck_workers import Pace, stall_threshold
from civitals.monitor.diagnosis.evidence.waits import waits_in
from civitals.monitor.frameworks import framework_of
from civitals.monitor.model.case_ids import family, one_of
from civitals.monitor.model.kinds import kind_of
from civitals.monitor.model.marks import CUT, Printed, Refused
from civitals.monitor.model.records import ProcessStack
from civitals.monitor.model.report import AdviceStep, Contributor, Finding
from civitals.monitor.model.units import duration
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.session import Activity
from civitals.monitor.timeline.spans import Attempt
from civitals.monitor.timeline.steps import Step
from civitals.monitor.timeline.worker import Worker

_MAX_ACCOUNTED = 10  # each takes a pass over its worker's readings
_BEFORE_THE_KILL = 0.15  # a framework says that it timed out only once the test is dead


def detect(facts: Facts, found: list[Finding]) -> Iterator[Finding]:
    """A message says why a process died, and takes that death's place. It adds nothing to an OOM kill."""
    job, told, accounted = facts.job, list[Finding](), 0
    for teller in (each for each in facts.workers if each.printed and each.is_outside):
        step = job.steps[teller.step]
        since = round(step.started.t - job.started.t, 3)
        limits = [each.t for each in step.stops if each.reason == "timeout"]
        for worker, mark in _messages_of(job, teller):
            if mark.kind == "crash" and any(t < mark.at for t in limits):
                continue  # `run` ended it
            names = {*mark.ids, one_of(mark.ids)}
            same = [each for each in (*found, *told) if each.victim in names or each.suspects == mark.ids]
            same = [each for each in same if since <= (each.at_seconds or 0) <= job.end_of(step) - job.started.t + 1]
            if same and not _says_more(mark, same):
                continue
            stretch = _stretch_of(worker, mark) if (accounted := accounted + 1) <= _MAX_ACCOUNTED else None
            finding = (
                _of_a_slow_program(job, step, mark)
                or (stretch and _with_samples(job, step, worker, mark, stretch))
                or _without_samples(job, step, mark)
            )
            finding.figures = mark.figures
            finding.evidence += [
                each.summary[0].lower() + each.summary[1:-1] for each in same if each.cause == "signal"
            ]
            for findings in (found, told):
                findings[:] = [each for each in findings if each not in same]
            told.append(facts.judged(finding, step))
    yield from told


def _says_more(mark: Printed, same: list[Finding]) -> bool:
    if any(not kind_of(each.kind).is_death for each in same):
        return False
    return not kind_of(mark.kind).is_death or (mark.cause == "signal" and all(each.cause == "unknown" for each in same))


def _messages_of(job: Job, worker: Worker) -> list[tuple[Worker, Printed]]:
    """Where ctest's test is a session with a probe, only its time limit is news, and it hit that session's test."""
    said = [each for each in worker.printed if each.ids]
    limits = [each for each in said if each.kind == "timeout"]
    inner = [(each, each.attempt) for each in job.workers if each.parent is worker and each.attempt] if limits else []
    if len(inner) == 1:
        return [(inner[0][0], replace(limits[0], ids=[inner[0][1].name]))]
    return [(worker, each) for each in (limits if worker.is_superseded else said)]


def _stretch_of(worker: Worker, mark: Printed) -> Attempt | None:
    if worker.is_superseded:
        return None
    recent = reversed(worker.attempts.latest_before(mark.t + 1e-6, 50))
    return next((each for each in recent if set(each.sharers or [each.name]) == set(mark.ids)), None)


def _with_samples(job: Job, step: Step, worker: Worker, mark: Printed, stretch: Attempt) -> Finding | None:
    gone_at = worker.process and worker.process.gone_at
    t = max(stretch.start + 1e-7, min(mark.at, stretch.end or mark.at, gone_at or mark.at) - 1e-7)
    if mark.kind == "timeout":
        if mark.threads and t - stretch.start < _BEFORE_THE_KILL:
            return None  # only the dump has named it
        activity = Activity(stretch, *stretch.phase_at(t))
        pace = Pace(worker, activity, max(activity.since, t - _BEFORE_THE_KILL), True)
        return explain_stall(job, step, Stop("timeout", t, f"{mark.what}."), pace, _dump_in(mark, worker.header.pid))
    if mark.gpu_error and not mark.gpu_error.fault and job.gpus.members:
        return explain_gpu_oom(job, worker, mark.gpu_error, t)
    reading = stretch.last or stretch.first
    if mark.kind == "alloc_failure" and worker.address_limit and reading and reading.virtual:
        return explain_refusal(
            job,
            worker,
            Refused(
                t,
                reading,
                mark.figures.get("requested"),
                False,
                worker.address_limit,
                frames=mark.threads[0].frames if mark.threads else [],
            ),
            mark.at_once,
        )
    return None


def _of_a_slow_program(job: Job, step: Step, mark: Printed) -> Finding | None:
    """A limit on a whole test program falls on whichever test is running."""
    if mark.kind != "timeout" or not mark.whole_program:
        return None
    limit, spent = mark.whole_program
    longest = max((it.told_seconds or 0 for each in job.workers_of(step) for it in each.notable_tests), default=0)
    if limit - spent >= stall_threshold(limit, longest):
        return None
    finding = finding_of("timeout", "progressing", mark.what, {}, mark.ids)
    finding.add_to_summary(f"Nothing was stuck: tests that had finished took {duration(min(spent, limit))} of it.")
    finding.advise("Raise -timeout, which covers a whole package.", "Or split it, or speed up its slowest tests.")
    finding.at_seconds, finding.phase, finding.unit = round(mark.at - job.started.t, 3), "call", "seconds"
    finding.contributors = slowest_tests(job.workers_of(step), mark.t + 1)
    finding.stack = stacks.render(_dump_in(mark, 0))
    return finding


def _dump_in(mark: Printed, pid: int) -> list[ProcessStack]:
    return [ProcessStack(pid, mark.threads, runtime="go")] if mark.threads else []


def _without_samples(job: Job, step: Step, mark: Printed) -> Finding:
    finding = (mark.kind == "alloc_failure" and without_a_worker(job, step, mark)) or _from_its_words(job, step, mark)
    setting = stopgaps.for_runtime(mark.runtime)
    if mark.kind == "alloc_failure" and mark.at_once > 1 and finding.cause == "unknown":
        finding.cause = "parallelism"
        finding.add_to_summary("Several tests or subtests were at work in that process.")
        finding.advise(AdviceStep(f"{framework_of(mark.runtime).fewer_threads}.", ONE_ALONE))
    if setting and finding.cause in ("unknown", "parallelism"):
        finding.add_advice(setting)
    return finding


def _from_its_words(job: Job, step: Step, mark: Printed) -> Finding:
    cause = mark.cause if mark.cause in kind_of(mark.kind).causes else "unknown"
    finding = finding_of(mark.kind, cause, mark.what, mark.figures, mark.ids)
    finding.at_seconds, finding.phase = round(mark.at - job.started.t, 3), "call" if mark.ids else None
    finding.evidence.append(
        f"this is known only from {'what the tests printed' if mark.ids else 'the end of the output'}"
    )
    if mark.kind == "timeout" and (stall := waits_in(_dump_in(mark, 0), (), (), ())):
        is_busy = any(each.state == "running" for each in mark.threads)
        finding.cause = "busy" if is_busy else "blocked"
        hangs.add_to(finding, stall, None)
        finding.evidence.append(
            "nothing says how long the test had run, so the package may only need a longer -timeout"
        )
    limits = {each.limit for each in job.processes.values() if each.limit and not each.ours and job.is_in(each, step)}
    if mark.kind == "alloc_failure" and len(limits) == 1:
        finding.evidence.append(f"processes of the job ran under a {limit_in_words(*limits.pop())}")
    host, requested = job.snapshots.latest.host, mark.figures.get("requested", 0)
    if mark.kind == "alloc_failure" and finding.victim and host and requested > host.memory_total:
        finding.cause, finding.contributors = "test", [Contributor("test", family(finding.victim), requested)]
        finding.describe(finding.summary_lines[0], "This test is the cause: that is more than the machine has.")
        finding.advise("Check the size that is asked for. Look for an overflow or an uninitialised value.")
    return finding


def detect_outside_tests(facts: Facts, found: list[Finding]) -> Iterator[Finding]:
    loose = [mark for worker in facts.workers for mark in worker.printed if not mark.ids]
    loose = [mark for mark in loose if not kind_of(mark.kind).is_death] or loose
    if not (loose and facts.failed_outside_tests):
        return
    # Node, C++ and Rust abort once they have said that memory ran out.
    latest = loose[-1].at - facts.job.started.t + SECONDS_TO_ABORT if loose[-1].kind == "alloc_failure" else -1
    if all(each.kind == "crash" and not each.victim and (each.at_seconds or 0) <= latest for each in found):
        finding = _without_samples(facts.job, facts.scope, loose[-1])
        finding.evidence += [each.summary[0].lower() + each.summary[1:-1] for each in found]
        found.clear()
        yield finding


def name_suspects(findings: list[Finding], facts: Facts) -> None:
    outside = [each for each in facts.workers if each.is_outside or each.stretches.have_begun]
    if not (findings and outside):
        return
    wanted = {each.victim for each in findings if each.victim and not facts.tests.last_outcome_of(each.victim)}
    stretches = (each for worker in outside if wanted for each in worker.attempts)
    sets = {each.name: each.sharers for each in stretches if each.sharers and each.name in wanted}
    for finding in findings:
        sharers = sets.get(finding.victim or "", ())
        if sharers[1:] or (finding.victim or "").endswith(CUT):
            finding.victim, finding.suspects = None, list(sharers or [str(finding.victim)])
        if finding.suspects[1:] and finding.cause != "parallelism":
            finding.add_to_summary(
                f"{len(finding.suspects)} tests were running in that process, and can't be told apart."
            )
        if finding.shares.get("unexplained") and not all(
            each.framework.retained_memory_is_reliable or each.heap for each in outside
        ):
            finding.evidence.append("what earlier tests left may be uncollected garbage, so its owner is unknown")
