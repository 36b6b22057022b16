"""A report in each of its forms but the terminal's."""

from civitals.monitor.model.report import Report

FORMATS = ("json", "markdown", "html")


def encode(report: Report, form: str) -> bytes:
    """Each is imported only when it is wanted: `run` starts on every job."""
    if form == "html":
        from civitals.exporters import html

        return html.page(report).encode(errors="backslashreplace")
    if form == "markdown":
        from civitals.exporters import markdown

        return markdown.summary(report).encode()
    from civitals.exporters import json_report

    return json_report.encode(report)
