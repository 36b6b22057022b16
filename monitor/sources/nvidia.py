"""NVIDIA GPUs through NVML. A driver call can hang for good, so they all run on one thread of their own."""

import ctypes
import threading
import time
from collections.abc import Callable
from typing import Any

from civitals.monitor.model.readings import GpuPoll, GpuReading
from civitals.monitor.sources import Unavailable

POLL_INTERVAL = 0.25  # faster polling can stall the workload on a driver-wide lock
RETRY_INTERVAL = 10.0
_HUNG_AFTER = 5.0


class NvidiaSource:
    def __init__(self) -> None:
        self._wanted = threading.Event()
        self._latest = GpuPoll(0.0, 0.0, [])
        self._problem: str | None = "the NVIDIA driver has not answered yet"
        self._asked_at: float | None = None
        threading.Thread(target=self._poll, name="nvml", daemon=True).start()

    def read(self) -> GpuPoll:
        """The latest readings, at once. Calling it is what keeps them fresh."""
        if not self._wanted.is_set():
            self._wanted.set()
        asked_at = self._asked_at
        if asked_at is not None and time.monotonic() - asked_at > _HUNG_AFTER:
            raise Unavailable("the NVIDIA driver does not answer")
        if self._problem:
            raise Unavailable(self._problem)
        return self._latest

    def _poll(self) -> None:
        try:
            ctypes.CDLL("libnvidia-ml.so.1")  # importing pynvml is slow, and most runners have no GPU
        except OSError:
            self._problem = "no NVIDIA driver"
            return
        import pynvml

        initialised = False
        while True:
            self._asked_at = since = time.monotonic()
            try:
                if not initialised:
                    pynvml.nvmlInit()
                    initialised = True
                devices = _read_devices(pynvml)
                self._latest = GpuPoll(round(since, 6), round(time.monotonic(), 6), devices)
                self._problem = None if devices else "no NVIDIA GPU"
            except pynvml.NVMLError as error:
                self._problem = f"NVML: {error}"
            self._asked_at = None
            self._wanted.clear()
            time.sleep(POLL_INTERVAL if initialised else RETRY_INTERVAL)
            self._wanted.wait()


def _read_devices(nvml: Any) -> list[GpuReading]:
    def ask(call: Callable[[Any], Any], argument: Any) -> Any:
        try:
            return call(argument)
        except nvml.NVMLError:
            return None  # unsupported, forbidden or lost: the other figures still count

    readings = []
    for index in range(nvml.nvmlDeviceGetCount()):
        device = ask(nvml.nvmlDeviceGetHandleByIndex, index)
        uuid = None if device is None else ask(nvml.nvmlDeviceGetUUID, device)
        if uuid is None:
            continue
        memory = ask(nvml.nvmlDeviceGetMemoryInfo, device)
        rates = ask(nvml.nvmlDeviceGetUtilizationRates, device)
        processes = ask(nvml.nvmlDeviceGetComputeRunningProcesses, device)
        readings.append(
            GpuReading(
                uuid=uuid,
                name=ask(nvml.nvmlDeviceGetName, device) or "",
                memory_total=None if memory is None else memory.total,
                memory_used=None if memory is None else memory.total - memory.free,
                utilization=None if rates is None else rates.gpu / 100,
                processes=None if processes is None else {each.pid: each.usedGpuMemory for each in processes},
            )
        )
    return readings
