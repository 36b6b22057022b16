"""Two jobs' differences, as text and as Markdown for a pull request."""

from civitals.exporters.escaping import shorten
from civitals.exporters.markdown import code
from civitals.exporters.tables import columns, joined
from civitals.monitor.model.report import Change, Diff, JobSummary
from civitals.monitor.model.units import duration, size

_MAX_ROWS = 30  # at 1,000 characters each, well within a comment's 65,536
_HEADINGS = ("Change", "Before", "After", "Of", "Where")
_MEASURES = {"memory": "memory", "gpu_memory": "GPU memory", "time": "time"}
_NOTHING = "Nothing that could be compared changed by more than noise."


def as_text(diff: Diff) -> str:
    rows = [(*_figures(each), f"{each.type} {shorten(each.name, 300)}") for each in diff.changes]
    table = columns([_HEADINGS, *rows]) if rows else [_NOTHING]
    return joined([f"From {_job(diff.base)} to {_job(diff.new)}:", *table, *(f"note: {each}" for each in diff.notes)])


def as_markdown(diff: Diff) -> str:
    rows = [
        (*_figures(each), f"{each.type} {code(each.name)}".replace("|", "\\|")) for each in diff.changes[:_MAX_ROWS]
    ]
    table = "\n".join(f"| {' | '.join(row)} |" for row in (_HEADINGS, ("--:", "--:", "--:", "---", "---"), *rows))
    more = len(diff.changes) - len(rows)
    parts = [f"### civitals: from {code(_job(diff.base))} to {code(_job(diff.new))}", table if rows else _NOTHING]
    return "\n\n".join([*parts, *[f"And {more:,} smaller changes."] * bool(more), *diff.notes]) + "\n"


def _figures(change: Change) -> tuple[str, str, str, str]:
    show, rise = duration if change.measure == "time" else size, change.after - (change.before or 0)
    before = "new" if change.before is None else show(change.before)
    return "+-"[rise < 0] + show(abs(rise)), before, show(change.after), _MEASURES[change.measure]


def _job(job: JobSummary) -> str:
    source = "@".join(filter(None, (job.branch, job.commit and job.commit[:7])))
    return f"{job.id} ({shorten(source, 80)})" if source else job.id
