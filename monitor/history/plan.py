"""How many workers and shards a suite needs on a given machine."""

import heapq
import math

from civitals.monitor.errors import UserError
from civitals.monitor.history import demand
from civitals.monitor.history.demand import MOST_WORKERS, Demand, Need
from civitals.monitor.history.run_summary import run_of
from civitals.monitor.history.schedule import Timing, timing_of
from civitals.monitor.model.history import Run
from civitals.monitor.model.plan import Heavy, Machine, Plan, Resource
from civitals.monitor.model.report import Report
from civitals.monitor.model.units import count, duration

_MOST_SHARDS, _MOST_HEAVY = 256, 8
_MATTERS = 0.05  # of the peak


def plan_of(reports: list[Report], machine: Machine) -> Plan:
    reports = [each for each in reports if any(test.duration_seconds is not None for test in each.tests)]
    if not reports:
        raise UserError("there is nothing to plan by, since no test of that job was timed")
    runs, timing = [*map(run_of, reports)], timing_of(reports)
    needs = demand.needs_of(runs)
    has_sizes = any(each.growth is not None for run in runs for each in run.tests.values())
    if machine.memory_bytes and not has_sizes:
        raise UserError("there is no telling what fits in memory, since no test of that job has memory figures")
    memory, gpu = demand.memory_demand(runs, needs), demand.gpu_demand(runs, needs)
    room = machine.memory_bytes and machine.memory_bytes - demand.room_for_civitals(len(needs))

    def bounds(at_once: int | None) -> dict[Resource, int]:
        found: dict[Resource, int] = {"tests": min(len(needs), MOST_WORKERS)}
        found |= {"cpus": machine.cpus} if machine.cpus else {}
        if room is not None:
            found["memory"] = memory.most_workers(room, at_once=at_once)
        if gpu and machine.gpu_memory_bytes:
            found["gpu_memory"] = gpu.most_workers(machine.gpu_memory_bytes, at_once=at_once)
        return found

    limited_by, workers = min(bounds(None).items(), key=lambda each: each[1])
    used, cores = max(1, workers), machine.cpus or math.inf
    shards = _shards(timing, used, cores, machine.time_limit_seconds)
    heavy = _on_the_gpu(needs, gpu, used) if gpu and limited_by == "gpu_memory" else _in_ram(runs, needs, memory, used)
    return Plan(
        workers,
        memory.peak(used) if has_sizes else None,
        gpu.peak(used) if gpu else None,
        round(timing.seconds(used, cores), 3),
        shards,
        shards and round(timing.seconds_in_shards(shards, used, cores), 3),
        sorted(heavy, key=lambda each: -each.amount)[:_MOST_HEAVY],
        limited_by,
        min(bounds(1).values()),
        machine,
        [each.job.id for each in reports],
        len(needs),
        _notes(runs, needs, timing, machine, gpu is not None, shards),
    )


def _shards(timing: Timing, workers: int, cores: float, limit: float | None) -> int | None:
    if limit is None:
        return 1
    room = limit - timing.seconds(workers, cores, [])
    if timing.seconds(workers, cores, [max(timing.tests.values())]) > limit or room <= 0:
        return None
    least = max(1, int(sum(timing.tests.values()) / workers / room))
    return next(
        (each for each in range(least, _MOST_SHARDS + 1) if timing.seconds_in_shards(each, workers, cores) <= limit),
        None,
    )


def _in_ram(runs: list[Run], needs: dict[str, Need], memory: Demand, workers: int) -> list[Heavy]:
    """With the one test that a further worker would add."""
    largest = heapq.nlargest(workers + 1, needs, key=lambda each: needs[each].memory - needs[each].kept)
    found = [Heavy("test", each, "memory", needs[each].memory - needs[each].kept, False) for each in largest]
    found += [Heavy("test", name, "memory", each.kept, True) for name, each in needs.items() if each.kept]
    found += [
        Heavy(each.type, each.name, "memory", each.retained_memory_bytes, True) for each in demand.shared_of(runs)
    ]
    least = _MATTERS * memory.peak(workers)
    return [each for each in found if each.amount * (workers if each.in_every_worker else 1) > least]


def _on_the_gpu(needs: dict[str, Need], gpu: Demand, workers: int) -> list[Heavy]:
    largest = heapq.nlargest(workers + 1, needs, key=lambda each: needs[each].gpu_memory)
    found = (Heavy("test", each, "gpu_memory", needs[each].gpu_memory, False) for each in largest)
    return [each for each in found if each.amount > _MATTERS * gpu.peak(workers)]


def _notes(
    runs: list[Run], needs: dict[str, Need], timing: Timing, machine: Machine, uses_a_gpu: bool, shards: int | None
) -> list[str]:
    notes = []
    if cut_short := [name for name, each in needs.items() if not each.is_complete]:
        notes.append(f"{count(len(cut_short), 'test')} never got to the end, and may need more: {cut_short[0]}.")
    if cut_short or all(each.job.status not in ("passed", "failed", "finished") for each in runs):
        notes.append("Tests that never ran are not counted. Plan again after a whole run, with one worker if need be.")
    if all(each.shared is None for each in runs):
        notes.append("These reports are of an earlier release, so they don't name fixtures and imports.")
    if machine.gpu_memory_bytes and not uses_a_gpu:
        notes.append("No test was seen to use a GPU, so --gpu-memory limits nothing.")
    if machine.cpus is None:
        notes.append("The time is for a core to each worker. Give --cpus if there are fewer.")
    if shards is None:
        slowest = max(timing.tests, key=timing.tests.__getitem__)
        around = duration(timing.before + timing.each_worker + timing.after)
        notes.append(f"Each shard takes {around} with no test, and {slowest} takes {duration(timing.tests[slowest])}.")
    return notes
