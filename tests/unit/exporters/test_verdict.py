"""What a verdict says of the test that was hit, and what it tells the reader to type."""

import json

import msgspec
import pytest

from civitals.exporters import json_report, labels, markdown, terminal
from civitals.exporters.next_steps import steps_of
from civitals.monitor.diagnosis.report import diagnose
from civitals.monitor.model.kinds import KINDS
from civitals.monitor.model.report import Report
from civitals.monitor.replay.reports import report_of
from civitals.monitor.why.targets import finding_in
from rigs import MIB, stored
from rigs.records import Script


def refused(leaker, victim, kept=200):
    script = Script()
    script.test(leaker, keeps=kept * MIB)
    script.refuse(victim, 231 * MIB)
    return diagnose(script.end(1))


def commands(report, finding):
    return [each.command for each in steps_of(report, finding) if each.command]


def test_every_kind_and_cause_has_a_title_of_its_own_in_plain_words():
    titles = [labels.title(kind.name, cause) for kind in KINDS.values() for cause in (*kind.causes, "unknown")]
    assert len(set(titles)) == len(titles)
    assert not [each for each in titles for word in ("_", "harness", "victim", "parallelism") if word in each]
    assert labels.title("too_hot", "fan_stopped") == "Too hot: fan stopped"


@pytest.mark.parametrize(
    ("leaker", "kept", "said"),
    [
        ("t.py::other", 200, "This test is probably not at fault"),
        ("t.py::other", 130, "This test is probably not the main cause"),
        ("t.py::other", 10, "This test is the main cause"),
        ("t.py::it[1]", 200, "This test may be at fault"),
    ],
)
def test_a_test_is_cleared_only_where_others_held_far_more(leaker, kept, said):
    assert refused(leaker, "t.py::it[2]", kept).findings[0].summary_lines[1].startswith(said)


@pytest.mark.parametrize("name", stored.names())
def test_every_finding_has_a_next_step_and_none_of_our_own_words(name, tmp_path):
    report = report_of(stored.unpack(name, tmp_path))
    for finding in report.findings:
        assert steps_of(report, finding)
        assert finding.summary == " ".join(finding.summary_lines)
    words = terminal.full_report(report).replace("/harness", "").split()
    assert not {"victim", "harness", "shares", "contributors", "accounts", "probe"} & {it.strip(".,:") for it in words}


def test_a_later_findings_command_makes_why_take_that_finding():
    report = refused("t.py::leaker", "t.py::a")
    report.findings += refused("t.py::leaker", "t.py::b[x y]", kept=10).findings
    first, second = (next(it for it in commands(report, each) if " why " in it) for each in report.findings)
    assert first == f"civitals why {report.job.id} -- pytest"
    assert second == f"civitals why {report.job.id} --test 't.py::b[x y]' -- pytest"
    assert finding_in(report, "t.py::b[x y]") == report.findings[1]


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("frameworks/go-json", "go test ./... -count=1 -run '^(TestHangs)$' -timeout 30s"),
        ("frameworks/surefire-leak", "mvn test -Dtest=shop.five.CheckoutTest"),
        ("false_alarms/segfault", "pytest false_alarms/segfault.py::test_segfault"),
    ],
)
def test_where_why_is_no_help_the_test_is_rerun_by_its_own_framework(name, command, tmp_path):
    report = report_of(stored.unpack(name, tmp_path))
    assert commands(report, report.findings[0])[0] == command


def test_a_flag_stays_one_piece_of_code_in_markdown():
    assert "`--deselect t.py::it`." in markdown.summary(refused("t.py::other", "t.py::it", kept=10))


def test_a_report_with_only_the_paragraphs_is_shown_whole():
    fields = json.loads(json_report.encode(refused("t.py::leaker", "t.py::it")))
    (finding,) = fields["findings"]
    for name in ("summary_lines", "advice_steps", "leading_share", "rerun"):
        del finding[name]
    text = terminal.verdict(msgspec.convert(fields, Report))
    assert all(each in text for each in (finding["summary"], finding["advice"], "200 MiB  test t.py::leaker"))
