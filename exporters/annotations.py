"""Findings as GitHub's and Azure's log commands. Whatever a job wrote stays text."""

from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import NamedTuple

from civitals.exporters.escaping import plain, shorten
from civitals.exporters.finding_text import finding_line, step_lines
from civitals.exporters.labels import SECTIONS, title
from civitals.exporters.next_steps import steps_of
from civitals.monitor.model.blame import culprit_of
from civitals.monitor.model.report import Finding, Report

# Each keeps ten of a severity for a step, and the job's own tools need some.
_MAX_OF_A_SEVERITY = 6
_MAX_CHARACTERS = 3000  # GitHub cuts at 4,096


class Place(NamedTuple):
    file: str  # from the repository's top
    line: int | None


class Annotation(NamedTuple):
    severity: str
    title: str
    lines: list[str]
    place: Place | None


def annotations_of(report: Report, findings: list[Finding], locate: Callable[[str], Place | None]) -> list[Annotation]:
    """One at each victim, and one at the test that is to blame, if that is another."""
    found = [each for finding in findings[: 2 * _MAX_OF_A_SEVERITY] for each in _of_finding(report, finding, locate)]
    return [
        each
        for severity in ("error", "warning")
        for each in [it for it in found if it.severity == severity][:_MAX_OF_A_SEVERITY]
    ]


def _of_finding(report: Report, finding: Finding, locate: Callable[[str], Place | None]) -> Iterator[Annotation]:
    heading = f"civitals: {title(finding.kind, finding.cause)}"
    words = [*finding.summary_lines, f"{SECTIONS['advice']}:", *step_lines(steps_of(report, finding))]
    words += [f"{SECTIONS['history']}: {finding.history.summary}."] if finding.history else []
    culprit = culprit_of(finding)
    place = locate(finding.victim) if finding.victim and finding.cause != "progressing" else None
    at_culprit = locate(culprit) if culprit and finding.contributors[0].type == "test" else None
    yield Annotation(finding.severity, heading, [finding_line(finding), *words], place or at_culprit)
    if place and at_culprit and at_culprit != place:
        opening = f"civitals: {culprit} had the largest part in what happened to {finding.victim}:"
        yield Annotation(finding.severity, heading, [opening, *words], at_culprit)


def _message(annotation: Annotation) -> str:
    """Whole lines, as many as fit."""
    lines = [shorten(plain(line), _MAX_CHARACTERS // 6) for line in annotation.lines]
    ends = accumulate(len(line) + 1 for line in lines)
    return "\n".join(line for line, end in zip(lines, ends, strict=True) if end <= _MAX_CHARACTERS)


def for_github(annotation: Annotation) -> str:
    def data(text: str) -> str:
        return text.replace("%", "%25").replace("\n", "%0A")

    file, line = annotation.place or (None, None)
    properties = {"file": file, "line": line, "title": annotation.title}
    pairs = (
        f"{key}={data(plain(str(value))).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in properties.items()
        if value
    )
    return f"::{annotation.severity} {','.join(pairs)}::{data(_message(annotation))}\n"


def for_azure(annotation: Annotation) -> str:
    file, line = annotation.place or (None, None)
    properties = {"type": annotation.severity, "sourcepath": file, "linenumber": line}
    pairs = (f"{key}={_azure_text(plain(str(value)))};" for key, value in properties.items() if value)
    # It prints the message again, where a line of its own could pass for a command.
    return f"##vso[task.logissue {''.join(pairs)}]{_azure_text(_message(annotation).replace(chr(10), ' '))}\n"


def azure_summary(path: str) -> str:
    return f"##vso[task.uploadsummary]{_azure_text(plain(path))}\n"


def _azure_text(text: str) -> str:
    return text.replace("%", "%AZP25").replace(";", "%3B").replace("]", "%5D")
