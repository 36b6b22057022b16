"""What `civitals run` and an agent say to each other: one JSON object a line, over a Unix socket."""

from typing import Annotated

from msgspec import Meta, Struct

from civitals.monitor.model.fields import Seconds, Text
from civitals.monitor.model.marks import Settings
from civitals.monitor.model.records import Identity, Note, Spawned, StacksTaken, StepEnded, Stopping
from civitals.monitor.model.report import JobSummary, Report

PROTOCOL = 3
Id = Annotated[str, Meta(pattern=r"\A[0-9a-z-]{1,40}\Z")]  # it becomes a file's name


class StackTarget(Struct, frozen=True):
    local_pid: int
    start_tick: int
    # How to reach the probe's faulthandler, if py-spy isn't allowed:
    dump_file: str | None = None
    dump_signal: int | None = None
    dump_descriptor: int | None = None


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


class Ping(_Message, tag="ping"):
    pass


class AskReport(_Message, tag="ask_report"):
    pass


class ListJobs(_Message, tag="list_jobs"):
    pass


class Fetch(_Message, tag="fetch"):
    """Comes with a descriptor of a file to write the recording to."""

    job_id: Id


class Done(_Message, tag="done"):
    pass


class Refusal(_Message, tag="refusal"):
    reason: Text


class Targets(_Message, tag="targets"):
    """The reply to `Stopping`."""

    targets: list[StackTarget]


class Verdict(_Message, tag="verdict"):
    """The reply to `StepEnded` and `AskReport`."""

    report: Report


class Jobs(_Message, tag="jobs"):
    jobs: list[JobSummary]


class NearLimit(_Message, tag="near_limit"):
    line: str


class Stalled(_Message, tag="stalled"):
    targets: list[StackTarget]


StepRecord = Spawned | Stopping | StacksTaken | StepEnded | Note
Request = Begin | Ping | AskReport | ListJobs | Fetch | StepRecord
Reply = Done | Refusal | Targets | Verdict | Jobs
Notice = NearLimit | Stalled  # sent unasked
