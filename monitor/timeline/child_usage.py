"""Adds what samples show to a worker's attempts: above all their children, which no mark covers."""

from civitals.monitor.model.readings import ProcessReading
from civitals.monitor.timeline.snapshots import memory_of
from civitals.monitor.timeline.spans import Attempt, ChildUsage
from civitals.monitor.timeline.worker import Process, Worker

Readings = dict[Process, ProcessReading]


def take_sample(worker: Worker, before: Readings, now: Readings, since: float) -> None:
    """`before` and `now` hold the worker's processes at the last tick and at this one, begun at `since`."""
    has_children = len(before) > 1 or len(now) > 1
    for unsettled in worker.attempts.part(worker.settled):
        if has_children or unsettled.children:  # its last child may have gone a tick before it ended
            _follow_children(worker, unsettled, before, now, since)
    attempt = worker.attempt
    worker.settled = len(worker.attempts) - (attempt is not None)
    if attempt is None or attempt.start > since:
        return  # it may show the test before
    attempt.sampled_peak = max(attempt.sampled_peak, memory_of(now.values()))
    for process, reading in now.items():
        if process.local_pid == (attempt.forked_pid or worker.header.pid):
            attempt.sampled_mapped_files = max(attempt.sampled_mapped_files, reading.mapped_files)
            attempt.sampled_cpu_seconds = reading.cpu_seconds


def _follow_children(worker: Worker, attempt: Attempt, before: Readings, now: Readings, since: float) -> None:
    children = {each: reading for each, reading in now.items() if not worker.runs_tests_in(each, attempt)}
    usage = attempt.children
    if usage is None:
        # A child that has gone by now was more likely the last test's than still running in this one.
        older = {each: before.get(each, reading) for each, reading in children.items() if _predates(each, attempt)}
        level = sum(min(reading.private, children[each].private) for each, reading in older.items())
        usage = attempt.children = ChildUsage(level, level, level)
        usage.cpu = {
            each: (reading.cpu_seconds, reading.cpu_seconds)
            for each, reading in (before | older).items()
            if each is not worker.process and _predates(each, attempt)
        }
    if attempt.end is None:
        if attempt.start <= since:
            level = sum(reading.private for reading in children.values())
            usage.lowest, usage.highest = min(usage.lowest, level), max(usage.highest, level)
            for each, reading in children.items():
                usage.cpu[each] = usage.cpu.get(each, (0.0, 0.0))[0], reading.cpu_seconds
        return
    usage.retained = sum(reading.private for each, reading in children.items() if each.starter is attempt)
    for child, (first, latest) in usage.cpu.items():
        if child in now:
            usage.surviving_cpu += latest - first
        else:
            usage.ended_cpu += latest - first
            usage.ended_cpu_earlier += first
    usage.cpu = {}


def _predates(process: Process, attempt: Attempt) -> bool:
    starter = process.starter
    return starter is not attempt and process.started < attempt.start and (not starter or starter.start < attempt.start)
