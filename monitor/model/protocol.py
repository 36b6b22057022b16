"""What `civitals run` and an agent say to each other: one JSON object a line, over a Unix socket."""

import os
import time
from typing import Annotated, Literal

from msgspec import Meta, Struct

from civitals.monitor.model.bounded_fields import Seconds, Text
from civitals.monitor.model.history import History, Run
from civitals.monitor.model.marks import Settings
from civitals.monitor.model.packed import PackedTests
from civitals.monitor.model.records import (
    Identity,
    JobStarted,
    Note,
    Spawned,
    StacksTaken,
    StepEnded,
    Stopping,
    TimeLimit,
)
from civitals.monitor.model.report import JobSummary, Report

PROTOCOL = 3
Id = Annotated[str, Meta(pattern=r"\A[0-9a-z-]{1,40}\Z")]  # it becomes a file's name


def new_id() -> str:
    return time.strftime("%Y%m%d-%H%M%S-", time.gmtime()) + os.urandom(3).hex()


class StackTarget(Struct, frozen=True):
    local_pid: int
    start_tick: int
    # Where the probe writes stacks, and how to reach its faulthandler if py-spy isn't allowed:
    dump_file: str | None = None
    dump_signal: int | None = None
    dump_descriptor: int | None = None
    may_be_python: bool = True  # all that earlier releases say and hear of the next
    runtime: str = ""  # empty if `run` has to find out
    pid: int = 0  # as the agent knows it
    runs_native_tests: bool = False


class _Message(Struct, tag_field="k"):
    pass


class Begin(_Message, tag="begin"):
    """Comes with a descriptor of the marks folder."""

    protocol: int
    job_id: Id
    step: Id
    t: Seconds
    unix_time: Seconds
    identity: Identity
    probe: bool
    join: bool  # one more step of a job that the agent is recording
    time_limit: Seconds | None = None
    settings: Settings | None = None
    named: bool = False  # by the user
    ci_time_limit: TimeLimit | None = None
    resume: bool = False  # a step that the daemon was recording before it restarted
    wants_curves: bool = True  # only the HTML page draws them
    takes_packed: bool = False  # an earlier release needs a verdict with all its tests listed

    def job_started(self) -> JobStarted:
        return JobStarted(self.t, self.job_id, self.identity, self.unix_time)


class Withdraw(_Message, tag="withdraw"):
    """The step will not be run under this agent after all."""


class Hook(_Message, tag="hook"):
    """From a process of a found job. `completed` ends that job, and gets its verdict."""

    event: Literal["started", "completed"]
    takes_packed: bool = False


class AskAbilities(_Message, tag="ask_abilities"):
    pass


class AskAboutProcess(_Message, tag="ask_about_process"):
    pid: Annotated[int, Meta(gt=0, lt=2**31)]


class Ping(_Message, tag="ping"):
    pass


class AskReport(_Message, tag="ask_report"):
    pass


class ListJobs(_Message, tag="list_jobs"):
    pass


class AskHistory(_Message, tag="ask_history"):
    test: Text | None
    name: Text | None


class AskRuns(_Message, tag="ask_runs"):
    """For the latest earlier runs of one job."""

    repository: Text | None
    name: Text


class Runs(_Message, tag="runs"):
    runs: list[Run]


class Past(_Message, tag="past"):
    history: History


class Fetch(_Message, tag="fetch"):
    """Comes with a descriptor of a file to write the recording to."""

    job_id: Id


class Done(_Message, tag="done"):
    job_id: Id | None = None  # in reply to `Begin`, since the daemon may know of a job around the step


class Abilities(_Message, tag="abilities"):
    """What a daemon can see, for `civitals doctor`."""

    uid: int
    capabilities: list[str]
    discovery: bool
    sources: dict[str, str | None]
    metrics_url: str
    data_dir: str
    spool_dir: str | None
    has_py_spy: bool
    memory_is_locked: bool
    damaged_recordings: int
    needless_sources: set[str] = set()


class AboutProcess(_Message, tag="about_process"):
    """Why it is or isn't in a job."""

    sentence: str


class Refusal(_Message, tag="refusal"):
    reason: Text


class Targets(_Message, tag="targets"):
    """The reply to `Stopping`."""

    targets: list[StackTarget]
    sessions: list[int] = []  # the local pids of those that write their results on SIGINT


class Verdict(_Message, tag="verdict"):
    """The reply to `StepEnded` and `AskReport`."""

    report: Report
    switches: list[str] = []  # the variables that the job's latest step had set, of those that silence a hook


class Block(_Message, tag="block"):
    """Of the `Verdict` that follows. In one message they would take several times their room."""

    tests: PackedTests


class Jobs(_Message, tag="jobs"):
    jobs: list[JobSummary]


class NearLimit(_Message, tag="near_limit"):
    """A line for the live log: of memory that is nearly gone, or of a stuck test."""

    line: str


class Stalled(_Message, tag="stalled"):
    targets: list[StackTarget]


StepRecord = Spawned | Stopping | StacksTaken | StepEnded | Note
DaemonRequest = Hook | AskAbilities | AskAboutProcess
Request = Begin | Withdraw | DaemonRequest | Ping | AskReport | ListJobs | AskHistory | AskRuns | Fetch | StepRecord
Reply = Done | Abilities | AboutProcess | Refusal | Targets | Verdict | Jobs | Past | Runs
Notice = NearLimit | Stalled  # sent unasked
