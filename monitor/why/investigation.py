"""Takes one finding from its tests to an answer."""

import contextlib
import hashlib
import shlex
from collections.abc import Callable
from pathlib import Path

import msgspec

from civitals.monitor.frameworks import framework_of
from civitals.monitor.model.report import Finding, Report
from civitals.monitor.model.units import count
from civitals.monitor.model.why import Answer
from civitals.monitor.why.answers import answer_to
from civitals.monitor.why.search import Found, Search
from civitals.monitor.why.targets import Target, targets_of
from civitals.monitor.why.trials import Trials


def investigate(
    report: Report, finding: Finding, command: list[str], seconds: float, folder: Path, say: Callable[[str], None]
) -> Answer:
    """What made it come back is remembered in `folder`, so that a check of the fix needs no search."""
    targets, framework = targets_of(report, finding, seconds), framework_of(report.framework or "pytest")
    if framework.runtime != "python":
        tests = targets[0].tests or finding.suspects
        flags = framework.only(tests) if tests else []
        words = shlex.join([*command, *flags]) if flags else None
        how = "Rerun only the tests that matter:" if words else f"Rerun only these: {', '.join(tests)}"
        summary = f"`why` traces only pytest and unittest. {how}"
        return Answer(reproduced=None, summary=summary, tests=tests, command=words)
    trials = Trials(command, seconds, folder / "output.log", say)
    search = Search(trials, report, say)
    key = ascii((report.job.id, finding.kind, finding.cause, targets[0].tests))
    memo = folder / hashlib.sha256(key.encode()).hexdigest()[:20]
    if known := _remembered(memo, len(targets)):
        many = count(len(known[1]) + len(targets[known[0]].tests), "test").removeprefix("1 ")
        found = search.again(targets[known[0]], known[1], f"rerunning the {many} that showed it before")
    else:
        found, number = _first_to_come_back(search, targets, is_listed="log" not in report.sources)
        with contextlib.suppress(OSError):
            if found.came_back:
                memo.write_bytes(msgspec.json.encode((number, found.helpers)))
    return answer_to(found, report, str(trials.log))


def _remembered(memo: Path, targets: int) -> tuple[int, list[str]] | None:
    with contextlib.suppress(OSError, ValueError):
        number, helpers = msgspec.json.decode(memo.read_bytes(), type=tuple[int, list[str]])
        return (number, helpers) if 0 <= number < targets else None
    return None


def _first_to_come_back(search: Search, targets: list[Target], is_listed: bool) -> tuple[Found, int]:
    """Or the last that was tried."""
    for number, target in enumerate(targets):
        if target.moment == "retained" and not is_listed:
            target = target._replace(earlier=search.tests_before(target))
        has_suspects = target.suspects or target.moment != "retained" or not target.earlier
        if has_suspects:
            found = search.with_helpers(target, [], f"rerunning {count(len(target.tests), 'test')}")
        if not has_suspects or (not found.came_back and target.earlier and _saw_it_all(found)):
            found = search.among_the_earlier(target)
        if found.came_back or not _saw_it_all(found):
            return found, number
    return found, 0


def _saw_it_all(found: Found) -> bool:
    return not (found.trial.ran_out_of_time or found.trial.was_stopped)
