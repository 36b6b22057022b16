"""The report. Its JSON form is public: add fields, never rename or remove them."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from civitals.monitor.model.kinds import JobStatus, importance_of, kind_of
from civitals.monitor.model.marks import Outcome
from civitals.monitor.model.packed import AllTests

Phase = Literal["collection", "setup", "call", "teardown", "exit"]
TEST_PHASES = ("setup", "call", "teardown")
Severity = Literal["error", "warning"]
Unit = Literal["bytes", "seconds", "count"]
HolderType = Literal["test", "fixture", "harness", "worker", "job", "process"]
Measure = Literal["memory", "gpu_memory", "time"]
Subject = Literal["job", "test", "fixture", "import"]
MAX_FINDINGS = 20
MAX_SHARED = 200
MAX_EVENTS = 10_000


class Contributor(Struct, frozen=True):
    type: HolderType
    name: str
    amount: int | float | None
    test: str | UnsetType = UNSET  # that a worker was running


class Precedent(Struct, frozen=True):
    labels: list[str]  # new, recurring or default_branch, and flaky
    summary: str


class AdviceStep(Struct, frozen=True):
    text: str
    detail: str = ""
    command: str = ""  # to be copied whole
    # "today" gets the job passing and mends nothing. "alone" asks for the victim to be run by itself.
    purpose: Literal["today", "alone", "fix"] = "fix"


class Finding(Struct, kw_only=True):
    """Its words are set through its methods, which keep each paragraph the same as its lines."""

    kind: str
    cause: str
    severity: Severity
    victim: str | None
    phase: Phase | None
    unit: Unit | None = None
    shares: dict[str, int | float] = {}
    contributors: list[Contributor] = []
    summary: str = ""
    advice: str = ""
    evidence: list[str] = []
    stack: str | None = None
    at_seconds: float | None  # since the job started; a log may not say
    suspects: list[str] = []  # the tests that shared the process, where there is no telling which was the victim
    later_victims: list[str] = []  # the first hundred that failed in the same way
    figures: dict[str, int] = {}  # the bytes that a printed message gives
    limit: int | float | UnsetType = UNSET  # that its shares or its test came up against
    history: Precedent | None = None  # `None` if no earlier run says anything of it
    summary_lines: list[str] = []
    advice_steps: list[AdviceStep] = []
    leading_share: str | None = None  # the one that the contributors make up
    rerun: str | None = None  # the command that runs the victim without the other tests

    def __post_init__(self) -> None:
        """An earlier release's report has only the paragraphs."""
        self.describe(*self.summary_lines or [self.summary])
        self.advise(*self.advice_steps or [AdviceStep(self.advice)])

    def describe(self, *lines: str) -> None:
        self.summary_lines = [each for each in lines if each]
        self.summary = " ".join(self.summary_lines)

    def add_to_summary(self, *lines: str) -> None:
        self.describe(*self.summary_lines, *lines)

    def advise(self, *steps: AdviceStep | str) -> None:
        given = (AdviceStep(each) if isinstance(each, str) else each for each in steps)
        self.advice_steps = sorted((each for each in given if each.text), key=lambda each: each.purpose != "today")
        self.advice = " ".join(part for it in self.advice_steps for part in (it.text, it.detail, it.command) if part)

    def add_advice(self, *steps: AdviceStep | str) -> None:
        self.advise(*self.advice_steps, *steps)

    @property
    def rank(self) -> tuple[bool, int]:
        """The most important sorts first."""
        return self.severity != "error", importance_of(self.kind)

    @property
    def is_for_lack_of_memory(self) -> bool:
        """Of RAM or a GPU's. The memory guard steps in just before."""
        is_of_a_guard = (self.kind, self.severity) == ("over_budget", "error")
        return is_of_a_guard or bool(kind_of(self.kind).ran_out_of)


def shortlist(findings: list[Finding]) -> list[Finding]:
    """In order of importance. The first of each kind and cause is always kept, since a gate may ask for it."""
    ranked = sorted(findings, key=lambda each: each.rank)
    firsts = {id(each) for each in {(each.kind, each.cause): each for each in reversed(ranked)}.values()}
    others = [id(each) for each in ranked if id(each) not in firsts][: max(0, MAX_FINDINGS - len(firsts))]
    return [each for each in ranked if id(each) in firsts or id(each) in others]


class AllocatorUse(Struct, gc=False):
    name: str
    allocated_bytes: int  # these two at the test's end
    reserved_bytes: int
    peak_bytes: int
    peak_bound: Literal["lower", "upper"] | None  # `None` if the peak is exact
    growth_bytes: int
    retained_bytes: int | None
    retries: int | None
    ooms: int | None
    heaviest_subtest: str | None


class GpuUse(Struct, gc=False):
    device: str
    peak_bytes: int | None
    allocators: list[AllocatorUse]


class AttemptResult(Struct, gc=False):
    id: str
    outcome: Outcome
    duration_seconds: float | None
    cpu_seconds: float | None
    peak_memory_bytes: int | None
    memory_growth_bytes: int | None
    retained_memory_bytes: int | None
    peak_exact: bool
    gpu_peak_bytes: int | None
    worker: str
    gpus: tuple[GpuUse, ...] = ()
    shared_with: tuple[str, ...] = ()  # some of the tests that were in its process too; its peak is theirs as well
    at_seconds: float | None = None  # when it began, since the job started
    # The parts of its time and growth that went to shared fixtures and first imports:
    shared_seconds: float = 0.0
    shared_memory_bytes: int = 0

    @property
    def weight(self) -> int:
        """Its own growth, in RAM and on GPUs together."""
        on_gpus = self.allocator_total("growth_bytes") if self.gpus else None
        own = max(0, (self.memory_growth_bytes or 0) - self.shared_memory_bytes)
        return own + (self.gpu_peak_bytes or 0 if on_gpus is None else on_gpus)

    @property
    def gpu_peak_is_exact(self) -> bool:
        return not any(each.peak_bound for gpu in self.gpus for each in gpu.allocators)

    @property
    def gpu_growth_at_most(self) -> int | None:
        uses = [each for gpu in self.gpus for each in gpu.allocators]
        if not uses or any(each.peak_bound == "lower" for each in uses):
            return None
        most = (it.peak_bytes - it.allocated_bytes + (it.retained_bytes or 0) for it in uses if it.peak_bound)
        return sum(most) + sum(each.growth_bytes for each in uses if not each.peak_bound)

    def allocator_total(self, figure: Literal["growth_bytes", "retained_bytes"]) -> int | None:
        """Over all devices."""
        amounts = [getattr(each, figure) for gpu in self.gpus for each in gpu.allocators]
        return sum(amounts) if amounts and None not in amounts else None


class SharedUse(Struct):
    """What a shared fixture or a first import took, in whichever test came first."""

    type: Literal["fixture", "import"]
    name: str  # of the fixture or the module
    memory_growth_bytes: int
    retained_memory_bytes: int
    duration_seconds: float
    scope: str | None = None  # for how long a worker keeps it; `None` for an import before the tests


class Event(Struct):
    """Something that a guard, a budget or --fit did to a test."""

    type: Literal["guard", "budget", "fit"]
    test: str
    measure: str
    worker: str
    at_seconds: float | None
    seconds: float = 0.0  # for which --fit held it
    # Only for a budget, in bytes or seconds:
    taken: float | UnsetType = UNSET
    limit: float | UnsetType = UNSET


class ProcessUse(Struct):
    name: str
    pid: int
    peak_memory_bytes: int  # as sampled
    cpu_seconds: float
    duration_seconds: float
    started_by: str | None  # the test or fixture, or else its parent's name


class GpuHolder(Struct):
    pid: int
    name: str | None
    memory_bytes: int | None
    job_id: str | None
    test: str | None


class GpuSummary(Struct):
    device: str
    name: str
    pci: str | None
    capacity_bytes: int | None
    used_at_start_bytes: int | None
    held_at_start: list[GpuHolder]


class StepSummary(Struct):
    name: str
    exit_code: int | None


class JobSummary(Struct):
    id: str
    name: str
    status: JobStatus
    exit_code: int | None
    started_at: str | None  # these two are unknown only for a log without times
    duration_seconds: float | None
    cpu_seconds: float | None
    peak_memory_bytes: int | None
    memory_limit_bytes: int | None
    gpu_peak_bytes: int | None
    steps: list[StepSummary]
    runner: str
    repository: str | None
    run_url: str | None
    commit: str | None
    branch: str | None
    on_default_branch: bool | None = None


class SampleGap(Struct):
    from_seconds: float  # since the job started
    to_seconds: float


class Stall(Struct, frozen=True):
    worker: str | None  # `None` where no test is known, and the job as a whole has stood still
    test: str | None
    phase: str | None
    seconds: float
    cause: str
    location: str | None
    stack: str | None


class Curve(Struct):
    """Each value lasts until the next. Where there were too many, the highest and lowest of each stretch are kept."""

    chart: Literal["cpu", "memory", "gpu"]
    name: str
    device: str | None
    seconds: list[float]  # since the job started
    values: list[float]  # cores or bytes


class BudgetCheck(Struct):
    problems: list[str]  # why some were not applied
    unmatched: list[str]  # the patterns that no test of this job has
    measures: list[str] = []  # that were checked for some test


class Change(Struct):
    type: Subject
    name: str
    measure: Measure
    before: int | float | None  # `None` for something new
    after: int | float


class Diff(Struct):
    """What `civitals diff` shows."""

    changes: list[Change]
    base: JobSummary
    new: JobSummary
    notes: list[str]


class Report(Struct, kw_only=True):
    format: int = 1
    job: JobSummary
    findings: list[Finding]
    tests: list[AttemptResult]  # only the heaviest, if there is `packed`
    shared: list[SharedUse] | None = None  # the heaviest, like the next; a log or an earlier release has none
    processes: list[ProcessUse] = []
    gpus: list[GpuSummary] = []
    gaps: list[SampleGap] = []
    stalls: list[Stall] = []  # while it runs
    sources: dict[str, str]  # "ok", or why it gave nothing
    notes: list[str]
    incomplete: bool = False  # a check failed or evidence is missing, so no finding doesn't mean no trouble
    framework: str | UnsetType = UNSET  # of its tests
    events: list[Event] | UnsetType = UNSET  # only if there were some
    budgets: BudgetCheck | UnsetType = UNSET  # only if the project has some
    baseline: Diff | UnsetType = UNSET  # only with --baseline
    packed: AllTests | UnsetType = UNSET  # in a large job's verdict; `report_tests.py` reads it. Not part of the JSON
    curves: list[Curve] | UnsetType = UNSET  # for the HTML page, and not part of the JSON
