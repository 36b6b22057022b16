"""Hears the signals that `run` gets, and passes on those that the command didn't get too."""

import contextlib
import os
import resource
import select
import signal
import subprocess
import threading
import time
from typing import NamedTuple

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_FORWARDED = (*STOP_SIGNALS, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM)
_WITNESS_PATIENCE = 0.1
_LAST_MOMENT = 5.0


class Received(NamedTuple):
    number: int
    t: float


class Signals:
    def __init__(self) -> None:
        self._received: list[Received] = []
        self._wakeup, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda number, frame: None)  # only to wake `wait`
        for number in _FORWARDED:
            if signal.getsignal(number) != signal.SIG_IGN:  # under nohup, the command inherits that
                signal.signal(number, lambda number, frame: self._received.append(Received(number, time.monotonic())))
        self._witness = _start_witness()

    def wait(self, seconds: float) -> list[Received]:
        """Returns early for any signal, a child's end included."""
        waiting = select.poll()
        waiting.register(self._wakeup, select.POLLIN)
        if not self._received and waiting.poll(max(0.0, seconds) * 1000):
            os.read(self._wakeup, 4096)
        return [self._received.pop(0) for _ in range(len(self._received))]

    def reached_the_command(self, number: int, command_pid: int) -> bool:
        """Ctrl-C, GitLab and systemd signal every process. A second SIGINT would cut pytest's clean-up short.

        A signal doesn't say whom else it went to, so an idle child of ours stands witness.
        """
        if self._witness is None:
            return False
        try:
            status = self._witness.wait(_WITNESS_PATIENCE)
        except subprocess.TimeoutExpired:
            return False
        self._dismiss_witness()
        self._witness = _start_witness()
        with contextlib.suppress(ProcessLookupError):
            return status == -number and os.getpgid(command_pid) == os.getpgrp()
        return True

    def close(self, exit_code: int) -> None:
        """The command has ended. A late signal leaves a moment for the verdict, should its reader be slow."""
        self._dismiss_witness()

        def leave_soon(number: int, frame: object) -> None:
            timer = threading.Timer(_LAST_MOMENT, os._exit, (exit_code,))
            timer.daemon = True
            timer.start()

        for number in STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, leave_soon)

    def _dismiss_witness(self) -> None:
        if self._witness:
            self._witness.kill()
            self._witness.communicate()


def _start_witness() -> "subprocess.Popen[bytes] | None":
    try:
        witness = subprocess.Popen(
            ["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd="/", env={}
        )
    except OSError:
        return None
    with contextlib.suppress(OSError, AttributeError):
        resource.prlimit(witness.pid, resource.RLIMIT_CORE, (0, 0))  # SIGQUIT
    return witness
