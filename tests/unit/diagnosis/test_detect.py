"""A detector fails alone, and lost marks accuse nobody."""

import pytest

from civitals.exporters import html, terminal
from civitals.monitor.diagnosis import detect
from civitals.monitor.diagnosis.evidence import facts
from civitals.monitor.model.marks import AttemptStart
from civitals.monitor.model.records import Marked, Note
from civitals.monitor.replay.reports import report_of
from civitals.monitor.store.recording import read_records
from rigs import stored

KILLED = "memory/earlier_test_leaks-cgroup-v2"


def broken(*_):
    raise ZeroDivisionError("a bug")


@pytest.mark.faulty
@pytest.mark.parametrize("index", range(len(detect.DETECTORS)))
def test_a_fault_costs_only_that_detectors_findings(tmp_path, monkeypatch, index):
    file, detectors = stored.unpack(KILLED, tmp_path), list(detect.DETECTORS)
    before, name = report_of(file).findings, detectors[index].__module__
    monkeypatch.setattr(detect, "DETECTORS", [*detectors[:index], broken, *detectors[index + 1 :]])
    report = report_of(file)
    errors = [each for each in report.findings if each.severity == "error"]
    assert errors == ([] if name.endswith(".oom_kill") else before)  # and the kill never becomes a `killed`
    assert report.incomplete
    assert "ZeroDivisionError: a bug" in report.notes[0]


@pytest.mark.faulty
def test_without_the_kills_nothing_says_that_there_was_none(tmp_path, monkeypatch):
    monkeypatch.setattr(facts, "kills_in", broken)
    report = report_of(stored.unpack(KILLED, tmp_path))
    assert [each for each in report.findings if each.severity == "error"] == []
    assert "can't be ruled out" in terminal.verdict(report)
    assert "No OOM" not in terminal.verdict(report) + b"".join(html.pieces(report)).decode()


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        (KILLED, "oom_kill"),
        ("false_alarms/segfault", "crash"),
        ("false_alarms/stray_kill-ci-cgroup-v2", "killed"),
        ("time/deadlock-own_limit", "timeout"),
        ("time/endless_loop", "interrupted"),
        ("found/power_cut-cgroup-v2", "runner_lost"),
    ],
)
def test_lost_marks_never_leave_an_earlier_test_running(tmp_path, name, kind):
    def until_the_first_test(recorded):
        is_lost = False
        for record in recorded:
            if not isinstance(record, Marked):
                yield record
            elif not is_lost:
                starts = [index for index, mark in enumerate(record.marks) if isinstance(mark, AttemptStart)]
                record.marks, is_lost = record.marks[: starts[0] + 1] if starts else record.marks, bool(starts)
                yield from (record, Note("lost", marks_lost=True)) if is_lost else [record]

    file = stored.unpack(name, tmp_path)
    report = report_of(file, until_the_first_test(read_records(file)))
    (finding,) = report.findings
    assert (finding.kind, finding.victim, report.tests, report.incomplete) == (kind, None, [], True)
    assert {each.type for each in finding.contributors} <= {"process"}
    assert finding.cause in ("unknown", "signal", "blocked", "busy")
