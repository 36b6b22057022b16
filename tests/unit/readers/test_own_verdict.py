"""`explain` reads back what civitals printed, in this release's layout and in an earlier one's."""

import pytest

from civitals.exporters import annotations, terminal
from civitals.exporters.next_steps import steps_of
from civitals.monitor.explain.log_files import Log
from civitals.monitor.explain.parsed_log import ParsedLog
from civitals.monitor.explain.report import report_of as report_of_log
from civitals.monitor.replay.reports import report_of
from rigs import DATA, stored


def findings_in(text, margin=""):
    data = "".join(f"{margin}{line}\n" for line in text.splitlines()).encode()
    return report_of_log(ParsedLog(Log("log", iter([data])))).findings


def outline(finding, steps):
    said = [(each.text, each.detail, each.command) for each in steps]
    return finding.kind, finding.cause, finding.victim, finding.summary, said, finding.stack, finding.suspects


@pytest.mark.parametrize("name", stored.names())
def test_a_verdict_and_its_annotations_are_read_back_as_its_findings(name, tmp_path):
    report = report_of(stored.unpack(name, tmp_path))
    notes = annotations.annotations_of(report, report.findings, lambda test: annotations.Place(test, 1))
    log = terminal.verdict(report) + "".join(f"##[{each.severity}]" + "\n".join([*each.lines, ""]) for each in notes)
    for margin in ("", "2026-03-01T10:00:00.0000000Z "):
        read = [outline(each, each.advice_steps) for each in findings_in(log, margin)]
        assert read == [outline(each, steps_of(report, each)) for each in report.findings]


def test_the_layout_of_release_8854fa2():
    leak, hang = findings_in((DATA / "release_8854fa2_verdicts.txt").read_text())
    assert (leak.cause, leak.victim, hang.cause) == ("leak", "m2_leak.py::test_victim", "blocked")
    assert leak.summary.startswith("The kernel killed") and leak.summary.endswith("accounts for 67 MiB.")
    assert leak.advice.startswith("Free the 144 MiB") and leak.advice.endswith("or a class attribute.")
    assert leak.evidence[1:3] == [
        "caused by: 144 MiB test m2_leak.py::test_leaker",
        "caused by: 10 MiB test m2_leak.py::test_keeps_a_little",
    ]
    assert hang.stack.startswith("pid 1072, thread MainThread:\n  at Popen.poll (")
    assert hang.stack.endswith("\n  at test_deadlock_in_fork (t1_deadlock.py:29)")
