"""A plan, as text."""

import shlex

from civitals.exporters.escaping import shorten
from civitals.exporters.tables import columns, joined
from civitals.monitor.model.plan import Plan
from civitals.monitor.model.units import count, duration, size


def show(plan: Plan, durations_file: str | None) -> str:
    runs = f"job {plan.jobs[0]}" if len(plan.jobs) == 1 else count(len(plan.jobs), "run")
    rows = [
        ("peak memory", plan.peak_memory_bytes and size(plan.peak_memory_bytes)),
        ("peak GPU memory", plan.gpu_peak_bytes and size(plan.gpu_peak_bytes)),
        ("time", duration(plan.duration_seconds)),
    ]
    lines = [_workers(plan), *(f"  {name:<17}{value}" for name, value in rows if value)]
    lines.append(f"  {'based on':<17}{count(plan.tests, 'test')} in {runs}")
    if plan.heavy_tests:
        heavy = [
            (
                size(it.amount),
                "each worker" if it.in_every_worker else "while it runs",
                f"{it.type} {shorten(it.name, 300)}",
            )
            for it in plan.heavy_tests
        ]
        title = "What takes the GPU's memory:" if plan.limited_by == "gpu_memory" else "What takes the memory:"
        lines += ["", title, *(f"  {line}" for line in columns(heavy))]
    if plan.workers_with_fit > plan.workers > 0:
        lines += ["", f"Up to {plan.workers_with_fit} fit if the heavy tests take turns: civitals run --fit auto"]
    lines += _shards(plan, durations_file)
    return joined([*lines, *[""] * bool(plan.notes), *(f"note: {each}" for each in plan.notes)])


def _workers(plan: Plan) -> str:
    machine = plan.machine
    limit = {
        "memory": f"{size(machine.memory_bytes or 0)} of memory",
        "gpu_memory": f"{size(machine.gpu_memory_bytes or 0)} of GPU memory",
        "cpus": count(machine.cpus or 0, "core"),
    }.get(plan.limited_by)
    if not plan.workers:
        return f"Not even one worker fits in {limit}. One would need:"
    why = f"the most that {limit} allow" + "s" * (limit != count(machine.cpus or 0, "core") or machine.cpus == 1)
    return f"Use {count(plan.workers, 'worker')}, {why if limit else 'since more would have nothing to do'}."


def _shards(plan: Plan, durations_file: str | None) -> list[str]:
    limit = plan.machine.time_limit_seconds
    if limit is None:
        return ["", f"The tests' durations are in {durations_file}."] if durations_file else []
    if plan.shards is None:
        return ["", f"No number of shards finishes within {duration(limit)}."]
    if plan.shards == 1:
        return ["", f"One job finishes within {duration(limit)}."]
    file = shlex.quote(durations_file or ".test_durations")
    flags = f"-n {plan.workers} " * (plan.workers > 1) + f"--splits {plan.shards} --group N"
    each = duration(plan.shard_seconds or 0)
    lines = ["", f"To finish within {duration(limit)}, use {plan.shards} shards. Each takes up to {each}."]
    if not durations_file:
        lines.append(f"Add `--durations {file}` to this command, to write the file that pytest-split reads.")
    return [
        *lines,
        f"With pytest-split installed, run this for each N from 1 to {plan.shards}:",
        f"  pytest {flags} --splitting-algorithm least_duration --durations-path {file}",
    ]
