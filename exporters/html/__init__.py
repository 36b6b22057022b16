"""A report as one page that needs no network. The verdict needs no script either, since Jenkins allows none."""

import base64
import functools
import hashlib
from collections.abc import Iterator
from importlib.resources import files

import jinja2
from markupsafe import Markup

from civitals.exporters import labels
from civitals.exporters.escaping import visible
from civitals.exporters.holdings import amount_in, holder_prefix, tables_of
from civitals.exporters.html.badges import EVENTS
from civitals.exporters.html.data import data_of
from civitals.exporters.html.failures import unexplained_failures
from civitals.exporters.html.prose import prose
from civitals.exporters.next_steps import steps_of
from civitals.exporters.terminal import conclusion
from civitals.monitor.model.blame import culprit_of
from civitals.monitor.model.report import Report
from civitals.monitor.model.report_tests import tally
from civitals.monitor.model.units import count, duration, size

_SCRIPTS = (
    *("units", "elements", "data", "ids", "columns", "peaks", "spikes", "frame", "chart", "lanes", "tip", "timeline"),
    *("timeline_input", "table_layout", "table", "chosen_test", "address", "start"),
)


def _read(name: str) -> str:
    return files(__name__).joinpath(name).read_text("utf-8")


def _shown(value: object) -> object:
    return visible(value) if type(value) is str else value


@functools.cache
def _template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(_read), autoescape=True, finalize=_shown, trim_blocks=True, lstrip_blocks=True
    )
    templates.globals.update(
        labels=labels,
        event_labels=EVENTS,
        prose=prose,
        steps_of=steps_of,
        tables_of=tables_of,
        holder_prefix=holder_prefix,
        amount_in=amount_in,
        culprit_of=culprit_of,
        count=count,
        size=size,
        duration=duration,
    )
    return templates.get_template("page.html")


def pieces(report: Report) -> Iterator[bytes]:
    """Never whole in memory, since `run` writes it inside the job's limit."""
    script = '"use strict";\n' + "\n".join(_read(f"scripts/{name}.js") for name in _SCRIPTS)
    link, outcomes = report.job.run_url, tally(report)
    page = _template().generate(
        report=report,
        job=report.job,
        conclusion=conclusion(report),
        tally=outcomes,
        failures=unexplained_failures(report) if outcomes["failed"] else [],
        link=link if link and link.startswith(("https://", "http://")) else None,
        style=Markup(_read("page.css")),
        data=(Markup(each.decode().replace("<", "\\u003c")) for each in data_of(report)),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return (each.encode(errors="backslashreplace") for each in page)
