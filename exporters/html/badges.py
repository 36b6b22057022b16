"""The part that each test played in the findings and the events."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from civitals.exporters.labels import BADGES, SECTIONS, contributors_label
from civitals.monitor.model.blame import contributing_tests
from civitals.monitor.model.case_ids import family
from civitals.monitor.model.kinds import kind_of
from civitals.monitor.model.report import AttemptResult, Contributor, Finding, Report

EVENTS = {"guard": "ended by a guard", "budget": "over budget", "fit": "waited for room"}
_ROUNDING = 0.001  # of a finding's time
_LEAST_PART = 0.2  # of what its worker held


class Badge(NamedTuple):
    role: Literal["victim", "contributor", "warning", "note"]
    text: str


_Rule = tuple[Badge, Callable[[AttemptResult], bool]]  # and which of the attempts with that name get it


class Badges:
    def __init__(self, report: Report) -> None:
        self._rules: defaultdict[str, list[_Rule]] = defaultdict(list)
        for finding in report.findings:
            for name, rule in (_of_an_error if finding.severity == "error" else _of_a_warning)(finding):
                self._rules[name].append(rule)
        for test, kind in dict.fromkeys((each.test, each.type) for each in report.events or ()):
            self._rules[test].append((Badge("warning" if kind == "budget" else "note", EVENTS[kind]), _named(test)))

    def of(self, test: AttemptResult) -> tuple[Badge, ...]:
        if not self._rules:
            return ()
        rules = (*self._rules.get(test.id, ()), *self._rules.get(family(test.id), ()))
        return tuple(dict.fromkeys(badge for badge, applies in rules if applies(test))) if rules else ()


def _named(name: str) -> Callable[[AttemptResult], bool]:
    return lambda test: test.id == name


def _of_a_warning(finding: Finding) -> Iterator[tuple[str, _Rule]]:
    badge = Badge("warning", finding.kind.replace("_", " "))
    if finding.victim:
        yield finding.victim, (badge, _named(finding.victim))
    yield from ((name, (badge, lambda _: True)) for name in _other_tests(finding))


def _of_an_error(finding: Finding) -> Iterator[tuple[str, _Rule]]:
    moment = math.inf if finding.at_seconds is None else finding.at_seconds + _ROUNDING
    victims = {name for name in (finding.victim, *finding.later_victims) if name}
    hit, heading = Badge("victim", BADGES["victim"]), contributors_label(finding)
    is_sure = heading == SECTIONS["contributors"]
    cause = Badge("contributor", BADGES["contributor"]) if is_sure else Badge("note", heading.lower())

    def came_before(test: AttemptResult) -> bool:
        return (test.at_seconds or 0) <= moment

    def was_hit(test: AttemptResult) -> bool:
        return test.id in victims and (test.outcome != "passed" or came_before(test))

    def left_it(test: AttemptResult) -> bool:
        return test.id not in victims and came_before(test)

    yield from ((name, (hit, was_hit)) for name in victims)
    yield from ((name, (Badge("note", f"maybe {hit.text}"), _named(name))) for name in finding.suspects)
    yield from ((name, (cause, left_it)) for name in _other_tests(finding))
    for worker in finding.contributors:
        if worker.test:
            yield worker.test, (cause, _filled_its_worker(finding, worker, came_before))


def _other_tests(finding: Finding) -> list[str]:
    """A test's other cases go by the same name, and answer for it only if they left something behind."""
    own = (finding.victim, family(finding.victim)) if finding.victim and finding.cause != "leak" else ()
    return [name for name in contributing_tests(finding) if name not in own]


def _filled_its_worker(
    finding: Finding, worker: Contributor, came_before: Callable[[AttemptResult], bool]
) -> Callable[[AttemptResult], bool]:
    """A worker that earlier tests have filled may be running an innocent one."""

    def taken(test: AttemptResult) -> int | None:
        if kind_of(finding.kind).ran_out_of != "gpu_memory":
            return test.memory_growth_bytes
        return test.allocator_total("growth_bytes")

    least = _LEAST_PART * worker.amount if worker.amount and finding.is_for_lack_of_memory else math.inf
    return lambda test: test.id == worker.test and came_before(test) and (taken(test) or 0) >= least
