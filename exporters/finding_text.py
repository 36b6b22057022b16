"""One finding as plain text. `monitor/readers/own_verdict.py` reads this layout back."""

from civitals.exporters.holdings import Holdings, amount_in, holder_prefix, tables_of
from civitals.exporters.labels import SECTIONS, title
from civitals.exporters.next_steps import steps_of
from civitals.exporters.tables import columns
from civitals.monitor.model.report import AdviceStep, Contributor, Finding, Report

_MAX_SUSPECTS = 16


def finding_line(finding: Finding) -> str:
    """Public, and free of figures, so that a log classifier can group on it."""
    where = f" in {finding.victim}" if finding.victim else ""
    where += f" ({finding.phase})" if finding.phase else ""
    return f"civitals: {finding.severity.upper()} {finding.kind}/{finding.cause}{where}"


def finding_lines(report: Report, finding: Finding) -> list[str]:
    body = [f"{title(finding.kind, finding.cause)}.", *finding.summary_lines]
    for heading, lines in (
        (SECTIONS["suspects"], finding.suspects[:_MAX_SUSPECTS] + ["..."] * (len(finding.suspects) > _MAX_SUSPECTS)),
        (SECTIONS["advice"], step_lines(steps_of(report, finding))),
        *((each.heading, _table(each, finding.unit)) for each in tables_of(finding)),
        (SECTIONS["evidence"], finding.evidence),
        (SECTIONS["stack"], finding.stack.split("\n") if finding.stack else []),
        (SECTIONS["history"], [finding.history.summary] if finding.history else []),
    ):
        body += ["", f"{heading}:", *(f"  {line}" for line in lines)] if lines else []
    return [finding_line(finding), *(line and f"    {line}" for line in body)]


def step_lines(steps: list[AdviceStep]) -> list[str]:
    """A command has a line to itself, so that it can be copied."""
    lines = []
    for number, step in enumerate(steps, 1):
        mark = f"{number}. " if steps[1:] else ""
        below = filter(None, [step.command and f"  {step.command}", step.detail])
        lines += [mark + step.text, *(" " * len(mark) + each for each in below)]
    return lines


def _table(table: Holdings, unit: str | None) -> list[str]:
    rows = []
    for share in table.shares:
        if [amount_in(unit)(each.amount or 0) for each in share.holders] == [share.amount]:
            (only,) = share.holders
            rows.append(
                (share.amount, f"{share.label}: {holder_prefix(only, share.label) * (only.type != 'test')}{only.name}")
            )
        else:
            rows += [
                (share.amount, share.label),
                *(("", f"  {line}") for line in _holders(share.holders, unit, share.label)),
            ]
    return columns(rows) + _holders(table.holders, unit)


def _holders(holders: list[Contributor], unit: str | None, under: str = "") -> list[str]:
    names = [holder_prefix(each, under) + each.name for each in holders]
    amounts = ["" if each.amount is None else amount_in(unit)(each.amount) for each in holders]
    return columns(list(zip(amounts, names, strict=True))) if any(amounts) else names
