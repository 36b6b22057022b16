"""What `civitals why` asks of its probe, hears from it, and answers."""

from typing import Literal

from msgspec import Struct

from civitals.monitor.model.kinds import kind_of
from civitals.monitor.model.marks import Outcome
from civitals.monitor.model.report import Finding

Measure = Literal["memory", "gpu_memory", "descriptors", "threads", "processes", "time"]
# What is measured: all that earlier tests left, one test's peak, or what one fixture or import keeps.
Moment = Literal["retained", "peak", "fixture", "import"]

SECONDS_BLOCKED = 30.0  # after which a rerun that only waits has hung again
_OF_A_CAUSE: dict[str, Measure] = {
    **{each: each for each in ("memory", "gpu_memory", "descriptors", "threads", "processes", "time")},
    "retained": "memory",
    "pids": "threads",
}
_IN_ONE_PROCESS = ("test", "leak", "fixture", "harness", "background", "unknown")


def measure_of(finding: Finding) -> Measure | None:
    """`None` if rerunning some tests in one process would show nothing more."""
    kind, names_a_test = kind_of(finding.kind), bool(finding.victim or finding.suspects)
    if kind.status in ("timed_out", "interrupted"):
        is_a_hang = finding.cause in ("blocked", "busy", "unknown")
        return "time" if is_a_hang and (finding.victim or (finding.phase == "exit" and finding.contributors)) else None
    if not (names_a_test or any(each.type in ("test", "fixture", "harness") for each in finding.contributors)):
        return None
    if not kind.cause_is_resource:
        return kind.ran_out_of if finding.cause in _IN_ONE_PROCESS else None
    if finding.shares and finding.unit != "seconds" and next(iter(finding.shares)) not in _IN_ONE_PROCESS:
        return None
    return None if (finding.kind, finding.cause) == ("near_limit", "time") else _OF_A_CAUSE.get(finding.cause)


class Request(Struct):
    """One rerun."""

    tests: list[str]
    required: list[list[str]]  # one of each list has to be there
    measured: list[str]  # it begins to measure at the first of these
    victim: str | None
    measure: Measure
    moment: Moment
    threshold: float  # this much means that the finding has come back
    enough: int  # at this much it stops the test
    addresses: int = 0  # so much address space counts as retained, even if it is never touched
    subject: str = ""  # the fixture, module or file
    is_before_tests: bool = False
    imports: list[str] = []
    collects_all: bool = False
    left_out: list[str] | None = None  # the shared fixtures that don't count; `None` for all but the subject
    is_a_hang: bool = False  # so shared fixtures' time counts too
    lists_tests: bool = False  # and runs none
    tracer: Literal["", "tracemalloc", "memray"] = ""
    frames: int = 0
    root: str = ""
    why_pid: int = 0


class Site(Struct):
    file: str
    line: int
    function: str
    amount: int | float
    stack: list[str]  # innermost first


class Holder(Struct):
    path: str  # in angle brackets where there is none to type
    amount: int
    type: str = ""
    way: str = ""  # how it holds on, where that isn't plain
    detail: str = ""  # the name of that variable, function or fixture
    largest_part: str = ""


class Trial(Struct):
    """What one test session showed."""

    pid: int = 0
    framework: str = ""
    test: str = ""  # that is running, or the file that is being collected
    since: float = 0.0
    done: int = 0
    tests: list[str] = []
    missing: list[str] = []
    uncollected: str = ""  # a file that could not be imported
    collected: list[str] = []
    command: list[str] = []
    root: str = ""  # the folder in which that command has to look for the tests
    outcomes: dict[str, Outcome] = {}
    began_at: float | None = None
    measured_at: float | None = None
    is_over: bool = False
    was_stopped: bool = False  # since it took too much
    was_refused: bool = False
    problem: str = ""
    amount: int | float = 0
    resident: int | None = None  # the most of it that can have been in RAM
    unseen: int = 0  # taken by C code
    unplaced: int = 0  # by no line of the project's
    has_memray: bool = False
    sites: list[Site] = []
    holders: list[Holder] = []
    # `why` adds these from outside:
    was_short_of_memory: bool = False  # the machine was, and that is why it was stopped
    in_children: int = 0
    stacks: str | None = None
    ran_out_of_time: bool = False


class Answer(Struct, kw_only=True):
    """Its JSON form is public."""

    reproduced: bool | None  # `None` if there is no telling
    summary: str
    tests: list[str] = []
    sites: list[Site] = []
    holders: list[Holder] = []
    measure: Measure | None = None
    amount: int | float | None = None
    stacks: str | None = None
    command: str | None = None  # only printed, since its arguments may hold secrets
    notes: list[str] = []
