"""Answers the workers that ask for a turn. Hanging up lets a test go, so that `run`'s death does too."""

import contextlib
import select
import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import msgspec

from civitals.monitor import faults
from civitals.monitor.history.demand import gpu_context, with_all_imports
from civitals.monitor.model.bounded_fields import Amount, Seconds, Text
from civitals.monitor.model.history import Run
from civitals.monitor.model.units import count
from civitals.monitor.probe.civitals_probe.fit_hooks import NEEDS, SOCKET
from civitals.monitor.protocol.channel import Channel, short_address
from civitals.monitor.run.fit.needs import needs_within
from civitals.monitor.run.fit.room import FreeRoom, free_on
from civitals.monitor.run.fit.turns import Claim, Turns

_PAUSE, _SECONDS_TO_SPEAK, _PATIENCE = 0.02, 1.0, 2.0
_MAX_REQUEST_BYTES = 4096


class _Request(msgspec.Struct):
    say: Literal["worker", "start", "done", "fewer_workers"]
    device: Text = ""
    memory: Amount = 0
    gpu_memory: Amount = 0
    seconds: Seconds = 0.0
    held_on_gpu: Amount = 0  # by its allocator, now
    wanted: Amount = 0  # workers


class FitThread:
    def __init__(self, folder: Path, limit: int | Literal["auto"], runs: list[Run], say: Callable[[str], None]) -> None:
        uses_a_gpu = any(each.gpu_peak for run in runs for each in run.tests.values())
        self._room, self._say = FreeRoom(limit, uses_a_gpu), say
        on_a_gpu = max(map(free_on, self._room.gpus()), default=None)
        if uses_a_gpu and on_a_gpu is None:
            say("--fit can't read any GPU's memory here, so it goes by RAM alone")
        needs = needs_within(self._room.memory() + self._room.processes.of_the_job(), on_a_gpu, runs)
        (folder / NEEDS).write_bytes(msgspec.json.encode(needs._asdict()))
        self._most_workers = needs.workers
        self._turns = Turns(self._room, needs.light, with_all_imports(runs), gpu_context(runs))
        self._lines: dict[int, socket.socket] = {}  # of those that wait
        self._told: dict[int, tuple[float, bytes]] = {}
        self._was_asked = self._has_warned = False
        self._listener = socket.socket(socket.AF_UNIX)
        with short_address(folder / SOCKET) as address:
            self._listener.bind(address)
        self._listener.listen(1024)
        threading.Thread(target=self._run, name="fit", daemon=True).start()

    def finish(self) -> bool:
        """Whether any session took part."""
        return self._was_asked

    def _run(self) -> None:
        asking = select.poll()
        asking.register(self._listener, select.POLLIN)
        try:
            while True:
                while asking.poll(_PAUSE * 1000 if self._lines else None):
                    self._hear(self._listener.accept()[0])
                    self._let_go()
                self._let_go()
        except Exception:
            for each in (self._listener, *self._lines.values()):
                each.close()
            self._say(f"--fit holds no more tests: {faults.report('--fit failed')}")

    def _hear(self, line: socket.socket) -> None:
        self._was_asked, turns, channel = True, self._turns, Channel(line, _Request, _MAX_REQUEST_BYTES)
        line.settimeout(_PATIENCE)
        with contextlib.suppress(OSError, ValueError, StopIteration):
            pid, request = channel.peer().pid, next(channel.messages())
            self._room.processes.members(afresh=True)
            turns.forget_the_dead()
            turns.running.pop(pid, None)
            if request.say == "fewer_workers":
                self._say(
                    f"--fit: -n auto gets {count(self._most_workers, 'worker')}, since {request.wanted} don't fit"
                )
            elif request.say != "done" and not turns.is_part_of_a_test(pid):
                turns.workers[pid] = request.device
                self._warn_of_too_many()
                if request.say == "start":
                    claim = Claim(request.memory, request.gpu_memory, request.seconds, request.device)
                    claim.gpu_memory_before = request.held_on_gpu
                    turns.waiting[pid], self._lines[pid] = claim, line
                    return
        line.close()

    def _warn_of_too_many(self) -> None:
        """The controller has no tests, and never says that it is a worker."""
        if len(self._turns.workers) > self._most_workers and not self._has_warned:
            self._has_warned, most = True, count(self._most_workers, "worker")
            self._say(f"--fit may not be enough: by their imports and fixtures, there is room for only {most}")

    def _let_go(self) -> None:
        self._turns.forget_the_dead()
        while self._turns.waiting:
            answer = self._turns.start_the_next()
            if isinstance(answer, int):
                self._told.pop(answer, None)
                self._lines.pop(answer).close()
            else:
                self._keep_waiting(answer[:1].encode())
                return

    def _keep_waiting(self, reason: bytes) -> None:
        """A probe lets its test go if it hears nothing for long."""
        now = time.monotonic()
        for pid, line in list(self._lines.items()):
            at, told = self._told.get(pid, (0.0, b""))
            try:
                if told != reason or now - at > _SECONDS_TO_SPEAK:
                    self._told[pid] = now, reason
                    line.send(reason)
                if pid not in self._turns.workers:
                    raise BrokenPipeError
            except OSError:
                del self._turns.waiting[pid], self._told[pid]
                self._lines.pop(pid).close()
