"""A verdict as Markdown, for a CI's summary page. Whatever a job wrote stays text."""

import re

from civitals.exporters import terminal
from civitals.exporters.escaping import plain, shorten
from civitals.exporters.holdings import Holdings, amount_in, holder_prefix, tables_of
from civitals.exporters.labels import SECTIONS, title
from civitals.exporters.next_steps import steps_of
from civitals.monitor.model.report import AdviceStep, Contributor, Finding, Report

_MAX_FINDINGS, _MAX_LISTED, _MAX_CHARACTERS = 5, 8, 2000
_QUOTED = re.compile(r"(?<![^ ])(\(?)`([^`]+)`(\)?[.,:;]?)(?![^ ])")
_MAX_BLOCK_CHARACTERS = 40_000  # GitHub drops a summary of over 1 MiB whole


def summary(report: Report) -> str:
    parts = [f"### {_text(terminal.headline(report))}"]
    for finding in report.findings[:_MAX_FINDINGS]:
        parts += _finding(report, finding)
    details = _block(terminal.verdict(report))
    if report.findings:
        details = f"<details><summary>Evidence, stacks and the heaviest tests</summary>\n\n{details}\n\n</details>"
    return "\n\n".join([*parts, details]) + "\n"


def _finding(report: Report, finding: Finding) -> list[str]:
    where = f" in {code(finding.victim)}" if finding.victim else ""
    where += f" ({finding.phase})" if finding.phase else ""
    parts = [
        f"#### {finding.severity.capitalize()}. {_text(title(finding.kind, finding.cause))}",
        code(f"{finding.kind}/{finding.cause}") + where,
        _text(finding.summary),
    ]
    for heading, lines in (
        (SECTIONS["suspects"], [f"- {code(each)}" for each in finding.suspects[:_MAX_LISTED]]),
        (SECTIONS["advice"], [_step(*each) for each in enumerate(steps_of(report, finding)[:_MAX_LISTED], 1)]),
        *((each.heading, _table(each, finding.unit)) for each in tables_of(finding)),
        (SECTIONS["history"], [_text(finding.history.summary)] if finding.history else []),
    ):
        parts += [f"**{heading}**", "\n".join(lines)] if lines else []
    return parts


def _step(number: int, step: AdviceStep) -> str:
    command = _block(plain(shorten(step.command, _MAX_CHARACTERS))).split("\n") if step.command else []
    return "\n   ".join(filter(None, [f"{number}. {_text(step.text)}", *command, _text(step.detail)]))


def _table(table: Holdings, unit: str | None) -> list[str]:
    """A list, since a table's cell can't hold every name."""

    def item(holder: Contributor, under: str = "") -> str:
        amount = "" if holder.amount is None else f": {amount_in(unit)(holder.amount)}"
        return f"- {holder_prefix(holder, under)}{code(holder.name)}{amount}"

    lines = []
    for share in table.shares:
        lines += [
            f"- {_text(share.label)}: {share.amount}",
            *(f"  {item(each, share.label)}" for each in share.holders),
        ]
    return lines + [item(each) for each in table.holders]


def _text(words: str) -> str:
    """What stands in backticks stays one piece of code, so that it can be copied."""
    pieces = _QUOTED.split(plain(shorten(words, _MAX_CHARACTERS)))
    return "".join(
        _prose(each) if index % 4 == 0 else code(each) if index % 4 == 2 else each for index, each in enumerate(pieces)
    )


def _prose(words: str) -> str:
    """A word with anything that could be markup, a link or a mention in it becomes code."""
    pieces = re.split(r"([.,:;]?(?: +|$))", words.replace("`", ""))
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
