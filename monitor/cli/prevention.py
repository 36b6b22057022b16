"""Starts what `run --test-timeout`, `--test-memory` and `--fit` need."""

import argparse
import contextlib
import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from civitals.monitor import settings
from civitals.monitor.cli.daemon_recordings import runs_of
from civitals.monitor.errors import UserError
from civitals.monitor.model.history import BASELINE_FILE, Run
from civitals.monitor.model.records import Identity
from civitals.monitor.run.fit.thread import FitThread
from civitals.monitor.run.guard.ending import Means
from civitals.monitor.run.guard.limits import MemoryLimits, TimeLimits
from civitals.monitor.run.guard.running_tests import RunningTests
from civitals.monitor.run.guard.thread import GuardThread
from civitals.monitor.run.output.reader_thread import ReaderThread
from civitals.monitor.run.process_sizes import ProcessSizes
from civitals.monitor.run.recording_thread import RecordingThread
from civitals.monitor.store import history_files
from civitals.monitor.store.catalog import Catalog


class Prevention:
    def __init__(
        self,
        arguments: argparse.Namespace,
        identity: Identity,
        recording: RecordingThread,
        reader: ReaderThread,
        say: Callable[[str], None],
    ) -> None:
        self.variables: dict[str, str] = {}
        self._identity, self._say = identity, say
        self._guard: GuardThread | None = None
        self._fit: FitThread | None = None
        if recording.connection.marks_folder is None:
            raise UserError("there is no folder to write to")
        self._marks: Path = recording.connection.marks_folder
        folder = self._marks / "prevention"
        folder.mkdir(mode=0o700)
        if arguments.fit and self._earlier:
            self._fit = FitThread(folder, arguments.fit, self._earlier, say)
            self.variables["CIVITALS_FIT_DIR"] = str(folder)
        elif arguments.fit:
            say(f"--fit holds no test this time: it needs an earlier run of {identity.name}, or --baseline")
        if timeout := arguments.test_timeout or None:
            timeout = TimeLimits(timeout, self._earlier if timeout == "auto" else [])
        if timeout or arguments.test_memory:
            processes, memory = ProcessSizes(), arguments.test_memory and MemoryLimits(arguments.test_memory)
            means = Means(RunningTests(folder, reader, processes), processes, say, recording.step_entry)
            self._guard = GuardThread(timeout, memory, means, recording.connection.step, recording.add_stacks)
            self.variables["CIVITALS_GUARD_DIR"] = str(folder)

    @cached_property
    def _earlier(self) -> list[Run]:
        """The baseline, and the latest runs of this job."""
        repository, name = self._identity.repository, self._identity.name
        runs = history_files.latest(Catalog(settings.data_dir()), os.geteuid(), repository, name)
        by_id = {each.job.id: each for each in (*runs, *runs_of(repository, name, self._say))}
        runs = [by_id[each] for each in sorted(by_id, reverse=True)[: history_files.LATEST]]
        with contextlib.suppress(OSError):
            runs += filter(None, [history_files.decode((self._marks / BASELINE_FILE).read_bytes())])
        return runs

    def finish(self, has_run: bool) -> None:
        if self._fit and not self._fit.finish() and has_run:
            self._say("--fit did nothing: it works on pytest, and needs the probe")
        if self._guard and not self._guard.finish() and has_run:
            self._say("no test was guarded: the guards work on pytest, unittest, ctest, nextest and googletest")
