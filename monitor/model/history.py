"""What is kept of a job for later ones to be compared with, and what such a comparison gives."""

from msgspec import Struct

from civitals.monitor.model.marks import Outcome
from civitals.monitor.model.packed import PackedTests
from civitals.monitor.model.report import Diff, JobSummary, Measure, Precedent, SharedUse, Subject

BASELINE_FILE = "baseline"  # in a step's marks folder
MAX_BASELINE_BYTES = 64 << 20
# Of `Figures`, by measure. Only a budget has `retained`.
FIELD_OF = {"memory": "growth", "gpu_memory": "gpu_growth", "retained": "retained", "time": "seconds"}


class Figures(Struct, array_like=True, frozen=True, gc=False):
    """Of a test's last attempt, without what went to shared fixtures and first imports."""

    outcome: Outcome
    seconds: float | None
    growth: int | None
    peak: int | None
    is_exact: bool
    gpu_growth: int | None
    gpu_peak: int | None
    gpu_is_exact: bool
    retained: int | None = None
    gpu_growth_at_most: int | None = None
    was_cut_short: bool = False  # it was killed, or refused memory


class Trouble(Struct, frozen=True):
    """A finding, by what would be the same if it came again."""

    kind: str
    cause: str
    severity: str
    victim: str | None
    culprit: str | None


class Run(Struct, frozen=True):
    job: JobSummary
    troubles: list[Trouble]
    tests: dict[str, Figures]  # in the order in which they began
    shared: list[SharedUse] | None = None  # an earlier release didn't keep it
    workers: int = 0  # the most tests that ran at once, or 0 if that is not known
    start_level: int | None = None  # the least memory with which a test began
    packed: list[PackedTests] = []  # all the tests of a large run; `tests` then has only those worth comparing
    packed_ids: int = 0  # how many different ones


class Regression(Struct, frozen=True):
    test: str  # or the name of whatever else it is of
    measure: Measure
    now: float
    usual: float
    runs: int  # 0 for a baseline
    on_default_branch: bool
    type: Subject = "test"
    is_new: bool = False


class Comparison(Struct, frozen=True):
    regressions: list[Regression]
    precedents: list[tuple[Trouble, Precedent]]
    baseline: Diff | None = None


# What `civitals history` shows. Its JSON form is public.


class Occurrence(Struct):
    """Of one test, in one job."""

    job: JobSummary
    test: str
    outcome: Outcome
    duration_seconds: float | None
    memory_growth_bytes: int | None
    peak_memory_bytes: int | None
    gpu_peak_bytes: int | None
    findings: list[Trouble]


class Recurrence(Struct):
    """Of one finding, in the jobs of one name."""

    latest: JobSummary
    finding: Trouble
    times: int
    runs: int
    labels: list[str]


class History(Struct):
    tests: list[Occurrence] = []
    findings: list[Recurrence] = []
    notes: list[str] = []
