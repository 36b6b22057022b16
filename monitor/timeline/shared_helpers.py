"""Charges the growth of a process that tests share, such as a fixture's server, to the test during which it came."""

from civitals.monitor.model.readings import ProcessReading
from civitals.monitor.model.units import MIB
from civitals.monitor.timeline.spans import Attempt
from civitals.monitor.timeline.worker import Process

_STEP_BYTES = MIB // 4
_MAX_CHANGES, _MAX_HELPERS = 50_000, 200


def follow_helper(process: Process, before: ProcessReading | None, now: ProcessReading, since: float, t: float) -> None:
    worker, starter = process.worker, process.starter
    if worker is None or starter is None or starter.type == "test" or worker.is_outside:
        return
    read_at, process.read_at = process.read_at, t
    if starter.type == "fixture" and not read_at and len(worker.helpers.setdefault(starter, [])) < _MAX_HELPERS:
        worker.helpers[starter].append(process)
    if t <= (starter.end or t):
        process.own_size = max(process.own_size, now.private)
    if process.growth is None:  # its start-up may outlast its fixture's, and is over once it has been idle
        was_idle = before is not None and before.size >= MIB and (before.state == "S" or read_at < since)
        if not was_idle:
            process.own_size = max(process.own_size, now.private)
            return
        process.growth = []
    change = now.size - before.size if before else 0
    if abs(change) >= _STEP_BYTES and len(process.growth) < _MAX_CHANGES:
        running = worker.attempts_between(since, t)
        if now.state == "R" and before and before.state == "S":  # it is at work for the latest, and was for no other
            running = iter([*running][-1:])
        attempt = max(running, key=lambda each: min(t, each.end or t) - max(since, each.start), default=None)
        owner = worker.owner_at((min(t, attempt.end or t) + max(since, attempt.start)) / 2) if attempt else starter
        process.growth.append((t, owner, change))
        if isinstance(owner, Attempt):
            owner.in_helpers += change


def forget_its_exit(process: Process) -> None:
    """What it gave back on its way out is no test's doing."""
    while process.growth and process.growth[-1][2] < 0:
        _, owner, change = process.growth.pop()
        if isinstance(owner, Attempt):
            owner.in_helpers -= change
