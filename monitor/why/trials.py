"""Runs the user's command once, with the probe asked to run only some tests, and watches over it."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import msgspec
import psutil

from civitals.monitor.errors import UserError
from civitals.monitor.model.units import MIB
from civitals.monitor.model.why import Request, Trial
from civitals.monitor.probe.civitals_probe import libc
from civitals.monitor.probe.civitals_probe.why_session import REQUEST, STOP_SIGNAL, VARIABLE
from civitals.monitor.run.environment import original_environment, with_probe_on_path
from civitals.monitor.run.memory_room import MemoryRoom
from civitals.monitor.run.process_ancestry import Descendants, send
from civitals.monitor.run.process_sizes import ProcessSizes
from civitals.monitor.why.stacks import add_stacks

LEAST_FREE, _PART_FREE = 128 * MIB, 0.1
_PAUSE, _SECONDS_A_LINE, _SECONDS_TO_CLEAN_UP = 0.01, 10.0, 10.0
_SECONDS_TO_LEAVE = 1.0
_OF_A_JOB = ("CIVITALS_MARKS_DIR", "CIVITALS_GUARD_DIR", "CIVITALS_FIT_DIR")


class Trials:
    def __init__(self, command: list[str], seconds: float, log: Path, say: Callable[[str], None]) -> None:
        self.deadline, self.log = time.monotonic() + seconds, log
        self._command, self._say = command, say
        libc.adopt_orphans()  # so that a server that a test has detached is ended too

    def run(self, request: Request, saying: str) -> Trial:
        """Of the session that had the tests, as a script may start several. `saying` is said once one has them."""
        folder = Path(tempfile.mkdtemp(prefix="civitals-why-"))
        try:
            request.root, request.why_pid = os.getcwd(), os.getpid()
            (folder / REQUEST).write_bytes(msgspec.json.encode(request))
            with self.log.open("wb") as log:
                watch = _Watch(self._start(folder, log), folder, request, self.deadline, self._say)
            try:
                watch.until_over(saying)
            finally:
                watch.end_everything()
            return watch.result()
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _start(self, folder: Path, log: BinaryIO) -> "subprocess.Popen[bytes]":
        environment = {name: value for name, value in original_environment().items() if name not in _OF_A_JOB}
        environment = with_probe_on_path(environment) | {VARIABLE: str(folder)}
        try:
            return subprocess.Popen(
                self._command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        except OSError as error:
            raise UserError(f"can't run {self._command[0]}: {error.strerror}") from error


class _Watch:
    def __init__(
        self,
        child: "subprocess.Popen[bytes]",
        folder: Path,
        request: Request,
        deadline: float,
        say: Callable[[str], None],
    ) -> None:
        self._child, self._folder, self._request, self._deadline, self._say = child, folder, request, deadline, say
        self._family, self._sizes, self._room = Descendants(child.pid, None), ProcessSizes(), MemoryRoom()
        tightest = min(self._room.rooms(), key=lambda each: each.free)
        self._floor = min(max(LEAST_FREE, _PART_FREE * tightest.limit), tightest.free / 2)
        self._outside = Trial()  # what is seen from here
        self._history: list[tuple[float, int, int]] = []  # when, the test process's size, and its children's
        self._asked_to_stop_at: float | None = None
        self._files: dict[str, tuple[int, Trial]] = {}

    def _read(self, ending: str) -> list[Trial]:
        for entry in os.scandir(self._folder):
            with contextlib.suppress(OSError, ValueError):
                if entry.name.endswith(ending) and self._files.get(entry.name, (0,))[0] != (changed := _mark_of(entry)):
                    self._files[entry.name] = changed, msgspec.json.decode(Path(entry).read_bytes(), type=Trial)
        return [trial for name, (_, trial) in self._files.items() if name.endswith(ending)]

    def _session(self) -> Trial:
        sessions = self._read(".trial")
        return max(sessions, key=lambda each: (bool(each.tests), not each.missing, each.amount), default=Trial())

    def until_over(self, saying: str) -> None:
        told_at = time.monotonic()
        while self._child.poll() is None:
            time.sleep(_PAUSE)
            now, session = time.monotonic(), self._session()
            progress = max([session, *self._read(".progress")], key=lambda each: each.since)
            if saying and session.tests:
                self._say(saying)
                saying = ""
            if now - told_at > _SECONDS_A_LINE:
                told_at = now
                self._say(f"  {progress.done:,} of {len(self._request.tests):,} tests have run")
            if now > self._deadline:
                self._outside.ran_out_of_time = not session.is_over
                return
            if self._hangs(progress, session, now) or self._takes_too_much(progress, session, now):
                return
            is_done = session.is_over and (session.tests or session.measured_at) and not session.missing
            if is_done and not self._awaits_the_exit and now - session.since > self._patience(session):
                return

    @property
    def _awaits_the_exit(self) -> bool:
        return self._request.measure == "time" and not (self._request.victim or self._request.subject)

    def _patience(self, session: Trial) -> float:
        """Threads that were left running keep Python from exiting."""
        return _SECONDS_TO_LEAVE if self._request.measure == "threads" and session.amount else _SECONDS_TO_CLEAN_UP

    def _hangs(self, progress: Trial, session: Trial, now: float) -> bool:
        request = self._request
        is_there = session.is_over if self._awaits_the_exit else progress.test == (request.victim or request.subject)
        if request.measure != "time" or not is_there or now - progress.since < request.threshold:
            return False
        self._outside.amount = round(now - progress.since, 3)
        add_stacks(self._outside, progress.pid, self._sizes)
        return True

    def _takes_too_much(self, progress: Trial, session: Trial, now: float) -> bool:
        """The probe is asked to measure and stop. Within one long C call it can't, and the process is ended."""
        own = self._sizes.resident(progress.pid)
        children = self._sizes.total(
            each for each in self._sizes.with_descendants([progress.pid]) if each[0] != progress.pid
        )
        self._history += [(now, own, children)] * (not self._history or self._history[-1][1:] != (own, children))
        free, growth = min(each.free for each in self._room.rooms()), self._growth(session.began_at, now, peak=False)
        is_measuring = session.began_at is not None and session.measured_at is None
        has_enough = is_measuring and sum(growth) > 2 * self._request.enough  # tracing itself takes memory
        if self._asked_to_stop_at is None and progress.pid and (free < self._floor or has_enough):
            self._asked_to_stop_at, self._outside.was_short_of_memory = now, free < self._floor
            (self._folder / "stop").touch()
            send(STOP_SIGNAL, [progress.pid])
        is_deaf = has_enough and sum(growth) > 4 * self._request.enough
        if free >= self._floor / 2 and not is_deaf:
            return False
        self._family.signal(signal.SIGSTOP)
        self._outside.was_stopped = True
        self._outside.was_short_of_memory |= free < self._floor
        if is_measuring:
            self._outside.amount = growth[0]
            add_stacks(self._outside, progress.pid, self._sizes, native=False)
        self._family.signal(signal.SIGKILL)
        return True

    def _growth(self, since: float | None, until: float, peak: bool) -> tuple[int, int]:
        """Of the test process, and of its children."""
        if since is None:
            return 0, 0
        first = next((each for each in reversed(self._history) if each[0] <= since), (0, 0, 0))
        later = [each for each in self._history if first[0] <= each[0] <= until] if peak else []
        later = later or [next((each for each in reversed(self._history) if each[0] <= until), first)]
        return max(0, max(each[1] for each in later) - first[1]), max(0, max(each[2] for each in later) - first[2])

    def end_everything(self) -> None:
        """pytest first gets the chance to tear its fixtures down."""
        if self._child.poll() is None:
            self._family.alive()
            with contextlib.suppress(OSError):
                os.killpg(self._child.pid, signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(_SECONDS_TO_LEAVE * 3)
        self._family.signal(signal.SIGKILL)
        send(signal.SIGKILL, left := list(self._sizes.members(afresh=True)))
        with contextlib.suppress(OSError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()
        for pid in left:
            with contextlib.suppress(psutil.Error):  # one that runs as another user can't be killed
                psutil.Process(pid).wait(_SECONDS_TO_LEAVE)

    def result(self) -> Trial:
        trial, outside = self._session(), self._outside
        trial.ran_out_of_time, trial.was_stopped = outside.ran_out_of_time, trial.was_stopped or outside.was_stopped
        trial.was_short_of_memory = outside.was_short_of_memory
        if self._request.measure == "memory" and trial.began_at is not None:
            until = trial.measured_at or time.monotonic()
            trial.in_children = self._growth(trial.began_at, until, peak=self._request.moment == "peak")[1]
        if outside.amount:
            trial.amount, trial.sites, trial.stacks = outside.amount, outside.sites, outside.stacks
            trial.measured_at = time.monotonic()
        return trial


def _mark_of(entry: "os.DirEntry[str]") -> int:
    """File times are coarse, and an inode's number is used again."""
    about = entry.stat()
    return hash((about.st_ino, about.st_mtime_ns, about.st_size))
