"""What the probe writes: one JSON object a line. The job wrote them, so every field is bounded."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from civitals.monitor.model.bounded_fields import Amount, BaseMark, Seconds, Status, Text
from civitals.monitor.model.gpu_marks import GpuError, GpuFailed, GpuMark

Outcome = Literal["passed", "failed", "skipped", "unfinished"]
GuardBasis = Literal["fixed", "history", "new", "job"]  # where a limit comes from
MAX_NAMES_OF_THE_REST = 200
CUT = "..."  # ends a test's name of which only the start is known
START_UP = "the program's start-up"  # shares the process with a test that was seen late


class Reading(Struct, array_like=True, frozen=True, gc=False):
    """The test process at a boundary. Sizes are bytes."""

    memory: Amount  # anonymous, shared and swapped: what a memory limit can't reclaim
    virtual: Amount
    reserved: Amount  # the inaccessible part of that, mostly malloc's arenas; read only under a limit
    mapped_files: Amount
    peak_resident: Amount  # VmHWM, which includes mapped files
    kept_by_malloc: Amount
    cpu_microseconds: Amount
    reaped_cpu_microseconds: Amount  # of children that have been waited for
    last_pid: Amount  # start times are too coarse to tell which test started a process; pids aren't
    threads: Amount | None = None
    descriptors: Amount | None = None
    peak_virtual: Amount | None = None  # VmPeak, which is never reset
    thread_heaps: Amount = 0  # the size of malloc's arenas for threads; read only where malloc keeps much


class Frame(Struct, array_like=True, frozen=True):
    file: Text
    line: int
    function: Text


class ThreadStack(Struct, frozen=True, omit_defaults=True):
    ident: int
    name: Text
    frames: list[Frame]  # innermost first; none if they can't be read
    state: Text = ""  # "running", or what the kernel says that it waits for: see `sources/threads.py`
    tid: int = 0  # the kernel's, if it is known
    cpu_seconds: float = 0.0
    test: Text = ""  # in Go or a JVM, the function that the harness has called on this thread
    # Only a JVM tells the rest.
    wants: Text = ""  # the class of the lock that it waits for
    held_by: Text = ""  # the name of the thread that has that lock
    is_deadlocked: bool = False


class LeftThread(Struct, array_like=True, frozen=True):
    ident: int
    name: Text
    starter_type: Literal["test", "fixture", "harness"]
    starter: Text


class AddressLimit(Struct, array_like=True, frozen=True):
    name: Literal["RLIMIT_AS", "RLIMIT_DATA"]
    size: Amount
    exempt: Amount  # address space that it doesn't count


class Disk(Struct, array_like=True, frozen=True, gc=False):
    """A file system, whoever uses it."""

    mount: Text
    kind: Literal["disk", "tmpfs", "shm"]
    used: Amount
    free: Amount
    inodes_used: Amount
    inodes_free: Amount


class Work(Struct, array_like=True, frozen=True, gc=False):
    """What a process and the children that it waited for did, which bounds what they can have stored."""

    written: Amount  # bytes given to write(2), to anything
    touched: Amount  # bytes of pages faulted in, as by writing to a mapping
    stored: Amount  # bytes bound for a disk, less those deleted before they got there
    cpu_microseconds: Amount


class WatchedThread(Struct, array_like=True, frozen=True, gc=False):
    id: Amount  # the kernel's, in the process's own pid namespace
    starter: Text
    faults: Amount


class Measured(BaseMark):
    r: Reading | None


class Header(BaseMark, tag="header"):
    format: Literal[1]
    pid: Amount
    lineage: list[tuple[Amount, Amount]]  # (pid, start tick) of the process, then of its ancestors
    boot_id: Text = ""
    pid_namespace: Text = ""
    dump_signal: Amount | None = None
    dump_descriptor: Amount | None = None
    framework: Text = field(default="pytest", name="runner")
    thread: Amount = 0  # of a session that has a thread and a heap to itself, and shares its process


class SessionStart(Measured, tag="session"):
    pass


class Named(BaseMark, tag="named"):
    name: Text


class CollectStart(Measured, tag="collect"):
    path: Text


class CollectEnd(Measured, tag="collected"):
    pass


class File(Measured, tag="file"):
    """The file or class whose turn it is, or none. What happens between its tests is its own doing, as in a hook."""

    path: Text


class Plan(BaseMark, tag="plan"):
    tests: Amount
    root: Text = ""  # the folder in which their ids begin, from the working folder, if the two differ


class AttemptStart(Measured, tag="test"):
    id: Text
    reset: bool  # whether the peak counter was reset
    pid: Amount | None = None  # where the test runs in a forked child
    time_limit: Seconds | None = None  # pytest-timeout's


class Call(BaseMark, tag="call"):
    pass


class Teardown(BaseMark, tag="teardown"):
    pass


class AttemptEnd(Measured, tag="end"):
    outcome: Outcome
    captured: Amount = 0  # characters of its output that pytest keeps


class AsideStart(Measured, tag="aside"):
    """Work in the middle of a test that is not the test's own."""

    what: Literal["import", "report"]
    name: Text  # the module, or the plugins


class AsideEnd(Measured, tag="aside_end"):
    pass


class HeavyModule(Struct, array_like=True, frozen=True):
    """The sizes leave out those of the heavy imports inside it."""

    name: Text
    by: Text  # the conftest.py or test file that set it off, unless it is that one
    memory: Amount
    virtual: Amount


class Imported(Measured, tag="imported"):
    """Since the last reading, before the tests."""

    modules: Annotated[list[HeavyModule], Meta(max_length=64)]


class Uses(BaseMark, tag="uses"):
    """The shared fixtures that this test asks for, and the next ones, until another such mark."""

    fixtures: list[Text]


class FixtureStart(Measured, tag="fixture"):
    name: Text
    scope: Text


class FixtureReady(Measured, tag="fixture_ready"):
    failed: bool


class FixtureTeardown(BaseMark, tag="fixture_teardown"):
    name: Text
    scope: Text
    r: Reading | None = None


class FixtureDone(BaseMark, tag="fixture_done"):
    name: Text
    scope: Text


class Refused(Measured, tag="refused"):
    """An allocation failed, and so did the test."""

    requested: Amount | None
    raised_by_code: bool
    limit: AddressLimit | None
    raised_at: Seconds | None = None
    frames: Annotated[list[Frame], Meta(max_length=64)] = field(default_factory=list)
    by_the_kernel: bool = False  # ENOMEM, which a plain MemoryError need not be
    map_limit: Amount | None = None  # vm.max_map_count, if the process had reached it


class Heap(BaseMark, tag="heap"):
    """A runtime's own heap at a boundary. It comes before that boundary's mark, and only if the heap has changed."""

    used: Amount
    limit: Amount  # as its flag gives it: --max-old-space-size, -Xmx
    collected: bool = False  # a full collection has just ended, so none of `used` is garbage
    outside: Amount = 0  # what its objects hold beyond the heap, such as buffers


class HeapFull(BaseMark, tag="heap_full"):
    """The runtime has said so, while the test was still open or as its process died."""

    frames: Annotated[list[Frame], Meta(max_length=64)] = field(default_factory=list)
    flag: Text = ""  # the JVM's for the limit, if it was an area outside the heap


class RanShort(Measured, tag="short"):
    """A test failed with an error which says that something other than memory ran out."""

    resource: Literal["descriptors", "space", "tasks", "shm"]
    from_kernel: bool  # and not from a `raise`, or from words in a message
    mount: Text  # of the file that the error names
    rlimit: Amount | None  # on descriptors, or else on the user's tasks
    # Of the open descriptors: file, socket, pipe.
    kinds: Annotated[dict[Text, Amount], Meta(max_length=8)] = field(default_factory=dict)
    raised_at: Seconds | None = None


class Space(BaseMark, tag="space"):
    """File systems have changed since the last such mark."""

    disks: Annotated[list[Disk], Meta(max_length=8)]
    work: Work
    own: tuple[Text, Amount, Amount] | None  # the mount, and the bytes and inodes by which `tmp_path` grew


class ThreadFaults(BaseMark, tag="thread_faults"):
    """Page faults so far, of the whole process and of the threads that tests have left running."""

    memory: Amount
    faults: Amount
    threads: Annotated[list[WatchedThread], Meta(max_length=32)]


class Settings(BaseMark, tag="settings"):
    """A project's `[tool.civitals]` table in JSON, unchecked, or why it couldn't be read."""

    file: Text
    table: Annotated[str, Meta(max_length=60_000)] = "{}"
    problem: Text | None = None


class LimitChanged(BaseMark, tag="limit"):
    limit: AddressLimit | None


class ThreadsLeft(BaseMark, tag="threads"):
    left_by: list[Text]  # some of the finished tests whose threads are still running


class TimedOut(BaseMark, tag="timed_out"):
    frames: list[Frame]
    limit: Seconds | None = None  # unless the test's start gave it
    id: Text | None = None  # of the test, since others may be running too


class Guarded(Measured, tag="guarded"):
    """A guard ends the running test. The probe says so as it raises the error, and `run` as it kills the process."""

    measure: Literal["time", "memory"]
    basis: GuardBasis
    limit: Annotated[float, Meta(ge=0, le=1e18)]
    taken: Annotated[float, Meta(ge=0, le=1e18)]  # by the test, or by all that is under the job's limit
    shared: Text = ""  # the fixture or import that it was at
    cgroup: Text | None = None  # with the job's limit, unless that is the machine's
    frames: Annotated[list[Frame], Meta(max_length=64)] = field(default_factory=list)
    is_killed: bool = False
    never_ran: Amount | None = None  # the tests that went with its process
    rest: Annotated[list[Text], Meta(max_length=MAX_NAMES_OF_THE_REST)] = field(default_factory=list)
    names: Amount = 0  # that it takes to select them all, of which `rest` has the first


class Held(BaseMark, tag="held"):
    """--fit has kept the next test waiting until now."""

    id: Text
    since: Seconds
    measure: Literal["memory", "gpu_memory"]
    amount: Amount  # that it was expected to need


class Interrupted(BaseMark, tag="interrupted"):
    frames: list[Frame]
    by_sigint: bool = True  # and not by `pytest.exit()`


class ForkDied(BaseMark, tag="died"):
    id: Text
    status: Status  # an exit code, or minus the signal


class Ended(BaseMark, tag="ended"):
    """How the process ended, from the probe in its parent."""

    status: Status


class SessionEnd(Measured, tag="exit"):
    status: Status | None
    threads: list[LeftThread]  # those that it will wait for; in Node, what is still open


# The next five come from outside the test process: from `run`, which reads its output, or from `civitals mark`.
# A probe writes `Running` and `Concluded` too, while several tests run at once.


class Switch(BaseMark, tag="switch"):
    """The marks that follow in this file are another worker's."""

    to: Amount


class Running(Measured, tag="running"):
    """From now on, these tests are the ones that run in the process."""

    ids: Annotated[list[Text], Meta(max_length=64)]
    reset: bool = False


class Concluded(BaseMark, tag="concluded"):
    id: Text
    outcome: Outcome
    seconds: Seconds | None = None  # as its runner gives them
    status: Status | None = None  # minus the signal that ended its process
    whole_process: bool = False  # the other tests in the process were its cases


class Printed(BaseMark, tag="printed"):
    """A message that a resource ran out, of tests that did not pass, or near the end of the output with none."""

    kind: Text
    cause: Text
    what: Text
    ids: Annotated[list[Text], Meta(max_length=64)]
    at: Seconds
    figures: Annotated[dict[Text, Amount], Meta(max_length=8)] = field(default_factory=dict)
    gpu_error: GpuError | None = None
    runtime: Text = ""  # whose heap it was
    threads: Annotated[list[ThreadStack], Meta(max_length=32)] = field(
        default_factory=list
    )  # the dump that followed it, the test's first
    at_once: Amount = 0  # the tests and subtests that were at work, by that dump
    whole_program: tuple[Seconds, Seconds] | None = None  # its time limit, and how much of it finished tests had taken
    target: Text = ""  # the file that a build then said it had failed on
    of_a_failed_child: bool = False  # the test's own error quotes it, or says that a child failed
    in_passing: bool = False  # the output went on, and named no test; a probe's marks may say which was running


class Tally(BaseMark, tag="tally"):
    """A framework's own summary."""

    failed: Amount


def stands_for(name: str, test_id: str) -> bool:
    return name == test_id or (name.endswith(CUT) and test_id.startswith(name.removesuffix(CUT)))


def moment_of(failure: Refused | RanShort | GpuFailed) -> float:
    """That of the first reading after the error. By the time of its own mark, Python may have collected garbage."""
    return min(failure.t, failure.raised_at or failure.t)


Mark = (
    Header
    | SessionStart
    | Named
    | CollectStart
    | CollectEnd
    | File
    | Plan
    | AttemptStart
    | Call
    | Teardown
    | AttemptEnd
    | AsideStart
    | AsideEnd
    | Uses
    | FixtureStart
    | FixtureReady
    | FixtureTeardown
    | FixtureDone
    | LimitChanged
    | ThreadsLeft
    | ThreadFaults
    | Space
    | Settings
    | Refused
    | Heap
    | HeapFull
    | RanShort
    | TimedOut
    | Guarded
    | Held
    | Interrupted
    | ForkDied
    | Ended
    | SessionEnd
    | Switch
    | Running
    | Concluded
    | Printed
    | Tally
    | Imported
    | GpuMark
)
