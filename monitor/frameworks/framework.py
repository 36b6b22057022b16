"""What each framework's package supplies. Other code asks for these properties, and never compares names."""

import posixpath
import shlex
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from civitals.monitor.model.marks import CUT

Places = Iterable[tuple[Path, int | None]]  # files, each with a line


class Sources(Protocol):
    """The job's checkout."""

    def search(self, endings: tuple[str, ...], pattern: str, word: str) -> Places:
        """In the files with those endings that have `word` in them. The line is that of its last group, if any."""

    def in_python(self, path: str, names: list[str]) -> Places: ...


class Framework(NamedTuple):
    name: str  # as recordings store it, and the name of its package
    reader: str | None = None  # the `Reader` in the package's reader.py, which is imported only when there is output
    has_probe: bool = False  # its marks come from inside its process
    harness: str = "the test program's start-up"  # what holds the memory that is no test's
    fewer_workers: str = "Run only {} at a time"
    fewer_threads: str = "Run the tests one at a time"  # where they share a process
    more_workers: str = ""  # how to run them side by side
    isolated: str = ""  # how to give each test a process of its own
    for_each_test: str = ""  # how to set the fixture {} up anew for each test
    without: str = ""  # how to leave one test out
    skips_by_prefix: bool = False  # that flag also drops the ids that begin with it, and so all of a test's cases
    less_garbage: str = ""  # how to make its collector keep within {} MiB
    interrupt_words: tuple[str, ...] = ()  # its program's names, if it writes its results on SIGINT and not on SIGTERM
    heavy_tests: str = ""  # how to keep them from running together
    can_be_fitted: bool = False  # by `plan` and --fit
    retained_memory_is_reliable: bool = True  # not so where it may be garbage that awaits collection
    collects_files: bool = False  # it marks the import of each file before the tests
    keeps_failed_variables: bool = False
    runtime: str = ""  # that its probe runs in: "python", "node" or "jvm"
    file_of: Callable[[str], str] = lambda test: ""  # the file or class of that test, where each is loaded in its turn
    larger_heap: str = ""  # how to give its runtime a heap of {} MiB
    fresh_heap: str = ""  # how to keep what its files leave from adding up; {} is a size in MiB that is safe
    forced_exit: str = ""  # its flag for exiting once the tests are done, whatever they left open
    drivers: tuple[str, ...] = ()  # the names of its own process, if its tests may be other frameworks' sessions
    # What a guard ends, without a probe to raise an error: a process that is one test, or the whole run.
    guard_ends: Literal["", "test", "run"] = ""
    command: str = ""  # that runs its tests, before any arguments
    under_gdb: str = ""  # that command, as a program that gdb can start
    time_limit: str = ""  # its flag for stopping after {} seconds, with the stacks
    exit_call: str = "exit()"  # that ends its process in the middle of a test
    search_path: str = ""  # the variable that lists the folders in which its ids begin, where they aren't paths
    groups_of: Callable[[str], list[str]] = lambda test: []  # the other names that select that test, the widest first
    run_all_but: Callable[[list[str]], str] = lambda began: ""  # its flag for the tests that come after those
    only: Callable[[list[str]], list[str]] = lambda tests: []  # its arguments for running just those
    to_survive_a_kill: str = ""  # how to lose only one test when its process is ended
    is_script: bool = False  # its process marks tests when it likes, and may leave one open
    has_process: bool = True
    definitions: Callable[[Sources, str], Places] = lambda sources, test: ()  # where the test of that id is written

    @property
    def has_a_heap(self) -> bool:
        """Of a fixed size, with garbage in it, and followed by its probe."""
        return self.runtime in ("node", "jvm")

    def flag_to_skip(self, test: str | None) -> str:
        return self.without.format(shlex.quote(test)) if test and not test.endswith(CUT) else ""

    def in_root(self, root: str, command: str) -> str:
        """So that the command finds the tests, if their ids begin in that folder."""
        variable = self.search_path
        return f"{variable}={shlex.quote(root)}:${variable} {command}" if variable and root else command

    def command_for(self, test: str, root: str = "", in_gdb: bool = False) -> str | None:
        """It runs that test, or its file or class where nothing narrower can be chosen."""
        test = test if self.search_path else posixpath.join(root, test)
        command = self.under_gdb and f"gdb -batch -ex run -ex bt --args {self.under_gdb}" if in_gdb else self.command
        arguments = self.only([test]) if command and not test.endswith(CUT) else []
        return self.in_root(root, f"{command} {shlex.join(arguments)}") if arguments and all(arguments) else None


MARK = Framework("mark", harness="the script", is_script=True)  # `civitals mark`
UNTIED = Framework("output", has_process=False)  # tests that the output names, and whose process was not found


UNPROBED = Framework("unprobed", has_process=False)  # the same, of a framework that the probe would have followed
