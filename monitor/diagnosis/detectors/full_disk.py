"""Explains a test that failed, or died of SIGBUS, because a file system was full."""

from civitals.monitor.diagnosis.accounting.disk_holdings import (
    MICROSECONDS_AN_INODE,
    DiskHoldings,
    free,
    resource_of,
    used,
)
from civitals.monitor.diagnosis.accounting.resources import INODES, SHM, Resource
from civitals.monitor.diagnosis.accounting.shares import Holding, with_request
from civitals.monitor.diagnosis.accounting.shortage import Shortage
from civitals.monitor.diagnosis.advice import summaries
from civitals.monitor.model.marks import Disk, RanShort, Work
from civitals.monitor.model.report import Finding
from civitals.monitor.model.units import MIB, size
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.spans import Attempt
from civitals.monitor.timeline.steps import Step
from civitals.monitor.timeline.worker import Worker

_FULL_BYTES, _FULL_INODES = MIB, 8
_NEARLY_ALL = 0.9
_BESIDES = 16 * MIB  # that a process may have grown by as it filled a mapping
_NO_ROOM_TO_BEGIN_WITH = 0.05  # of the file system, and at most the next figure
_ROOM_ENOUGH = 1 << 30


def explain_no_space(job: Job, worker: Worker, mark: RanShort) -> Finding | None:
    """The test may have deleted its files by now, so what it wrote counts as well as what is left."""
    since = worker.activity_at(mark.t).span
    marks = [each.mark for each in worker.usage.space if (since.start if since else 0) <= each.mark.t <= mark.t]
    if not marks:
        return None
    work = Work(*(sum(getattr(each.work, field) for each in marks) for field in Work.__struct_fields__))
    disks = [each for each in marks[-1].disks if mark.mount in ("", each.mount)]
    if mark.resource == "shm":
        disks = [each for each in disks if each.kind == "shm"]
    if found := _the_full_one(job, worker, sorted(disks, key=lambda disk: disk.free), work, mark):
        return _explain(job, worker, mark.t, *found, "")
    if not mark.from_kernel:
        return None
    left = ", ".join(f"{size(disk.free)} on {disk.mount}" for disk in marks[-1].disks)
    what = f"The kernel said that no space was left, but not where. There was {left or 'no local disk to read'}."
    return summaries.unknown(
        "exhausted", what, "See the traceback for the file and its size; check quotas too.", job, worker, mark.t
    )


def _the_full_one(
    job: Job, worker: Worker, disks: list[Disk], work: Work, mark: RanShort
) -> tuple[Disk, Resource] | None:
    for disk in disks:
        if disk.free <= _FULL_BYTES:
            return disk, resource_of(disk)
        if disk.inodes_used and disk.inodes_free <= _FULL_INODES and mark.resource == "space":
            return disk, INODES
    for disk in disks:
        # Bytes written in all can exceed a small tmpfs's room though they went to a disk.
        elsewhere = disk.kind != "disk" and not mark.mount and work.stored >= disk.free / 2
        made = work.touched if mark.resource == "shm" else 0 if elsewhere else work.written
        if made >= _NEARLY_ALL * disk.free:
            return disk, resource_of(disk)
    for disk in disks if mark.from_kernel else ():
        if mark.mount and disk.inodes_used and disk.inodes_free <= work.cpu_microseconds // MICROSECONDS_AN_INODE:
            return disk, INODES
        if (mark.mount and disk.kind == "shm") or _tests_took_most(job, disk, mark.t):
            return disk, resource_of(disk)  # one request for more than was left, as from fallocate
    return None


def _tests_took_most(job: Job, disk: Disk, t: float) -> bool:
    return DiskHoldings(job.workers, disk.mount, resource_of(disk), t).ledger.total > disk.free


def explain_bus_error(job: Job, step: Step, worker: Worker, t: float) -> Finding | None:
    """Writing to a mapping that can't be backed gives SIGBUS. So do other faults, so it must have grown that much."""
    t, level, span = min(t, worker.after_last_mark), worker.usage.level, worker.activity_at(t).span
    marks = [each.mark for each in worker.usage.space if each.mark.t <= t]
    if not marks or level is None:
        return None
    disk = min(marks[-1].disks, key=lambda each: each.free, default=None)
    if disk is None:
        return None
    enough = level.memory + _NEARLY_ALL * disk.free - _FULL_BYTES
    # The kernel's figure is exact, but of whichever process was largest. It is this one's if it fits closely.
    peak = ((step.ended and step.ended.peak_resident) or 0) - level.mapped_files
    is_its_own = peak <= level.memory + disk.free + _BESIDES or _tests_took_most(job, disk, t)
    if max(span.sampled_peak if isinstance(span, Attempt) else 0, level.memory, peak * is_its_own) < enough:
        return None
    finding = _explain(job, worker, t, disk, resource_of(disk), "The test process died of SIGBUS.")
    finding.evidence.insert(0, f"{disk.mount} had {size(disk.free)} left, and the process then grew by as much")
    return finding


def _explain(job: Job, worker: Worker, t: float, disk: Disk, resource: Resource, opening: str) -> Finding:
    files = DiskHoldings(job.workers, disk.mount, resource, t)
    holdings = files.holdings(worker.activity_at(t).span)
    whole = used(disk, resource) + free(disk, resource)
    room = min(whole, sum(each.amount for each in holdings) + free(disk, resource))
    what = [
        opening,
        f"The file system at {disk.mount} ran out of {'inodes' if resource is INODES else 'space'}.",
        f"When the tests began it had room for {resource.show(room)}, of {resource.show(whole)}.",
    ]
    if room < min(_NO_ROOM_TO_BEGIN_WITH * whole, _ROOM_ENOUGH):
        holdings.append(Holding("neighbour", "job", "files from before the tests", whole - room))
        room = whole
    cause = "inodes" if resource is INODES else "shm" if resource is SHM else "disk"
    return summaries.finding(
        "exhausted", what, Shortage(job, worker, t, resource, with_request(holdings, room, worker, t)), cause
    )
