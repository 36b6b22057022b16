"""What has gone wrong anywhere, and what is about to."""

from typing import Any

import links
import panels
from panels import JOB, MACHINE, REPOSITORY, RUNNER, TEST, Column
from queries import JOB as JOB_LABELS
from queries import either, findings, matching, new_findings, tagged

from civitals.exporters.labels import stall_label
from civitals.monitor.model.kinds import KINDS

MACHINES = matching("instance")
JOBS = matching("repository", "job_name", "instance")
ERRORS = f'{JOBS}, severity="error"'
_ESSENTIAL = "processes|host|cgroup|marks|discovery|spool"


def _tiles() -> list[panels.Panel]:
    def counted(kinds: str) -> str:
        return f"""count({findings(f'{ERRORS}, kind=~"{kinds}"')})"""

    tests, gpu = links.to_dashboard("tests", "The tests behind them"), links.to_dashboard("gpu", "The GPUs")
    runner = links.to_dashboard("runner", "One machine's graphs")
    running = f'count(civitals_job_status{{{JOBS}, status="running"}})'
    agents = f"count(civitals_agent_faults_total{{{MACHINES}}})"
    return [
        panels.number("OOMs", "Kills and refused allocations.", counted("oom_kill|alloc_failure"), tests, 4),
        panels.unclaimed_kill_count(MACHINES, runner),
        panels.number("GPU OOMs", "Allocations that a GPU refused.", counted("gpu_oom"), gpu, 4),
        panels.number("Timeouts and cancels", "Hung or not.", counted("timeout|interrupted"), tests, 4),
        panels.number("Jobs running", "Now.", running, runner, 4, alarming=False),
        panels.number("Agents", "Those that report now.", agents, runner, 4, alarming=False),
    ]


def _stalls() -> panels.Panel:
    of_tests = f"civitals_test_stalled_seconds{{{JOBS}}}"
    without_tests = f"(civitals_job_stalled_seconds{{{JOBS}}} > 0 unless on ({JOB_LABELS}) {of_tests})"
    cause = Column("cause", "Cause", words={each: stall_label(each) for each in KINDS["timeout"].causes})
    return panels.rows(
        "Stalled now",
        "Tests that have lasted far longer than their job's others. `civitals report` on the machine has the stack.",
        "s",
        f"topk(50, {either(of_tests, without_tests)})",
        [Column("Value", "For"), TEST, cause, Column("location", "At"), JOB, REPOSITORY, MACHINE],
        24,
        6,
    )


def _nearest_limits() -> panels.Panel:
    def ratio(used: str, limit: str, selector: str) -> str:
        return f"max_over_time(civitals_{used}{{{selector}}}[5m]) / max_over_time(civitals_{limit}{{{selector}}}[5m])"

    of_jobs = ratio("job_peak_memory_bytes", "job_memory_limit_bytes", JOBS)
    of_hosts = ratio("host_peak_memory_bytes", "host_memory_capacity_bytes", MACHINES)
    of_gpus = ratio("gpu_peak_memory_bytes", "gpu_memory_capacity_bytes", MACHINES)
    parts = either(
        tagged(f"max by (instance, job_name, runner) ({of_jobs})", "limit", "the job's memory"),
        tagged(f"max by (instance) ({of_hosts})", "limit", "the machine's memory"),
        tagged(f"max by (instance) ({of_gpus})", "limit", "a GPU's memory"),
    )
    return panels.rows(
        "Nearest their limits",
        "The peak of the last five minutes, as a part of the limit.",
        "percentunit",
        f"topk(20, {parts})",
        [Column("Value", "Used"), Column("limit", "Of"), MACHINE, RUNNER, JOB],
    )


def _agents() -> panels.Panel:
    def problem(expression: str, words: str) -> str:
        return tagged(f"count by (instance) ({expression})", "problem", words)

    def rose(counter: str) -> str:
        return f"increase(civitals_agent_{counter}_total{{{MACHINES}}}[1h]) > 0"

    expected = f"civitals_agent_push_expected{{{MACHINES}}}"
    essential, gpus = (
        f'civitals_agent_source_up{{{MACHINES}, source=~"{each}"}}' for each in (_ESSENTIAL, "nvidia|amd")
    )
    blind = f"count by (instance, source) ({essential} == 0 or {gpus} == 0 and max_over_time({gpus}[1h]) == 1)"
    problems = either(
        problem(f'up{{job="civitals", {MACHINES}}} == 0', "down"),
        problem(f"last_over_time({expected}[1h]) == 1 unless max_over_time({expected}[3m])", "vanished"),
        tagged(blind, "problem", "blind: no $1", "source"),
        problem(f"civitals_agent_tick_lag_seconds{{{MACHINES}}} > 2", "sampling is late"),
        problem(rose("faults"), "internal errors"),
        problem(rose("dropped_marks"), "marks were refused"),
        problem(rose("push_failures"), "pushes failed"),
    )
    return panels.rows(
        "Agents in trouble",
        "Now, or in the last hour. One that vanished stopped pushing without a last word, as when its machine is "
        "reclaimed or killed whole: its graphs show what was running. No rows is good.",
        "short",
        f"topk(100, {problems})",
        [MACHINE, Column("problem", "Problem")],
    )


def build() -> Any:
    over_time = panels.graph(
        "Failures over time",
        "Findings of severity error, at the time their job ended.",
        "short",
        {"{{kind}}": f"count by (kind) ({new_findings(ERRORS)})"},
        links.to_dashboard("tests", "The tests behind them"),
        24,
    )
    return panels.page(
        "fleet",
        "Fleet",
        "Which jobs ran out of memory or time, and because of which tests.",
        [*panels.job_filters(), panels.choice("instance", "Machine", "civitals_host_cpus")],
        [
            *_tiles(),
            panels.findings_table("Latest findings", "The latest 100.", JOBS),
            panels.unclaimed_kills_table(MACHINES, 24),
            _stalls(),
            panels.as_bars(over_time),
            _nearest_limits(),
            _agents(),
        ],
    )
