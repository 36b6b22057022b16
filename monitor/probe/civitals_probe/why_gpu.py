"""For `civitals why`: GPU memory that is retained, or a peak, from the history of PyTorch's own allocator."""

from __future__ import annotations

import gc
import importlib
from itertools import accumulate
from types import CodeType
from typing import Any, Callable

from .heap_holders import holders_in
from .heap_walk import GpuSizes, HeapWalk
from .why_meter import Meter
from .why_sites import Stack

_MAX_EVENTS = 2_000_000


class NoGpu(Exception):
    pass


class OnGpu(Meter):
    def begin(self) -> None:
        try:
            self._cuda = importlib.import_module("torch").cuda
        except ImportError:
            raise NoGpu("the tests' Python has no PyTorch") from None
        if not self._cuda.is_available():
            raise NoGpu("PyTorch finds no GPU here")
        gc.collect()
        self._heap = HeapWalk(GpuSizes())
        self._heap.mark_as_old()
        self._cuda.memory._record_memory_history(context="alloc", stacks="python", max_entries=_MAX_EVENTS)

    def leave_fixture(self, code: CodeType | None, value: object) -> Callable[[], None]:
        self._heap.leave_out(value)
        return super().leave_fixture(code, value)

    def finish(self) -> dict[str, object]:
        gc.disable()
        snapshot, is_a_peak = self._cuda.memory._snapshot(), self.request["moment"] == "peak"
        self._cuda.memory._record_memory_history(enabled=None)
        blocks = [block for segment in snapshot["segments"] for block in segment["blocks"]]
        live = [each for each in blocks if each["state"] == "active_allocated" and each.get("frames")]
        if is_a_peak:
            live = max(map(_at_the_peak, snapshot["device_traces"]), key=lambda it: sum(each["size"] for each in it))
        sites = self.sites_of((_stack_of(each), each["size"]) for each in live)
        found = sites.figures()
        if not is_a_peak and sites.total:
            found["holders"] = holders_in(self._heap, sites.total, sites.total)
        gc.enable()
        return found


def _stack_of(event: dict[str, Any]) -> Stack:
    return tuple((each["filename"], each["line"]) for each in event.get("frames", ()))


def _at_the_peak(events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The allocations that were alive then. A request that was refused counts as one."""
    live: dict[int, dict[str, Any]] = {}
    changes = [_change_by(event, live) for event in events]
    levels = [level + it["size"] * (it["action"] == "oom") for level, it in zip(accumulate(changes), events)]
    end, live = levels.index(max(levels)) + 1 if levels else 0, {}
    for event in events[:end]:
        _change_by(event, live)
    return [*live.values(), *(each for each in events[:end][-1:] if each["action"] == "oom")]


def _change_by(event: dict[str, Any], live: dict[int, dict[str, Any]]) -> int:
    if event["action"] == "alloc":
        live[event["addr"]] = event
        return int(event["size"])
    return -live.pop(event["addr"])["size"] if event["action"] == "free_completed" and event["addr"] in live else 0
