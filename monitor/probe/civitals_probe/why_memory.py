"""For `civitals why`: measures memory that is retained, or a peak, and which lines took it."""

from __future__ import annotations

import _tracemalloc
import gc
import importlib.util
import os
from collections import Counter
from types import CodeType
from typing import Any, Callable, Iterator, Sequence

from . import libc
from .gauges import MIB, Gauges, peak_addresses_in, peak_in, sizes_in
from .heap_holders import holders_in
from .heap_walk import HeapWalk, HostSizes
from .linux_calls import read_file
from .why_meter import Meter
from .why_sites import Sites, Stack, whose
from .why_steps import Steps

_NEW_HIGH = 1.1  # the traces are copied each time that the total has risen by this much


class Resident(Meter):
    """Without tracing, so at full speed."""

    def begin(self) -> None:
        self._gauges, self._fixtures = Gauges(may_reset_peak=True), 0
        self._level = self._resident()
        self._gauges.reset_peak()
        status = read_file("/proc/self/status")
        self._mapped, self._addresses = peak_in(status) - self._level, sizes_in(status)[1]
        self._most_addresses = peak_addresses_in(status)  # which can't be reset

    def _resident(self) -> int:
        libc.trim_heap()
        self._gauges.read()
        return self._gauges.memory

    def enter_fixture(self) -> None:
        self._before_the_fixture = self._resident()

    def leave_fixture(self, code: CodeType | None, value: object) -> Callable[[], None]:
        amount = max(0, self._resident() - self._before_the_fixture)
        self._fixtures += amount
        super().leave_fixture(code, value)

        def torn_down() -> None:
            self._fixtures -= amount

        return torn_down

    def _growth(self) -> int:
        if self.request["moment"] == "peak":
            status = read_file("/proc/self/status")
            growth, addresses = peak_in(status) - self._mapped, peak_addresses_in(status)
            addresses *= addresses > self._most_addresses
        else:
            growth, addresses = self._resident(), sizes_in(read_file("/proc/self/status"))[1]
        growth, addresses = growth - self._level - self._fixtures, addresses - self._addresses - self._fixtures
        return max(0, growth, addresses if 0 < self.request["addresses"] <= addresses else 0)

    def finish(self) -> dict[str, object]:
        return {"amount": self._growth()}


class Retained(Resident):
    def begin(self) -> None:
        gc.collect()  # what is freed later must not hide what is kept
        self._heap = HeapWalk(HostSizes())
        self._heap.mark_as_old()
        super().begin()
        _tracemalloc.start(self.request["frames"])

    def leave_fixture(self, code: CodeType | None, value: object) -> Callable[[], None]:
        self._heap.leave_out(value)
        return super().leave_fixture(code, value)

    def finish(self) -> dict[str, object]:
        gc.disable()  # garbage that awaits collection takes room too
        growth, overhead = self._growth(), _tracemalloc.get_tracemalloc_memory()
        traces = _tracemalloc._get_traces()
        _tracemalloc.stop()
        sites = self.sites_of(_by_stack(traces))
        del traces
        found = _figures(sites, unseen=growth - sites.total - 2 * overhead, fallback=self.fallback)
        if found["amount"] >= self.request["threshold"] / 2:
            found["holders"] = holders_in(self._heap, found["amount"], found["unseen"])
        found["resident"] = growth
        del self._heap
        gc.enable()
        return found


class Peak(Resident):
    def begin(self) -> None:
        super().begin()
        self._traces: Sequence[Any] = []
        self._overhead = self._highest = 0
        self._spike: tuple[Stack, int] = (), 0  # that came and went within one step
        self._next = MIB
        _tracemalloc.start(self.request["frames"])
        self._steps = Steps(lambda: _tracemalloc.get_traced_memory()[1] >= self._next, self._note)

    def _note(self, stack: Stack) -> None:
        now, self._highest = _tracemalloc.get_traced_memory()
        self._next = int(self._highest * _NEW_HIGH)
        self._traces = []
        self._traces = _tracemalloc._get_traces()
        self._spike, self._overhead = (stack, self._highest - now), _tracemalloc.get_tracemalloc_memory()
        if now > self.request["enough"]:
            self.enough()

    def finish(self) -> dict[str, object]:
        self._steps.stop()
        growth, highest = self._growth(), _tracemalloc.get_traced_memory()[1]
        _tracemalloc.stop()
        scale = highest / max(1, self._highest)  # for what came after the last copy
        amounts = (*_by_stack(self._traces), self._spike)
        sites = self.sites_of((stack, int(amount * min(scale, _NEW_HIGH))) for stack, amount in amounts)
        self._traces = []
        return {**_figures(sites, unseen=growth - max(sites.total, highest) - 4 * self._overhead), "resident": growth}


class Native(Resident):
    """memray sees what C code takes from malloc and mmap."""

    def begin(self) -> None:
        super().begin()
        self._memray = importlib.import_module("memray")
        self._file = f"{self.request['folder']}/{os.getpid()}.memray"
        self._tracker = self._memray.Tracker(self._file, file_format=self._memray.FileFormat.AGGREGATED_ALLOCATIONS)
        self._tracker.__enter__()

    def finish(self) -> dict[str, object]:
        self._tracker.__exit__(None, None, None)
        reader = self._memray.FileReader(self._file)
        is_a_peak = self.request["moment"] == "peak"
        records = (
            reader.get_high_watermark_allocation_records() if is_a_peak else reader.get_leaked_allocation_records()
        )
        sites = self.sites_of((tuple(it[1:] for it in each.stack_trace()), each.size) for each in records)
        return sites.figures()


def _by_stack(traces: Sequence[Any]) -> Iterator[tuple[Stack, int]]:
    """Like stacks are one object."""
    amounts: Counter[int] = Counter()
    stacks = {}
    for trace in traces:
        amounts[id(trace[2])] += trace[1]
        stacks[id(trace[2])] = trace[2]
    return ((stacks[key], amount) for key, amount in amounts.items() if "civitals_probe" not in stacks[key][0][0])


def _figures(sites: Sites, unseen: int, fallback: Stack = ()) -> dict[str, Any]:
    unseen = unseen if unseen >= MIB else 0
    if unseen and any(whose(file) == "project" for file, _ in fallback):  # all of it is that one import's
        sites.add(fallback, unseen)
        unseen = 0
    found = {**sites.figures(), "amount": sites.total + unseen, "unseen": unseen}
    return {**found, "has_memray": bool(unseen) and importlib.util.find_spec("memray") is not None}
