"""Turns a parsed log into the report, and says what a log can't prove."""

import re
from typing import cast

from civitals.monitor.diagnosis.advice.from_messages import finding_of
from civitals.monitor.diagnosis.cascades import name_later_victims
from civitals.monitor.diagnosis.evidence.stuck_workers import stall_threshold
from civitals.monitor.explain.episodes import Episode, best_named, episodes_of
from civitals.monitor.explain.parsed_log import ParsedLog
from civitals.monitor.explain.recovery import has_passed, is_settled_by_a_verdict, why_it_was_survived
from civitals.monitor.model.kinds import KINDS, JobStatus, kind_of
from civitals.monitor.model.report import MAX_FINDINGS, Contributor, Finding, JobSummary, Report
from civitals.monitor.model.units import count, duration
from civitals.monitor.readers.scanner import Line, seconds_between, time_of

_LINES_OF_A_DUMP = 500
_FRAME_OF_A_TEST = re.compile(r'\b(test\w{0,200}\.py|\w{1,200}_tests?\.py)", line \d{1,9},? in (test\w{0,500})$')
_UNPROVEN = {
    "killed": "That may be an OOM kill, but this log doesn't prove it: only the kernel's record would.",
    "interrupted": "A cancel, a time limit and an OOM kill that stops the runner all look like this.",
    "runner_lost": "The log doesn't say why.",
}
_NOTE = "A log doesn't show who held the memory, or what a test was waiting for. `civitals run` records both."


def report_of(log: ParsedLog) -> Report:
    episodes = episodes_of(log)
    findings = [_finding(log, episode) for episode in episodes]
    told = list(zip(episodes, findings, strict=True))
    status, watched = _status(log, told), [each for verdict in log.verdicts for each in verdict.findings]
    findings = [finding for episode, finding in told if not is_settled_by_a_verdict(log, episode)]
    findings = sorted(
        watched + _without_repeats(sorted(findings, key=lambda each: each.rank)), key=lambda each: each.rank
    )
    started = time_of(log.first)
    job = JobSummary(
        id=log.name,
        name=log.name,
        status=status,
        exit_code=log.ci.exit_code or next((each.exit_code for each in log.verdicts if each.exit_code), None),
        started_at=started.isoformat(timespec="milliseconds") if started else None,
        duration_seconds=seconds_between(log.first, log.last),
        cpu_seconds=None,
        peak_memory_bytes=None,
        memory_limit_bytes=None,
        gpu_peak_bytes=None,
        steps=[],
        runner="",
        repository=None,
        run_url=None,
        commit=None,
        branch=None,
    )
    notes = _notes(log, findings)
    return Report(job=job, findings=findings[:MAX_FINDINGS], tests=log.tests, sources={"log": "ok"}, notes=notes)


def _finding(log: ParsedLog, episode: Episode) -> Finding:
    heard, message = episode[0].heard, episode[0].heard.message
    named, lines = best_named(episode), {each.heard.line for each in episode[:5]}
    if not named.tests and message.kind in ("crash", "timeout") and (frame := _test_in_the_stack(log, heard.line)):
        named = named._replace(tests=(frame[0],))
        lines.add(frame[1])
    finding = finding_of(message.kind, message.cause, message.what, message.figures, named.tests)
    finding.at_seconds = seconds_between(log.first, heard.line)
    if finding.victim and named.lane:
        finding.phase = log.readers[named.lane.framework].phase_of(finding.victim)
    finding.evidence[:0] = [
        f"line {each.number}: {each.text.strip().removeprefix('##[error]')[:400]}"
        for each in sorted(lines, key=lambda each: each.number)
    ]
    if finding.suspects[1:]:
        finding.add_to_summary(f"{count(len(finding.suspects), 'test')} were running, and can't be told apart.")
    if message.is_polite:
        finding.add_to_summary("The log doesn't say who sent it.")
    elif message.kind in _UNPROVEN:
        finding.add_to_summary(_UNPROVEN[message.kind])
    if message.kind == "oom_kill" and named.tests and not heard.tests:
        finding.add_to_summary("The log doesn't prove that this was the test's process, only that one was killed too.")
    if message.kind == "oom_kill" and all(each.heard.message.kind == "oom_kill" for each in episode):
        finding.add_to_summary("If that line is from the machine's log, it may be of another job.")
    if message.kind in ("timeout", "interrupted") and message.is_of_the_job:
        since = named.began if named.tests else episode[0].last_result
        if since and log.ci.step_of(since) < log.ci.step_of(heard.line):
            since = None
        if any(each.heard.message.is_for_silence for each in episode):  # whatever the lines' times say
            since = None
        _describe_time(finding, log, seconds_between(since, heard.line))
    if why := why_it_was_survived(log, episode):
        finding.severity = "warning"
        finding.evidence.append(why)
    return finding


def _test_in_the_stack(log: ParsedLog, line: Line) -> tuple[str, Line] | None:
    """A dump has every thread, and a test may call another, so it has to show just one."""
    frames = [each for each in log.running_tests.frames if 0 < each.number - line.number < _LINES_OF_A_DUMP]
    found = {"::".join(it.groups()): each for each in frames if (it := _FRAME_OF_A_TEST.search(each.text))}
    return found.popitem() if len(found) == 1 else None


def _describe_time(finding: Finding, log: ParsedLog, lasted: float | None) -> None:
    """A job's limit falls on whichever test is running."""
    slowest = sorted(log.slowest, reverse=True)
    is_named = finding.victim or finding.suspects
    if lasted is None or finding.at_seconds is None:
        if finding.victim:
            finding.add_to_summary("The log doesn't say how long the test had been running, so it may be innocent.")
    elif lasted < stall_threshold(finding.at_seconds, slowest[0][0] if slowest else 0.0):
        finding.cause, finding.unit = "progressing", "seconds"
        finding.add_to_summary(
            f"Nothing was stuck: the running test had lasted only {duration(lasted)}, and is not to blame."
            if is_named
            else f"Nothing was stuck: a test had ended {duration(lasted)} before."
        )
        finding.contributors = [Contributor("test", test, seconds) for seconds, test in slowest]
        finding.advise("If a time limit did this, raise it.", "Or split the suite, or speed up its slowest tests.")
    else:
        finding.add_to_summary(
            f"The running test had lasted {duration(lasted)}. A log doesn't say whether it was waiting or computing."
            if is_named
            else f"No test had ended for {duration(lasted)}. A CI may drop the half line that names the next one."
        )


def _without_repeats(findings: list[Finding]) -> list[Finding]:
    """Once a resource has run out, or a GPU's context is broken, later tests fail too."""
    firsts: dict[tuple[object, ...], tuple[Finding, list[str | None]]] = {}
    for finding in findings:
        is_its_own = kind_of(finding.kind).is_of_one_test or finding.cause == "test"
        cause = finding.cause if kind_of(finding.kind).cause_is_resource else None
        key = finding.kind, finding.severity, cause, finding.victim if is_its_own else ""
        firsts.setdefault(key, (finding, []))[1].append(finding.victim)
    for first, victims in firsts.values():
        name_later_victims(first, victims)
    return [first for first, _ in firsts.values()]


def _status(log: ParsedLog, told: list[tuple[Episode, Finding]]) -> JobStatus:
    if has_passed(log):
        return "passed"
    if watched := next((each.status for each in log.verdicts if each.status not in (None, "passed", "finished")), None):
        return cast(JobStatus, watched)
    errors = [(episode, finding) for episode, finding in told if finding.severity == "error"]
    said = (each.heard.message for episode, _ in errors for each in episode)
    endings = {each.kind for each in said if each.is_of_the_job and not each.is_polite}
    if endings & {"killed", "oom_kill"}:  # a runner that is short of memory cancels its job too
        endings.discard("interrupted")
    if status := next((each.status for each in KINDS.values() if each.status and each.name in endings), None):
        return status
    has_failed = log.ci.has_failed or log.has_failed_totals or log.outcomes["failed"] > log.reruns
    return "failed" if errors or has_failed else "finished"


def _notes(log: ParsedLog, findings: list[Finding]) -> list[str]:
    unlisted = log.outcomes.total() - len(log.tests)
    unfinished = [each.id for each in log.tests if each.outcome == "unfinished"]
    unexplained = [kind_of(each.kind) for each in findings if each.cause == "unknown"]
    is_named = log.tests or log.verdicts or any(each.victim for each in findings)
    excused = log.running_tests.excused
    notes = {
        "The archive is damaged or cut off, so only its first part was read.": log.is_cut_off,
        f"{log.outcomes.total():,} tests ran; the report lists and counts only {len(log.tests):,}.": unlisted,
        f"The log has no result for {', '.join(unfinished[:3])}, and doesn't say why.": unfinished and not findings,
        f"{count(excused, 'resource message')} came from tests that passed.": excused,
        "No test's name was found. pytest, unittest and go test print them with -v.": not is_named,
        _NOTE: not log.verdicts
        and any(each.status == "timed_out" or (each.ran_out_of and not each.status) for each in unexplained),
    }
    return [note for note, applies in notes.items() if applies]
