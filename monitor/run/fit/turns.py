"""Decides which of the waiting tests may start."""

import time
from dataclasses import dataclass
from typing import Literal

from civitals.monitor.model.readings import GpuReading
from civitals.monitor.run.fit.room import FreeRoom, free_on, gpu_named

Shortage = Literal["memory", "gpu_memory"]
OVERDUE_SECONDS, _TIMES_ITS_USUAL = 30.0, 5


@dataclass
class Claim:
    memory: int
    gpu_memory: int
    seconds: float  # that it usually takes
    device: str
    started: float = 0.0
    memory_before: int = 0
    gpu_memory_before: int = 0  # not from a poll, which may be too old


class Turns:
    """Strictly in the order in which they asked, so that no test starves. Workers go by their pids."""

    def __init__(self, room: FreeRoom, light: tuple[int, int], imports: int, gpu_context: int) -> None:
        """Each worker may at any time take `light`, grow to the size of all `imports`, and make a GPU context."""
        self.workers: dict[int, str] = {}  # each with its device
        self.waiting: dict[int, Claim] = {}
        self.running: dict[int, Claim] = {}
        self._room, self._light, self._imports, self._context = room, light, imports, gpu_context

    def forget_the_dead(self) -> None:
        for pid in [each for each in self.workers if not self._room.processes.member(each)]:
            del self.workers[pid]
            self.running.pop(pid, None)

    def is_part_of_a_test(self, pid: int) -> bool:
        """A session that a test has started would wait for that very test."""
        others = self.workers.keys() - {pid}
        return any(each.pid == pid for each in self._room.processes.with_descendants(others))

    def start_the_next(self) -> int | Shortage:
        """Its worker, or what it has to wait for. With no other heavy test running, waiting would free nothing."""
        worker, claim = next(iter(self.waiting.items()))
        gpus, now = self._room.gpus(), time.monotonic()
        gpu = gpu_named(claim.device, gpus) if claim.gpu_memory else None
        # One that is long overdue may be waiting for this one, as for a lock that its worker holds.
        others = [
            it for it in self.running.values() if now - it.started < OVERDUE_SECONDS + _TIMES_ITS_USUAL * it.seconds
        ]
        on_its_gpu = [each for each in others if each.gpu_memory and gpu_named(each.device, gpus) is gpu]
        if claim.gpu_memory and on_its_gpu and (gpu is None or claim.gpu_memory > self._spare_on(gpu, gpus)):
            return "gpu_memory"
        if others and claim.memory > self._spare_memory():
            return "memory"
        claim.started, claim.memory_before = now, max(self._imports, self._room.memory_of(worker))
        claim.gpu_memory_before += self._context
        self.running[worker] = self.waiting.pop(worker)
        return worker

    def _spare_memory(self) -> int:
        """Sizes are read first: what is taken in between then counts twice, and never not at all."""
        levels = dict.fromkeys(self.workers, self._imports)
        levels |= {pid: each.memory_before + each.memory for pid, each in self.running.items()}
        due = (max(0, level - self._room.memory_of(pid)) for pid, level in levels.items())
        promised = sum(due) + self._light[0] * (len(self.workers) + 2)
        return self._room.memory() - promised

    def _spare_on(self, gpu: GpuReading, gpus: list[GpuReading]) -> int:
        promised = 0
        for pid, device in self.workers.items():
            if gpu_named(device, gpus) is gpu:
                held, claim = self._room.gpu_memory_of(pid, gpu), self.running.get(pid)
                level = claim.gpu_memory_before + claim.gpu_memory if claim else self._context
                promised += max(0, level - held) + self._light[1]
        return free_on(gpu) - promised
