"""A report as one page that needs no network. The verdict needs no script either, since Jenkins allows none."""

import base64
import hashlib
from importlib.resources import files

import jinja2
import msgspec
from markupsafe import Markup

from civitals.exporters.escaping import visible
from civitals.exporters.html.data import data_of
from civitals.exporters.labels import share_label
from civitals.exporters.terminal import amount_in, conclusion, next_step
from civitals.monitor.model.blame import culprit_of
from civitals.monitor.model.report import Report
from civitals.monitor.model.report_tests import tally
from civitals.monitor.model.units import duration, size

_SCRIPTS = ("units.js", "panels.js", "timeline.js", "table.js", "start.js")


def _read(name: str) -> str:
    return files(__name__).joinpath(name).read_text("utf-8")


def _shown(value: object) -> object:
    return visible(value) if type(value) is str else value


def page(report: Report) -> str:
    script = '"use strict";\n' + "\n".join(map(_read, _SCRIPTS))
    data = msgspec.json.encode(data_of(report)).decode().replace("<", "\\u003c")
    link = report.job.run_url
    templates = jinja2.Environment(autoescape=True, finalize=_shown, trim_blocks=True, lstrip_blocks=True)
    return templates.from_string(_read("page.html")).render(
        report=report,
        job=report.job,
        conclusion=conclusion(report),
        next_step=next_step(report),
        tally=tally(report),
        link=link if link and link.startswith(("https://", "http://")) else None,
        share_label=share_label,
        amount_in=amount_in,
        culprit_of=culprit_of,
        size=size,
        duration=duration,
        style=Markup(_read("page.css")),
        data=Markup(data),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
