"""An attempt's GPU figures, from its allocators' readings and the driver's polls."""

from collections import Counter
from collections.abc import Iterator

from civitals.monitor.diagnosis.gpu_ledgers import steady_reserve
from civitals.monitor.model.report import AllocatorUse, GpuHolder, GpuSummary, GpuUse
from civitals.monitor.timeline.gpus import Gpus
from civitals.monitor.timeline.pools import Move, Pool
from civitals.monitor.timeline.spans import Attempt
from civitals.monitor.timeline.worker import Worker


class GpuResults:
    """For one worker."""

    def __init__(self, gpus: Gpus, worker: Worker) -> None:
        self._gpus, self._worker = gpus, worker
        self._devices: dict[Pool, str] = {}
        self._contexts: dict[str, int] = {}

    def of(self, attempt: Attempt, end: float) -> tuple[int | None, tuple[GpuUse, ...]]:
        """The most that its processes held on all devices together, and each device's figures."""
        pools = [each for each in self._worker.pools.during(attempt) if each.opened.t <= end]
        if not (pools or self._gpus.members):
            return None, ()
        peaks: Counter[str] = Counter()
        totals = [0]
        for held in self._polled(attempt, end):
            peaks |= held
            totals.append(held.total())
        allocators: dict[str, list[AllocatorUse]] = {}
        at_start, at_end, most = Counter[str](), Counter[str](), Counter[str]()
        for pool in pools:
            device, moves = self._device(pool), pool.between(attempt.start, end)
            first, last = pool.stats_at(attempt.start).reserved, pool.stats_at(end).reserved
            highest = max([first, *(move.reserved_peak for move in moves)])
            context = 0 if device in allocators else self._context(device, pools)
            at_start[device] += first + context * bool(first)
            at_end[device] += last + context
            most[device] = max(most[device], highest + self._context(device, pools))
            allocators.setdefault(device, []).append(_allocator_use(pool, attempt, moves))
        # Polls miss a quick test, but the driver had at least what the allocators had.
        peaks |= at_start | at_end | most
        totals += [at_start.total(), at_end.total(), *peaks.values()]
        uses = (GpuUse(each, peaks[each] or None, allocators.get(each, [])) for each in {**peaks, **allocators})
        return max(totals) or None, tuple(uses)

    def _polled(self, attempt: Attempt, end: float) -> Iterator[Counter[str]]:
        for level in self._gpus.between(attempt.start, end):
            held: Counter[str] = Counter()
            for device, seen in level.devices.items():
                held[device] = sum(amount or 0 for each, amount in seen.members.items() if each.worker is self._worker)
            yield +held

    def _device(self, pool: Pool) -> str:
        if pool not in self._devices:
            self._devices[pool] = self._gpus.device_of(pool.opened)
        return self._devices[pool]

    def _context(self, device: str, pools: list[Pool]) -> int:
        """The least that the process was seen to hold beyond its pools."""
        if device not in self._contexts:
            on_device, process, amounts = (
                [each for each in pools if self._device(each) == device],
                self._worker.process,
                [],
            )
            for level in self._gpus.between(self._worker.header.t, float("inf"))[:1000] if process else ():
                held = level.devices[device].members.get(process) if process and device in level.devices else None
                if held and (reserved := steady_reserve(on_device, level)) is not None and held > reserved:
                    amounts.append(held - reserved)
            self._contexts[device] = min(amounts, default=0)
        return self._contexts[device]


def _allocator_use(pool: Pool, attempt: Attempt, moves: list[Move]) -> AllocatorUse:
    first = pool.stats_at(attempt.start)
    last = moves[-1].after if moves else first
    lowest = max([first.allocated, *(move.lowest_peak for move in moves)])
    bounds = [first.allocated, *(move.highest_peak for move in moves)]
    highest = None if None in bounds or attempt.last is None else max(each or 0 for each in bounds)
    heaviest = max((move for move in moves if move.subtest), key=lambda move: move.lowest_peak, default=None)
    kept = pool.kept_by(attempt)
    return AllocatorUse(
        name=pool.opened.library,
        allocated_bytes=last.allocated,
        reserved_bytes=last.reserved,
        peak_bytes=lowest if highest is None else highest,
        peak_bound=None if highest == lowest else "lower" if highest is None else "upper",
        growth_bytes=max(kept, lowest - first.allocated),
        retained_bytes=kept if attempt.last else None,
        retries=None if last.retries is None else sum(move.retries for move in moves),
        ooms=None if last.ooms is None else sum(move.ooms for move in moves),
        heaviest_subtest=heaviest.subtest if heaviest else None,
    )


def gpu_summaries(gpus: Gpus) -> list[GpuSummary]:
    """Each device at the job's first poll."""
    summaries = []
    for device, seen in gpus.first.devices.items() if gpus.first else ():
        holders = []
        for pid, held in seen.others.items():
            tenant = gpus.tenants.get(pid)
            origin = tenant.origin if tenant else None
            holders.append(
                GpuHolder(
                    pid,
                    tenant.name if tenant else None,
                    held,
                    origin.job_id if origin else None,
                    origin.starter if origin else None,
                )
            )
        used = None if seen.used is None else max(0, seen.used - sum(filter(None, seen.members.values())))
        summaries.append(GpuSummary(device, gpus.cards[device].name, seen.capacity, used, holders))
    return summaries
