"""What `civitals run` itself says and writes."""

import argparse
from collections.abc import Callable
from pathlib import Path

from civitals.exporters import terminal
from civitals.exporters.escaping import plain
from civitals.monitor import faults, settings
from civitals.monitor.cli import formats
from civitals.monitor.model.report import Report


class RunOutput:
    def __init__(self, write: Callable[[str], None], arguments: argparse.Namespace) -> None:
        self._write = write
        files: dict[str, Path | None] = {form: getattr(arguments, form) for form in formats.FORMATS}
        self._files = {form: file.absolute() for form, file in files.items() if file}
        self._findings_shown: list[object] | None = None
        self.final_report: Report | None = None

    def say(self, line: str) -> None:
        self._write(f"civitals: {plain(line)}\n")

    def show(self, report: Report) -> None:
        """After an early verdict, the final one repeats only what has changed."""
        findings: list[object] = [(each.kind, each.cause, each.victim) for each in report.findings]
        self.final_report = report if report.job.exit_code is not None else None
        first = [] if report.packed else ["json"]  # a large report's would hold the verdict up
        self._save(report, first)
        if self._findings_shown and not findings:
            self.say("the job was not stopped after all, so disregard the verdict above")
        repeated, self._findings_shown = findings == self._findings_shown, findings
        self._write(terminal.headline(report) + "\n" if repeated else terminal.verdict(report))
        if not repeated and settings.ci_page():
            self._show_on_page(report)
        self._save(report, [each for each in formats.FORMATS if each not in first])

    def _save(self, report: Report, forms: list[str]) -> None:
        for form, file in ((each, self._files[each]) for each in forms if each in self._files):
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
                with file.open("wb") as opened:
                    opened.writelines(formats.pieces(report, form))
            except Exception as error:
                why = getattr(error, "strerror", None) or faults.report("a report could not be written")
                self.say(f"can't write {file}: {why}")

    def _show_on_page(self, report: Report) -> None:
        try:
            if report.findings or report.job.status != "passed":
                from civitals.monitor.cli.ci_page import show_on_page

                show_on_page(report, self._write)
        except Exception:
            self.say(faults.report("the CI's page could not be written"))
