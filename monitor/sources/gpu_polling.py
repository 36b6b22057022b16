"""A GPU driver's call can hang for good, so each driver is asked on a thread of its own."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Protocol

from civitals.monitor.model.readings import GpuPoll, GpuReading
from civitals.monitor.model.records import Xid
from civitals.monitor.sources import Unavailable, describe_failure

POLL_INTERVAL = 0.25  # faster polling can stall the workload on a driver-wide lock
_RETRY_INTERVAL = 10.0
_HUNG_AFTER = 5.0
_MAX_XIDS = 200


class Driver(Protocol):
    def devices(self) -> list[GpuReading]: ...

    def xids(self) -> list[tuple[str, int]]:
        """Those since the last call, each with its device."""


class GpuSource:
    def __init__(self, vendor: str, connect: Callable[[], Driver]) -> None:
        """`connect` raises `Unavailable` where there is no such driver."""
        self._vendor, self._connect = vendor, connect
        self.answered = threading.Event()  # for the first time, if only with an error
        self.is_absent = False  # for good
        self._wanted = threading.Event()
        self._latest = GpuPoll(0.0, 0.0, [])
        self._xids: deque[Xid] = deque(maxlen=_MAX_XIDS)
        self._problem: str | None = f"the {vendor} driver has not answered yet"
        self._asked_at: float | None = None
        threading.Thread(target=self._poll, name=vendor.lower(), daemon=True).start()

    def read(self) -> GpuPoll:
        """The latest readings, at once. Calling it is what keeps them fresh."""
        if not self._wanted.is_set():
            self._wanted.set()
        asked_at = self._asked_at
        if asked_at is not None and time.monotonic() - asked_at > _HUNG_AFTER:
            raise Unavailable(f"the {self._vendor} driver does not answer")
        if self._problem:
            raise Unavailable(self._problem)
        return self._latest

    def new_xids(self) -> list[Xid]:
        return [self._xids.popleft() for _ in range(len(self._xids))]

    def _poll(self) -> None:
        try:
            driver = self._connect()
        except Exception as error:
            self._problem, self.is_absent = describe_failure(error), True
            self.answered.set()
            return
        events_since = time.monotonic()
        while True:
            self._asked_at = since = time.monotonic()
            try:
                devices = driver.devices()
                t, xids = time.monotonic(), driver.xids()
                self._xids += [Xid(round(time.monotonic(), 6), round(events_since, 6), xid, uuid) for uuid, xid in xids]
                self._latest, events_since = GpuPoll(round(since, 6), round(t, 6), devices), t
                self._problem = None if devices else f"no {self._vendor} GPU"
            except Exception as error:
                self._problem = describe_failure(error)
            self._asked_at = None
            self.answered.set()
            self._wanted.clear()
            time.sleep(POLL_INTERVAL if self._latest.devices else _RETRY_INTERVAL)
            self._wanted.wait()
