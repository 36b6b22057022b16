"""An agent at one instant: all that the metrics are made from."""

from msgspec import Struct

from civitals.monitor.model.kinds import JobStatus
from civitals.monitor.model.readings import CpuQuota, GpuReading, HostReading
from civitals.monitor.model.records import Identity
from civitals.monitor.model.report import Event, Finding, Stall


class RunningTest(Struct, frozen=True):
    worker: str
    test: str
    phase: str
    seconds: float


class PoolGauges(Struct):
    """One allocator on one device, over a job's workers."""

    device: str
    allocator: str
    allocated: int = 0
    reserved: int = 0
    retries: int | None = None
    ooms: int | None = None


class GpuGauges(Struct):
    reading: GpuReading
    recent_peak: int | None
    outside_jobs: int | None
    xids: int


class JobGauges(Struct):
    identity: Identity
    slot: int  # tells apart jobs with the same identity
    status: JobStatus
    duration_seconds: float = 0.0
    cpu_seconds: float | None = None
    memory: int | None = None
    recent_peak_memory: int | None = None
    memory_limit: int | None = None
    memory_pressure_seconds: float | None = None
    cpu_quota: CpuQuota | None = None
    gpu_memory: int | None = None
    pools: list[PoolGauges] = []
    processes: int = 0
    outcomes: dict[str, int] = {}
    running: list[RunningTest] = []
    stalls: list[Stall] = []
    started_unix_time: float = 0.0
    events: list[Event] = []
    top_tests: dict[str, dict[str, float]] = {}  # by the name of the test's field, then by test


class DatedFinding(Struct):
    finding: Finding
    identity: Identity
    job_id: str
    unix_time: float


class Published(Struct):
    counts: list[tuple[str, str, int]] = []  # by kind and cause
    findings: list[tuple[float, DatedFinding]] = []  # each with the Unix time at which it was published
    job_ids: list[str] = []  # the latest that were counted


class UnclaimedKill(Struct, frozen=True):
    """An OOM kill of a process that is in no job."""

    process: str
    container: str
    unix_time: float


class PushGauges(Struct):
    queued_bytes: int
    failures: int
    dropped: int  # requests


class AgentStatus(Struct):
    host: HostReading | None
    recent_peak_host_memory: int | None
    gpus: list[GpuGauges]
    jobs: list[JobGauges]
    findings: list[DatedFinding]
    finding_counts: dict[tuple[str, str], int]
    sources: dict[str, str | None]  # what is wrong with each, if anything
    tick_lag_seconds: float
    dropped_marks: int
    faults: int
    damaged_recordings: int | None = None
    push: PushGauges | None = None
    unclaimed_kills: list[UnclaimedKill] = []  # the latest that the kernel's log names
    unclaimed_kill_count: int | None = None
