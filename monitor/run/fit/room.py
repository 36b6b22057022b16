"""What is free of RAM and of each GPU, and what each worker holds of them."""

from typing import Literal

from civitals.monitor.model.readings import GpuReading
from civitals.monitor.recorder.gpu_readings import GpuReadings
from civitals.monitor.run.memory_room import MemoryRoom
from civitals.monitor.run.process_sizes import ProcessSizes
from civitals.monitor.sources.health import Health

_SECONDS_FOR_THE_DRIVER = 10.0


class FreeRoom:
    """For one thread at a time."""

    def __init__(self, limit: int | Literal["auto"], uses_a_gpu: bool) -> None:
        self.processes = ProcessSizes()
        self._limit, self._machine = None if isinstance(limit, str) else limit, MemoryRoom()
        self._gpus = GpuReadings(Health(), lambda: True) if uses_a_gpu else None
        if self._gpus:
            self._gpus.wait_until_polled(_SECONDS_FOR_THE_DRIVER)

    def memory(self) -> int:
        free = min(each.free for each in self._machine.rooms())
        return min(free, self._limit - self.processes.of_the_job()) if self._limit else free

    def memory_of(self, worker: int) -> int:
        return self.processes.total(self.processes.with_descendants([worker]))

    def gpus(self) -> list[GpuReading]:
        """In the driver's order, and none if it has stopped answering."""
        poll = self._gpus.read() if self._gpus else None
        return [each for each in poll.devices if each.memory_total] if poll else []

    def gpu_memory_of(self, worker: int, gpu: GpuReading) -> int:
        held = gpu.processes or {}
        return sum(held.get(each.pid) or 0 for each in self.processes.with_descendants([worker]))


def free_on(gpu: GpuReading) -> int:
    return (gpu.memory_total or 0) - (gpu.memory_used or 0)


def gpu_named(device: str, gpus: list[GpuReading]) -> GpuReading | None:
    """As CUDA_VISIBLE_DEVICES may name it."""
    if device.isdecimal() and len(device) < 4:
        return gpus[int(device)] if int(device) < len(gpus) else next(iter(gpus), None)
    matching = (each for each in gpus if device and device.removeprefix("GPU-") in each.uuid)
    return next(matching, next(iter(gpus), None))
