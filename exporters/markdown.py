"""A verdict as Markdown, for a CI's summary page. Whatever a job wrote stays text."""

import re

from civitals.exporters import terminal
from civitals.exporters.escaping import plain, shorten
from civitals.monitor.model.report import Finding, Report

_MAX_FINDINGS = 5
_MAX_BLOCK_CHARACTERS = 40_000  # GitHub drops a summary of over 1 MiB whole


def summary(report: Report) -> str:
    parts = [f"### {_text(terminal.headline(report))}"]
    for finding in report.findings[:_MAX_FINDINGS]:
        parts += _finding(finding)
    if step := terminal.next_step(report):
        words, command = step
        parts.append(f"**Next:** {_text(words)}: {code(command)}")
    details = _block(terminal.verdict(report))
    if report.findings:
        details = f"<details><summary>Evidence, shares and stacks</summary>\n\n{details}\n\n</details>"
    return "\n\n".join([*parts, details]) + "\n"


def _finding(finding: Finding) -> list[str]:
    where = f" in {code(finding.victim)}" if finding.victim else ""
    where += f" ({finding.phase})" if finding.phase else ""
    names = ", ".join(code(each.name) for each in finding.contributors[:3])
    return [
        f"#### {finding.severity.capitalize()}: {code(f'{finding.kind}/{finding.cause}')}{where}",
        _text(finding.summary),
        *([f"**Contributors:** {names}"] if names else []),
        *([f"**One of:** {', '.join(map(code, finding.suspects[:8]))}"] if finding.suspects else []),
        *([f"**History:** {_text(finding.history.summary)}"] if finding.history else []),
        f"**Advice:** {_text(finding.advice)}",
    ]


def _text(words: str) -> str:
    """A word with anything that could be markup, a link or a mention in it becomes code."""
    pieces = re.split(r"([.,:;]?(?: +|$))", plain(shorten(words, 4000)).replace("`", ""))
    harmless = r"[.,:;]? *|\(?(?:[^\W_]|['%,]|\.(?=\d)|(?<=\w)-)+\)?"
    return "".join(each if re.fullmatch(harmless, each) else code(each) for each in pieces)


def code(text: str) -> str:
    text = plain(shorten(text, 1000))
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _block(text: str) -> str:
    text = text[:_MAX_BLOCK_CHARACTERS].rstrip()
    return f"{_fence(text, 3)}text\n{text}\n{_fence(text, 3)}"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall(r"`+", text))])
