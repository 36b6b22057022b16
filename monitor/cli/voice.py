"""What `civitals run` itself says and writes."""

from collections.abc import Callable
from pathlib import Path

from civitals.exporters import json_report, terminal
from civitals.exporters.text import plain
from civitals.monitor.model.report import Report


class Voice:
    def __init__(self, write: Callable[[str], None], json_file: Path | None) -> None:
        self._write = write
        self._json_file = json_file and json_file.absolute()
        self._findings_shown: list[object] | None = None

    def say(self, line: str) -> None:
        self._write(f"civitals: {plain(line)}\n")

    def show(self, report: Report) -> None:
        """After an early verdict, the final one repeats only what has changed."""
        findings: list[object] = [(each.kind, each.cause, each.victim) for each in report.findings]
        if self._json_file:
            try:
                self._json_file.parent.mkdir(parents=True, exist_ok=True)
                self._json_file.write_bytes(json_report.encode(report))
            except OSError as error:
                self.say(f"can't write {self._json_file}: {error.strerror}")
        if self._findings_shown and not findings:
            self.say("the job was not stopped after all, so disregard the verdict above")
        repeated, self._findings_shown = findings == self._findings_shown, findings
        self._write(terminal.headline(report) + "\n" if repeated else terminal.verdict(report))
