"""The tests that cost the most across the fleet, and one test over time."""

from typing import Any

import links
import panels
from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models.common import VisibilityMode
from panels import REPOSITORY, TEST, Column
from queries import findings, in_range, matching

from civitals.exporters.labels import COLUMNS

JOBS = matching("repository", "job_name")
_CHOSEN = r"`${test:regex}(\[.*)?`"  # with its cases: a contributor goes by its id without brackets
_PICK = "Click a test below, or type its id above."
_TOP_FIVE = "Agents report each job's top five."


def _ranking(title: str, column: str, figure: str, unit: str, width: int = 8, remark: str = "") -> panels.Panel:
    of_ended_jobs = in_range(f'civitals_test_{figure}{{{JOBS}, provisional=""}}')
    expression = f"topk(20, max by (repository, test) ({of_ended_jobs}))"
    columns = [Column("Value", COLUMNS[column].title, width=130), TEST, REPOSITORY._replace(width=130)]
    return panels.rows(
        title,
        f"{COLUMNS[column].meaning}. {remark}From the top five of each job that has ended.",
        unit,
        expression,
        columns,
        width,
    )


def _repeat_offenders() -> panels.Panel:
    blamed = findings(f'{JOBS}, contributor!="", cause!~"progressing|unknown"')
    return panels.rows(
        "Repeat offenders",
        "What caused the most findings, errors and warnings alike. It may be a test, a fixture or a process.",
        "short",
        panels.with_finding(f"topk(20, count by (repository, contributor, kind, cause) ({blamed}))"),
        [
            Column("Value", "Findings", width=110),
            panels.CONTRIBUTOR,
            panels.FINDING,
            REPOSITORY,
        ],
        24,
    )


def _events() -> panels.Panel:
    latest = in_range(f"civitals_test_event_timestamp_seconds{{{JOBS}}}")
    return panels.rows(
        "Guards, budgets and --fit",
        "The latest tests that a guard ended, that went over a budget, or that --fit held. Agents report each job's "
        "last five of each.",
        "dateTimeAsIso",
        f"topk(50, max by (repository, job_name, test, type, measure) (round(1000 * {latest})))",
        [
            Column("Value", "When", width=170),
            TEST,
            Column("type", "By", width=90),
            Column("measure", "For", width=120),
            Column("job_name", "Job"),
            REPOSITORY,
        ],
        24,
    )


def _of_one_test(title: str, unit: str, figures: dict[str, str]) -> panels.Panel:
    lines = {
        f"{{{{job_name}}}}: {COLUMNS[column].title}": f"max by (job_name) (max_over_time(civitals_test_{figure}"
        f"{{{JOBS}, test=~{_CHOSEN}}}[$__interval]))"
        for column, figure in figures.items()
    }
    description = f"Of the test named at the top, which a click on any test sets. {_TOP_FIVE}"
    panel = panels.graph(title, description, unit, lines, links.to_dashboard("fleet", "The fleet at that time"), 8)
    return panel.show_points(VisibilityMode.ALWAYS).no_value(f"{_PICK} It has figures here if it is in a top five.")


def build() -> Any:
    memory = {"peak": "peak_memory_bytes", "growth": "memory_growth_bytes", "retained": "retained_memory_bytes"}
    on_gpus = {each: f"{each}_bytes" for each in ("gpu_peak", "gpu_growth", "gpu_retained")}
    named = (f'{JOBS}, {role}!="", {role}=~{_CHOSEN}' for role in ("victim", "contributor"))
    growth = "That says more than its peak, which is high for every test that follows a leak. "
    left = "A later test may free it. A failed test's traceback counts. "
    return panels.page(
        "tests",
        "Tests",
        "The heaviest, leakiest and slowest tests of the fleet.",
        [*panels.job_filters(), dashboard.TextBoxVariable("test").label("Test").default_value("")],
        [
            _of_one_test("This test's memory", "bytes", memory),
            _of_one_test("This test's GPU memory", "bytes", on_gpus),
            _of_one_test("This test's time", "s", {"time": "duration_seconds"}),
            panels.findings_table("This test's findings", "Those that name it.", *named, height=5),
            _repeat_offenders(),
            _events(),
            _ranking("Heaviest", "growth", "memory_growth_bytes", "bytes", remark=growth),
            _ranking("Leakiest", "retained", "retained_memory_bytes", "bytes", remark=left),
            _ranking("Slowest", "time", "duration_seconds", "s"),
            _ranking("Heaviest on a GPU", "gpu_growth", "gpu_growth_bytes", "bytes", 12, growth),
            _ranking("Leakiest on a GPU", "gpu_retained", "gpu_retained_bytes", "bytes", 12),
        ],
    )
