"""Past runs as plain text."""

from itertools import groupby

from civitals.exporters.escaping import shorten
from civitals.exporters.labels import column_titles
from civitals.exporters.tables import columns, joined, size_or_dash, time_or_dash
from civitals.monitor.model.history import History, Occurrence, Recurrence, Trouble
from civitals.monitor.model.report import JobSummary

_MAX_FINDINGS = 50


def show(history: History) -> str:
    lines = []
    for test, runs in groupby(history.tests, lambda each: each.test):
        lines += [test, *(f"  {line}".rstrip() for line in _runs(list(runs))), ""]
    if history.findings:
        lines += _findings(history.findings)
    elif not history.tests:
        lines.append("No recorded job has a finding. For a test's figures: civitals history TEST")
    return joined([*lines, *(f"note: {each}" for each in history.notes)]).rstrip() + "\n"


def _runs(runs: list[Occurrence]) -> list[str]:
    gpu = any(each.gpu_peak_bytes for each in runs)
    rows = [
        ("Job", "Name", "Commit", "Outcome", *column_titles("time", "growth", "peak", *["gpu_peak"] * gpu), "Findings")
    ]
    rows += [
        (
            *(each.job.id, shorten(each.job.name, 30), _source(each.job), each.outcome),
            time_or_dash(each.duration_seconds),
            *map(size_or_dash, (each.memory_growth_bytes, each.peak_memory_bytes, *[each.gpu_peak_bytes] * gpu)),
            ", ".join(_part_in(trouble, each.test) for trouble in each.findings),
        )
        for each in runs
    ]
    return columns(rows, left=4)


def _source(job: JobSummary) -> str:
    return "@".join(filter(None, (job.branch and shorten(job.branch, 30), job.commit and job.commit[:7]))) or "-"


def _part_in(trouble: Trouble, test: str) -> str:
    return f"{trouble.kind}/{trouble.cause}" + ("" if trouble.victim in (test, None) else f" (it hit {trouble.victim})")


def _findings(findings: list[Recurrence]) -> list[str]:
    rows = [("Latest job", "Name", "History", "Runs", "Finding")]
    for each in findings[:_MAX_FINDINGS]:
        trouble = each.finding
        what = f"{trouble.kind}/{trouble.cause}" + (f" in {trouble.victim}" if trouble.victim else "")
        what += f", caused by {trouble.culprit}" if trouble.culprit not in (None, trouble.victim) else ""
        labels = ", ".join(each.labels).replace("_", " ") or "-"
        rows.append((each.latest.id, shorten(each.latest.name, 30), labels, f"{each.times} of {each.runs}", what))
    more = len(findings) - _MAX_FINDINGS
    return [*columns(rows, left=3), *[f"and {more:,} more: --format json lists them all"] * (more > 0)]
