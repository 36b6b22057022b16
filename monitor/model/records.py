"""What a recording holds. A job is the sequence of these; everything else is derived."""

from typing import Literal, get_args

from msgspec import Struct

from civitals.monitor.model.bounded_fields import Amount, Seconds, Status, Text
from civitals.monitor.model.gpu_marks import GpuError
from civitals.monitor.model.history import Comparison
from civitals.monitor.model.marks import Mark, Settings, ThreadFaults, ThreadStack
from civitals.monitor.model.readings import CgroupReading, CpuQuota, GpuReading, HostReading, ProcessReading, TaskLimit

# How a found job's topmost processes got there: started by its `JobProcess`, or in any other way.
Entry = Literal["step", "other"]
LastWords = Literal["out_of_memory", "SIGSEGV", "SIGBUS", "SIGABRT", "SIGFPE", "SIGILL", "SIGKILL"]


class Identity(Struct, frozen=True, omit_defaults=True):
    """All that is kept of a job's environment."""

    name: Text
    runner: Text
    repository: Text | None = None
    run_url: Text | None = None
    commit: Text | None = None
    branch: Text | None = None
    on_default_branch: bool | None = None


class ProcessStack(Struct, frozen=True):
    local_pid: int
    threads: list[ThreadStack]  # the main thread first
    reads_from: list[int] = []  # the inodes of its pipes, but for the next
    prints_to: list[int] = []  # those of its stdout and stderr
    runtime: Text = ""  # "python", "node", "jvm" or "native", if it is known


class Origin(Struct, frozen=True):
    job_id: Text
    job_name: Text
    starter: Text | None  # the test or fixture that started it


class JobProcess(Struct, frozen=True):
    """The runner's own process that lasts for one job, such as GitHub's Runner.Worker. It is not a member."""

    pid: int
    start_tick: int
    local_pid: int
    uid: int


class _Record(Struct, tag_field="k", omit_defaults=True, gc=False):
    pass


class JobStarted(_Record, tag="job"):
    t: float
    id: str
    identity: Identity
    unix_time: float


class Found(_Record, tag="found"):
    """The daemon found this job by its processes' environment. Its first step stands for the whole job."""

    provider: str
    key: str
    tie_breakers: tuple[str, ...]
    uid: int  # of its first process
    job_process: JobProcess | None = None
    detached_steps: tuple[str, ...] = ()
    hides_failures: bool = False  # an entry's exit status of 0 says nothing


class Resumed(_Record, tag="resumed"):
    """A found job that seemed to have ended has a further step."""

    t: float


class Container(_Record, tag="container"):
    """What its engine calls a container that the job has processes in."""

    id: Text
    name: Text | None = None
    image: Text | None = None
    pod: Text | None = None  # NAMESPACE/NAME

    def __str__(self) -> str:
        within = f" of pod {self.pod}" if self.pod else f" (image {self.image})" if self.image else ""
        return f"container {self.name or self.id[:12]}{within}"


class ContainerClaim(_Record, tag="container_claim"):
    """One of the job's `docker` or `podman` commands started a container or, given a `problem`, may have."""

    id: Text
    step: str
    client: int  # that command's pid
    problem: Text | None = None


class ContainerKill(_Record, tag="container_kill"):
    """The engine reports an OOM kill in a container, which need not be the job's."""

    t: float
    container: Container
    client: int | None = None  # the job's `docker run` of that image, if the container's processes can't be seen


class Renamed(_Record, tag="renamed"):
    """The user's name for a found job, which the runner's hooks don't get to see."""

    name: Text


class TimeLimit(_Record, tag="time_limit"):
    """The CI's own, on the whole job."""

    seconds: Seconds
    since: float | None = None  # if the CI says when its clock started


class StepStarted(_Record, tag="step"):
    t: float
    step: str
    name: str
    run_pid: int  # the `civitals run` process, as the agent sees it; 0 for a found job
    probe: bool
    time_limit: float | None = None
    settings: Settings | None = None  # those of its working folder


class Spawned(_Record, tag="spawned"):
    step: str
    local_pid: int  # the command's


class Stopping(_Record, tag="stopping"):
    t: Seconds
    step: str
    reason: Literal["timeout", "signal", "ancestor"]
    detail: Text  # the signal's or the ancestor's name
    time_limit: Seconds | None = None


class StacksTaken(_Record, tag="stacks"):
    t: Seconds
    step: str
    stacks: list[ProcessStack]
    problem: Text | None = None
    wanted: list[int] = []  # the local pids that the daemon went for


class StepEnded(_Record, tag="step_end"):
    t: Seconds
    step: str
    status: Status | None  # an exit code, or minus the signal; unknown if `run` was killed
    last_words: LastWords | None = None
    peak_resident: Amount | None = None  # the largest of any one process that was waited for
    gpu_error: GpuError | None = None  # in its last words
    cut_off: bool = False  # it is only the recording that ends here
    output_unread: Text | None = None  # why, if some or all of it was
    printed_nothing: bool = False


class ProcessSeen(_Record, tag="process"):
    """A member of the job: when it is first seen, and again when its name, cgroup or limit changes."""

    pid: int
    start_tick: int
    local_pid: int  # in its own pid namespace
    parent: int | None  # `None` for an orphan
    started: float
    name: str
    cgroup: str | None
    step: str
    uid: int | None = None
    entry: Entry | None = None
    pid_namespace: str | None = None  # of an entry that is in a container
    forked: bool = False  # it has not executed a program of its own
    limit: tuple[Literal["RLIMIT_AS", "RLIMIT_DATA"], int] | None = None


class Exited(_Record, tag="exited"):
    """From the kernel, which may say so before or after the tick that finds the process gone."""

    pid: int
    status: int


class Paused(_Record, tag="paused"):
    """The daemon was told to stop while the job ran."""

    t: float


class Gap(_Record, tag="gap"):
    """No daemon was running, so there are no samples."""

    since: float
    t: float


class MachineLost(_Record, tag="machine_lost"):
    """The daemon recorded until `t`, and next started in another boot."""

    t: float


class Sample(_Record, tag="sample"):
    """One tick, taken between `since` and `t`. What has not changed since the last is left out."""

    t: float
    since: float
    processes: list[ProcessReading] = []
    gone: list[tuple[int, int | None]] = []  # pid, and its status if it was seen as a zombie
    cgroups: list[CgroupReading] | None = None
    cpu_quota: CpuQuota | None = None
    task_limit: TaskLimit | None = None
    thread_faults: list[tuple[int, ThreadFaults]] = []  # by pid
    host: HostReading | None = None
    gpus: list[GpuReading] | None = None
    gpus_polled: tuple[float, float] | None = None  # from when to when, if they were since the last tick

    @property
    def is_empty(self) -> bool:
        return self == Sample(self.t, self.since)


class KernelKill(_Record, tag="kernel_kill"):
    """From the kernel log. It may concern any process on the machine."""

    t: float  # when it was read: the log's own clock is off by more than a short test lasts
    pid: int  # in the host's pid namespace
    name: str
    memory: int
    whole_machine: bool
    cgroup: str | None = None
    limit_cgroup: str | None = None


class JournalKill(_Record, tag="journal_kill"):
    """From the journal: earlyoom names a process, systemd-oomd a cgroup and the kubelet a pod. Each may be anyone's."""

    t: float  # when it was logged
    killer: Literal["earlyoom", "systemd-oomd", "kubelet"]
    pid: int | None = None
    cgroup: str | None = None
    reason: str = ""
    pod: Text | None = None  # NAMESPACE/NAME


class Xid(_Record, tag="xid"):
    """An NVIDIA error between `since` and `t`. NVML gives the UUID; the kernel log the address, and often a pid."""

    t: float
    since: float
    number: int
    uuid: str | None = None
    pci: str | None = None
    pid: int | None = None


class GpuTenant(_Record, tag="gpu_tenant"):
    """A process on a GPU that is not this job's."""

    pid: int
    name: str
    started: float
    origin: Origin | None = None
    job_is_running: bool = False


class Marked(_Record, tag="marks"):
    """Consecutive marks from one file."""

    step: str
    stream: str  # the file's name
    offset: int  # how far it has been read, so that another agent can go on from there
    marks: list[Mark]


class Compared(_Record, tag="compared"):
    """With earlier jobs, which a replay may not have."""

    step: str
    comparison: Comparison


class SourceState(_Record, tag="source"):
    source: str
    problem: str | None
    is_needless: bool = False  # there is nothing on this machine for it to read, so nothing is missed

    def __post_init__(self) -> None:
        self.is_needless |= self.problem == "neither systemd-oomd nor earlyoom is running"  # older recordings' way


class Note(_Record, tag="note"):
    """Something that limits what the recording can show."""

    text: Text
    marks_lost: bool = False  # so a test that has begun may have ended, and others may have followed
    stream: str | None = None  # the file that lost them, unless any may have
    hides_trouble: bool = False  # as lost marks do too
    of_step: Text | None = None  # whose marks they were, unless any step's
    is_recent: bool = False  # they were lost just now, so a process that ended earlier has all of its own


Record = (
    JobStarted
    | Found
    | Resumed
    | Container
    | ContainerClaim
    | ContainerKill
    | Renamed
    | TimeLimit
    | StepStarted
    | Spawned
    | Stopping
    | StacksTaken
    | StepEnded
    | ProcessSeen
    | Exited
    | Paused
    | Gap
    | MachineLost
    | Sample
    | KernelKill
    | JournalKill
    | Xid
    | GpuTenant
    | Marked
    | Compared
    | SourceState
    | Note
)

NEWER_KINDS = Note("A later version of civitals recorded things that this one can't read.", hides_trouble=True)


def is_of_unknown_kind(fields: object, union: object) -> bool:
    """For a record or a mark, decoded as plain JSON."""
    tag = fields.get("k") if isinstance(fields, dict) else None
    return isinstance(tag, str) and all(each.__struct_config__.tag != tag for each in get_args(union))
