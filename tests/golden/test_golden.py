"""What the product prints for each stored input. `--update-golden` rewrites it, so that a change shows as a diff."""

import json
import re
from pathlib import Path

import pytest
from prometheus_client import CollectorRegistry, generate_latest

from civitals.exporters import json_report, terminal
from civitals.exporters.prometheus import StatusCollector
from civitals.monitor.cli.arguments import parse, parsers
from civitals.monitor.explain.log_files import logs_in
from civitals.monitor.explain.parsed_log import ParsedLog
from civitals.monitor.explain.report import report_of as report_of_log
from civitals.monitor.model.kinds import KINDS
from civitals.monitor.replay.reports import report_of
from rigs import DATA, replay, stored

HERE = Path(__file__).parent


@pytest.fixture
def golden(request):
    def check(name, text):
        file = HERE / name
        if request.config.getoption("--update-golden"):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, "utf-8")
        assert text == file.read_text("utf-8")

    return check


def as_json(report):
    """A line for each test, and one for each field of the rest."""
    fields = json.loads(json_report.encode(report))
    tests, fields["tests"] = "".join(f"\n  {json.dumps(each)}," for each in fields["tests"]), []
    return json.dumps(fields, indent=1).replace('\n "tests": [', '\n "tests": [' + tests.rstrip(","), 1) + "\n"


@pytest.mark.parametrize("name", stored.names())
def test_recording(golden, tmp_path, name):
    report = report_of(stored.unpack(name, tmp_path))
    golden(f"reports/{name}.json", as_json(report))
    golden(f"reports/{name}.txt", terminal.full_report(report))


@pytest.mark.parametrize("log", sorted(DATA.glob("logs/*.log")), ids=lambda log: log.stem)
def test_explain(golden, log):
    with logs_in(str(log)) as (only,):
        report = report_of_log(ParsedLog(only))
    golden(f"explain/{log.stem}.json", as_json(report))
    golden(f"explain/{log.stem}.txt", terminal.explanation(report))


def test_help(golden, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    for words in ([], *([each] for each in parsers()[1])):
        with pytest.raises(SystemExit):
            parse([*words, "--help"])
    golden("help.txt", capsys.readouterr().out)


def test_scrape(golden):
    registry = CollectorRegistry()
    registry.register(StatusCollector(lambda: replay.statuses("gpu/earlier_test_leaks")[-1]))
    scrape = generate_latest(registry).decode()
    golden("scrape.txt", re.sub(r"(?m)^(civitals_finding_timestamp_seconds.*) \S+$", r"\1 NOW", scrape))


def test_every_kind_has_a_golden_report():
    reports = (json.loads(each.read_bytes()) for each in HERE.glob("reports/*/*.json"))
    assert {finding["kind"] for report in reports for finding in report["findings"]} == set(KINDS)
