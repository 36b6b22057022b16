"""What the probe writes: one JSON object a line. The job wrote them, so every field is bounded."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Text = Annotated[str, Meta(max_length=6000)]
Amount = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Seconds = Annotated[float, Meta(ge=0, le=1e12)]
Status = Annotated[int, Meta(ge=-255, le=2**32)]
Outcome = Literal["passed", "failed", "skipped", "unfinished"]


class Reading(Struct, array_like=True, frozen=True, gc=False):
    """The test process at a boundary. Sizes are bytes."""

    memory: Amount  # anonymous, shared and swapped: what a memory limit can't reclaim
    virtual: Amount
    reserved: Amount  # the inaccessible part of that, mostly malloc's arenas; read only under `ulimit -v`
    mapped_files: Amount
    peak_resident: Amount  # VmHWM, which includes mapped files
    kept_by_malloc: Amount
    cpu_microseconds: Amount
    reaped_cpu_microseconds: Amount  # of children that have been waited for
    last_pid: Amount  # start times are too coarse to tell which test started a process; pids aren't


class Frame(Struct, array_like=True, frozen=True):
    file: Text
    line: int
    function: Text


class LeftThread(Struct, array_like=True, frozen=True):
    ident: int
    name: Text
    starter_type: Literal["test", "fixture", "harness"]
    starter: Text


class AddressLimit(Struct, array_like=True, frozen=True):
    name: Literal["RLIMIT_AS", "RLIMIT_DATA"]
    size: Amount
    exempt: Amount  # address space that it doesn't count


class _Mark(Struct, tag_field="k", omit_defaults=True, gc=False):
    t: Seconds


class Measured(_Mark):
    r: Reading | None


class Header(_Mark, tag="header"):
    format: Literal[1]
    pid: Amount
    lineage: list[tuple[Amount, Amount]]  # (pid, start tick) of the process, then of its ancestors
    boot_id: Text = ""
    pid_namespace: Text = ""
    dump_signal: Amount | None = None
    dump_descriptor: Amount | None = None


class SessionStart(Measured, tag="session"):
    pass


class Named(_Mark, tag="named"):
    name: Text


class CollectStart(Measured, tag="collect"):
    path: Text


class CollectEnd(Measured, tag="collected"):
    pass


class Plan(_Mark, tag="plan"):
    tests: Amount


class AttemptStart(Measured, tag="test"):
    id: Text
    reset: bool  # whether the peak counter was reset
    pid: Amount | None = None  # where the test runs in a forked child
    time_limit: Seconds | None = None  # pytest-timeout's


class Call(_Mark, tag="call"):
    pass


class Teardown(_Mark, tag="teardown"):
    pass


class AttemptEnd(Measured, tag="end"):
    outcome: Outcome


class FixtureStart(Measured, tag="fixture"):
    name: Text
    scope: Text


class FixtureReady(Measured, tag="fixture_ready"):
    failed: bool


class FixtureTeardown(_Mark, tag="fixture_teardown"):
    name: Text
    scope: Text


class FixtureDone(_Mark, tag="fixture_done"):
    name: Text
    scope: Text


class Refused(Measured, tag="refused"):
    """An allocation failed, and so did the test."""

    requested: Amount | None
    raised_by_code: bool
    limit: AddressLimit | None


class LimitChanged(_Mark, tag="limit"):
    limit: AddressLimit | None


class ThreadsLeft(_Mark, tag="threads"):
    left_by: list[Text]  # some of the finished tests whose threads are still running


class TimedOut(_Mark, tag="timed_out"):
    frames: list[Frame]


class Interrupted(_Mark, tag="interrupted"):
    frames: list[Frame]


class ForkDied(_Mark, tag="died"):
    id: Text
    status: Status  # an exit code, or minus the signal


class SessionEnd(Measured, tag="exit"):
    status: Status | None
    threads: list[LeftThread]  # those that Python will wait for


Mark = (
    Header
    | SessionStart
    | Named
    | CollectStart
    | CollectEnd
    | Plan
    | AttemptStart
    | Call
    | Teardown
    | AttemptEnd
    | FixtureStart
    | FixtureReady
    | FixtureTeardown
    | FixtureDone
    | LimitChanged
    | ThreadsLeft
    | Refused
    | TimedOut
    | Interrupted
    | ForkDied
    | SessionEnd
)
