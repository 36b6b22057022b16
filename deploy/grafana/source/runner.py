"""One machine and its jobs, on one time axis."""

from typing import Any

import links
import panels
from grafana_foundation_sdk.builders import dashboard
from queries import FINDING, matching, per_step, published_later

HERE = matching("instance")
JOBS = matching("instance", "repository", "job_name")
_JOB = "{{job_name}} on {{runner}}"
_ONWARD = links.to_dashboard("tests", "The heaviest tests")


def _level(name: str, selector: str, by: str) -> str:
    return f"max by ({by}) {per_step(f'civitals_{name}{{{selector}}}')}"


def _rate(name: str, selector: str, by: str) -> str:
    return f"sum by ({by}) (rate(civitals_{name}_total{{{selector}}}[$__rate_interval]))"


def _of_jobs(name: str) -> str:
    return _level(name, JOBS, "job_name, runner")


def _tests() -> panels.Panel:
    running = per_step(f"civitals_test_running_seconds{{{JOBS}}}")
    in_lanes = f'label_join({running}, "lane", " / ", "runner", "job_name", "slot", "worker")'
    return panels.lanes(
        "Running tests",
        "A lane for each runner, job, slot and worker. It shows the test that was running at each scrape, so a quick "
        "one may not appear.",
        f"topk by (lane) (1, max by (lane, test) ({in_lanes}))",
        links.to_test(None),
    )


def _graphs() -> list[panels.Panel]:
    memory = {
        _JOB: _of_jobs("job_peak_memory_bytes"),
        f"{_JOB}: limit": _of_jobs("job_memory_limit_bytes"),
        "machine": _level("host_peak_memory_bytes", HERE, "instance"),
        "machine: capacity": _level("host_memory_capacity_bytes", HERE, "instance"),
    }
    cpu = {
        _JOB: _rate("job_cpu_seconds", JOBS, "job_name, runner"),
        f"{_JOB}: limit": _of_jobs("job_cpu_limit_cores"),
        "machine": _rate("host_cpu_busy_seconds", HERE, "instance"),
        "machine: capacity": _level("host_cpus", HERE, "instance"),
    }
    gpu = {
        "{{uuid}}: used": _level("gpu_peak_memory_bytes", HERE, "uuid"),
        "{{uuid}}: reserved": f"sum by (uuid) {per_step(f'civitals_allocator_reserved_bytes{{{JOBS}}}')}",
        "{{uuid}}: allocated": f"sum by (uuid) {per_step(f'civitals_allocator_allocated_bytes{{{JOBS}}}')}",
        "{{uuid}}: capacity": _level("gpu_memory_capacity_bytes", HERE, "uuid"),
    }
    pressure = {
        "machine: {{resource}}": _rate("host_pressure_seconds", HERE, "resource"),
        f"{_JOB}: memory": _rate("job_memory_pressure_seconds", JOBS, "job_name, runner"),
        f"{_JOB}: CPU quota": _rate("job_cpu_throttled_seconds", JOBS, "job_name, runner"),
    }
    on_gpus = (
        "Used is the device's peak, for all its processes. Reserved is what the jobs' allocators have taken of that, "
        "and allocated what their tensors hold, as of each test's start or end."
    )
    in_memory = "Each point is the peak of the 75 s before it, so no spike is missed. Page cache is not counted."
    return [
        panels.graph("Memory against the limit", in_memory, "bytes", memory, _ONWARD, 24),
        panels.graph("GPU memory", on_gpus, "bytes", gpu, links.to_dashboard("gpu", "All GPUs"), 24),
        panels.graph(
            "CPU", "Cores in use, against the job's quota and the machine's count.", "suffix: cores", cpu, _ONWARD, 24
        ),
        panels.graph(
            "Pressure", "The part of the time in which some task had to wait.", "percentunit", pressure, _ONWARD, 24
        ),
    ]


def _events() -> panels.Panel:
    lines = {
        f"{_JOB}: {{{{type}}}}, {{{{measure}}}}": _level(
            "job_test_events_total", JOBS, "job_name, runner, type, measure"
        )
    }
    description = "How many of a job's tests a guard has ended, a budget has caught, or --fit has held so far."
    return panels.graph("Guards, budgets and --fit", description, "short", lines, _ONWARD, 24)


def _annotations() -> dashboard.AnnotationQuery:
    """Grafana renders an annotation's title and text as HTML, so what a job has named goes in its tags."""
    findings = f"{FINDING}{{{JOBS}}}"
    return (
        dashboard.AnnotationQuery()
        .name("Findings")
        .datasource(panels.SOURCE)
        .icon_color("red")
        .expr(f"round(1000 * ({per_step(findings)} or {published_later(findings)}))")
        .step("1m")
        .use_value_for_time(True)
        .title_format("{{severity}}: {{kind}}/{{cause}}")
        .tag_keys("victim,contributor,job_name")
    )


def build() -> Any:
    return panels.page(
        "runner",
        "Runner and job",
        "One machine's memory, CPU and GPUs, under the tests that were running.",
        [panels.choice("instance", "Machine", "civitals_host_cpus", several=False), *panels.job_filters(HERE)],
        [
            panels.findings_table("Findings", "On this machine.", JOBS, height=5),
            panels.unclaimed_kill_count(HERE, links.to_dashboard("fleet", "The other machines")),
            panels.unclaimed_kills_table(HERE, 20),
            _tests(),
            *_graphs(),
            _events(),
        ],
    ).annotation(_annotations())
