"""Turns a log's story into the report, and says what a log can't prove."""

from civitals.monitor.diagnosis.message_findings import finding_of
from civitals.monitor.diagnosis.pace import stall_threshold
from civitals.monitor.explain.story import Story, Trouble, seconds_between, time_of
from civitals.monitor.model.report import IMPORTANCE, Contributor, Finding, JobStatus, JobSummary, Report
from civitals.monitor.model.units import count, duration

_MAX_FINDINGS = 20
_ENDINGS = ("crash", "killed", "interrupted")  # they say how it ended, and any other message why
_OF_MEMORY = ("oom_kill", "alloc_failure", "gpu_oom")
_UNPROVEN = {
    "killed": "That may be an OOM kill, but this log doesn't prove it: only the kernel's record would.",
    "interrupted": "A cancel, a time limit and an OOM kill that stops the runner all look like this.",
    "runner_lost": "The log doesn't say why.",
}
_NOTE = "A log doesn't show who held the memory, or what a test was waiting for. `civitals run` records both."
Episode = list[Trouble]  # messages about one failure, the most telling first


def report_of(story: Story) -> Report:
    findings = [_finding(story, episode) for episode in _episodes(story.troubles)]
    findings = _without_repeats(
        sorted(findings, key=lambda each: (each.severity != "error", IMPORTANCE.index(each.kind)))
    )
    started = time_of(story.first)
    job = JobSummary(
        id=story.name,
        name=story.name,
        status=_status(story, findings),
        exit_code=story.ci.exit_code,
        started_at=started.isoformat(timespec="milliseconds") if started else None,
        duration_seconds=seconds_between(story.first, story.last),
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
    notes = _notes(story, findings)
    return Report(job=job, findings=findings[:_MAX_FINDINGS], tests=story.tests, sources={"log": "ok"}, notes=notes)


def _episodes(troubles: list[Trouble]) -> list[Episode]:
    episodes: list[Episode] = []
    for trouble in sorted(troubles, key=lambda each: each.heard.line.number):
        if episode := next((each for each in reversed(episodes) if _belongs(trouble, each)), None):
            episode.append(trouble)
        else:
            episodes.append([trouble])
    return [sorted(episode, key=_tells_less) for episode in episodes]


def _belongs(trouble: Trouble, episode: Episode) -> bool:
    heard, last = trouble.heard, episode[-1]
    tests = {test for each in episode for test in each.heard.tests}
    kinds = {each.heard.message.kind for each in episode}
    if heard.tests and tests:
        return bool(tests.intersection(heard.tests))
    if heard.message.kind == "oom_kill" and "killed" in kinds:
        return True  # a later step has printed the kernel's log
    if trouble.passed_before > last.passed_before:
        return False
    is_ending = heard.message.kind in _ENDINGS or heard.message.is_of_the_job
    if tests:  # of a test that failed earlier, unless that was a death too
        return is_ending and (
            bool(kinds.intersection(_ENDINGS)) or any(each.heard.message.is_of_the_job for each in episode)
        )
    return is_ending or heard.message.kind in kinds or kinds <= set(_ENDINGS)


def _tells_less(trouble: Trouble) -> tuple[bool, int, bool, int]:
    message = trouble.heard.message
    return message.kind in _ENDINGS, IMPORTANCE.index(message.kind), message.cause == "unknown", -len(message.figures)


def _finding(story: Story, episode: Episode) -> Finding:
    heard, message = episode[0].heard, episode[0].heard.message
    named = min((each.heard for each in episode if each.heard.tests), key=lambda each: len(each.tests), default=heard)
    finding = finding_of(message.kind, message.cause, message.what, message.figures, named.tests)
    finding.at_seconds = seconds_between(story.first, heard.line)
    lines = sorted({each.heard.line for each in episode[:5]}, key=lambda each: each.number)
    finding.evidence[:0] = [f"line {each.number}: {each.text.strip()[:400]}" for each in lines]
    if finding.suspects:
        finding.summary += f" {count(len(finding.suspects), 'test')} were running, and can't be told apart."
    if message.kind in _UNPROVEN:
        finding.summary += f" {_UNPROVEN[message.kind]}"
    if message.kind == "oom_kill" and named.tests and not heard.tests:
        finding.summary += " The log doesn't prove that this was the test's process, only that one was killed too."
    if message.kind in ("timeout", "interrupted") and message.is_of_the_job:
        _describe_time(finding, story, seconds_between(named.began, heard.line))
    last = max(episode, key=lambda each: each.heard.line.number)
    went_on = (story.outcomes["passed"], story.outcomes["failed"]) != (last.passed_before, last.failed_before)
    ended_a_step = last.heard.message.is_of_the_job and last.heard.message.kind != "oom_kill"
    if not named.tests and (_has_passed(story) or (went_on and not ended_a_step)):
        finding.severity = "warning"
        finding.evidence.append("the job went on after that")
    return finding


def _describe_time(finding: Finding, story: Story, lasted: float | None) -> None:
    """A job's limit falls on whichever test is running."""
    slowest = sorted(story.slowest, reverse=True)
    if lasted is None or finding.at_seconds is None:
        if finding.victim:
            finding.summary += " The log has no times, so the test that was running may be innocent."
    elif lasted < stall_threshold(finding.at_seconds, slowest[0][0] if slowest else 0.0):
        finding.cause, finding.unit = "progressing", "seconds"
        finding.summary += (
            f" Nothing was stuck: the running test had lasted only {duration(lasted)}, and is not to blame."
        )
        finding.contributors = [Contributor("test", test, seconds) for seconds, test in slowest]
        finding.advice = "If a time limit did this, raise it, split the suite, or speed up its slowest tests."
    else:
        finding.summary += (
            f" The running test had lasted {duration(lasted)}; a log doesn't say whether blocked or busy."
        )


def _without_repeats(findings: list[Finding]) -> list[Finding]:
    """Once a resource has run out, or a GPU's context is broken, later tests fail too."""
    firsts: dict[tuple[object, ...], tuple[Finding, set[str | None]]] = {}
    for finding in findings:
        is_its_own = finding.kind in ("crash", "killed", "timeout") or finding.cause == "test"
        cause = finding.cause if finding.kind == "exhausted" else None
        key = finding.kind, finding.severity, cause, finding.victim if is_its_own else ""
        firsts.setdefault(key, (finding, set()))[1].add(finding.victim)
    for first, victims in firsts.values():
        if later := len(victims - {first.victim, None}):
            first.evidence.append(f"at least {count(later, 'later test')} failed the same way")
    return [first for first, _ in firsts.values()]


def _has_passed(story: Story) -> bool:
    return story.ci.has_ended and not story.ci.has_failed


def _status(story: Story, findings: list[Finding]) -> JobStatus:
    of_the_job = {each.heard.message.kind for each in story.troubles if each.heard.message.is_of_the_job}
    errors = {each.kind for each in findings if each.severity == "error"}
    endings: dict[str, JobStatus] = {"runner_lost": "lost", "timeout": "timed_out", "interrupted": "interrupted"}
    if status := next((status for kind, status in endings.items() if kind in errors & of_the_job), None):
        return status
    if _has_passed(story):
        return "passed"
    return "failed" if errors or story.ci.has_failed or story.outcomes["failed"] else "finished"


def _notes(story: Story, findings: list[Finding]) -> list[str]:
    unlisted = story.outcomes.total() - len(story.tests)
    unfinished = [each.id for each in story.tests if each.outcome == "unfinished"]
    notes = {
        "The archive is damaged or cut off, so only its first part was read.": story.is_cut_off,
        f"{count(unlisted, 'more test')} ran than the report lists.": unlisted,
        f"The log has no result for {', '.join(unfinished[:3])}, and doesn't say why.": unfinished and not findings,
        f"{count(story.roster.excused, 'resource message')} came from tests that passed.": story.roster.excused,
        "No test's name was found. pytest, unittest and go test print them with -v.": not story.tests,
        _NOTE: any(each.cause == "unknown" and each.kind in (*_OF_MEMORY, "timeout") for each in findings),
    }
    return [note for note, applies in notes.items() if applies]
