"""`civitals plan`."""

import argparse
import math
import os
import sys
from pathlib import Path

from civitals.exporters import json_report, plan_text
from civitals.monitor import settings
from civitals.monitor.cli.recordings import all_jobs, report_named, say_which_is_newest
from civitals.monitor.errors import UserError
from civitals.monitor.history.plan import plan_of
from civitals.monitor.history.schedule import timing_of
from civitals.monitor.model.plan import Machine
from civitals.monitor.model.report import Report
from civitals.monitor.store.history_files import LATEST


def plan(arguments: argparse.Namespace) -> int:
    reports = [*map(report_named, arguments.jobs or _latest_runs())]
    if not arguments.jobs:
        say_which_is_newest(reports[0].job, len(reports) - 1)
    machine = Machine(arguments.memory, arguments.gpu_memory, arguments.cpus, arguments.time_limit)
    if not (machine.memory_bytes or machine.gpu_memory_bytes or machine.cpus):
        _describe_this_machine(machine, reports)
    found = plan_of(reports, machine)
    if arguments.durations:
        _write_durations(arguments.durations, [each for each in reports if each.job.id in found.jobs])
    text = plan_text.show(found, arguments.durations and str(arguments.durations))
    sys.stdout.buffer.write(json_report.encode(found) if arguments.format == "json" else text.encode())
    return 0


def _latest_runs() -> list[str | None]:
    ended = [each for each in all_jobs() if each.status != "running"]
    alike = [each.id for each in ended if (each.repository, each.name) == (ended[0].repository, ended[0].name)]
    return [*alike[:LATEST]] or [None]


def _describe_this_machine(machine: Machine, reports: list[Report]) -> None:
    """A limit that the job ran under counts too."""
    import psutil

    limits = [psutil.virtual_memory().total, *filter(None, (each.job.memory_limit_bytes for each in reports[:1]))]
    machine.cpus = os.cpu_count()
    if sys.platform == "linux" and not settings.is_portable():
        from civitals.monitor.run.memory_room import MemoryRoom

        room = MemoryRoom()
        limits += [each.limit for each in room.rooms()]
        machine.cpus = min(len(os.sched_getaffinity(0)), math.ceil(room.cores() or 1e6))
    machine.memory_bytes = min(limits)
    machine.gpu_memory_bytes = min(filter(None, (it.capacity_bytes for it in reports[0].gpus)), default=None)


def _write_durations(file: Path, reports: list[Report]) -> None:
    durations = {name: round(seconds, 6) for name, seconds in sorted(timing_of(reports).tests.items())}
    try:
        file.write_bytes(json_report.encode(durations))
    except OSError as error:
        raise UserError(f"can't write {file}: {error.strerror}") from error
