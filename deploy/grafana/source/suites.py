"""The tests that cost the most across the fleet, and one test over time."""

from typing import Any

import links
import panels
from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models.common import VisibilityMode
from panels import REPOSITORY, TEST, Column
from queries import findings, in_range, matching

JOBS = matching("repository", "job_name")
_CHOSEN = r"`${test:regex}(\[.*)?`"  # with its cases: a contributor goes by its id without brackets
_PICK = "Click a test below, or type its id above."
_TOP_FIVE = "Agents report each job's top five."


def _ranking(title: str, description: str, figure: str, unit: str, column: str, width: int = 8) -> panels.Panel:
    of_ended_jobs = in_range(f'civitals_test_{figure}{{{JOBS}, provisional=""}}')
    expression = f"topk(20, max by (repository, test) ({of_ended_jobs}))"
    columns = [Column("Value", column, width=110), TEST, REPOSITORY._replace(width=130)]
    return panels.rows(
        title, f"{description} From the top five of each job that has ended.", unit, expression, columns, width
    )


def _repeat_offenders() -> panels.Panel:
    blamed = findings(f'{JOBS}, contributor!="", cause!~"progressing|unknown"')
    return panels.rows(
        "Repeat offenders",
        "The first contributor of the most findings, errors and warnings alike. It may be a fixture or a process.",
        "short",
        f"topk(20, count by (repository, contributor, kind, cause) ({blamed}))",
        [
            Column("Value", "Findings", width=110),
            Column("contributor", "Contributor", links.to_test("Contributor")),
            Column("kind", "Kind"),
            Column("cause", "Cause"),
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
        f"{{{{job_name}}}}: {legend}": f"max by (job_name) (max_over_time(civitals_test_{figure}"
        f"{{{JOBS}, test=~{_CHOSEN}}}[$__interval]))"
        for legend, figure in figures.items()
    }
    description = f"Of the test named at the top, which a click on any test sets. {_TOP_FIVE}"
    panel = panels.graph(title, description, unit, lines, links.to_dashboard("fleet", "The fleet at that time"), 8)
    return panel.show_points(VisibilityMode.ALWAYS).no_value(f"{_PICK} It has figures here if it is in a top five.")


def build() -> Any:
    memory = {"peak": "peak_memory_bytes", "growth": "memory_growth_bytes", "retained": "retained_memory_bytes"}
    on_gpus = {"peak": "gpu_peak_bytes", "growth": "gpu_growth_bytes", "retained": "gpu_retained_bytes"}
    named = (f'{JOBS}, {role}!="", {role}=~{_CHOSEN}' for role in ("victim", "contributor"))
    growth = "The peak less the level at its start, since a peak is high for every test that follows a leak."
    left = "What it left after teardown, though a later test may free it. A failed test's traceback counts."
    return panels.page(
        "tests",
        "Tests",
        "The heaviest, leakiest and slowest tests of the fleet.",
        [*panels.job_filters(), dashboard.TextBoxVariable("test").label("Test").default_value("")],
        [
            _of_one_test("This test's memory", "bytes", memory),
            _of_one_test("This test's GPU memory", "bytes", on_gpus),
            _of_one_test("This test's time", "s", {"duration": "duration_seconds"}),
            panels.findings_table("This test's findings", "Those that name it.", *named, height=5),
            _repeat_offenders(),
            _events(),
            _ranking("Heaviest", growth, "memory_growth_bytes", "bytes", "Growth"),
            _ranking("Leakiest", left, "retained_memory_bytes", "bytes", "Retained"),
            _ranking("Slowest", "From setup to teardown.", "duration_seconds", "s", "Time"),
            _ranking("Heaviest on a GPU", growth, "gpu_growth_bytes", "bytes", "Growth", 12),
            _ranking("Leakiest on a GPU", "What it left allocated.", "gpu_retained_bytes", "bytes", "Retained", 12),
        ],
    )
