"""A report in each of its forms but the terminal's."""

from collections.abc import Iterable

from civitals.monitor.model.report import Report

FORMATS = ("json", "markdown", "html")


def encode(report: Report, form: str) -> bytes:
    return b"".join(pieces(report, form))


def pieces(report: Report, form: str) -> Iterable[bytes]:
    """Each is imported only when it is wanted: `run` starts on every job."""
    if form == "html":
        from civitals.exporters import html

        return html.pieces(report)
    if form == "markdown":
        from civitals.exporters import markdown

        return [markdown.summary(report).encode()]
    from civitals.exporters import json_report

    return json_report.pieces(report)
