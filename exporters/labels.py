"""What the log, the Markdown, the annotations, the page and the dashboards call things."""

from typing import NamedTuple

from civitals.monitor.model.report import Finding
from civitals.monitor.model.verdict_sections import SECTIONS as SECTIONS


class Column(NamedTuple):
    title: str
    meaning: str


# A test's part in a finding:
ROLES = {"victim": "Test hit", "contributor": "Caused by"}
BADGES = {"victim": "hit", "contributor": "cause"}
# A test's figures:
COLUMNS = {
    "growth": Column("Growth", "The most memory that it added while it ran"),
    "retained": Column("Left behind", "Memory that it had not freed when it ended"),
    "peak": Column("Peak", "The most memory that its process and that one's children held"),
    "gpu_growth": Column("GPU growth", "The most GPU memory that it added while it ran"),
    "gpu_retained": Column("GPU left behind", "GPU memory that it had not freed when it ended"),
    "gpu_peak": Column("GPU peak", "The most GPU memory that its process held"),
    "time": Column("Time", "From setup to teardown"),
    "cpu": Column("CPU", "CPU time, its children's included"),
}

_SHARES = {
    "test": "This test",
    "leak": "Left by earlier tests",
    "fixture": "Fixtures",
    "background": "Left running by earlier tests",
    "harness": "Test runner and imports",
    "parallelism": "Running at the same time",
    "neighbour": "Outside this job",
    "service": "The service",
    "cache": "Cached, but not in use",
    "fragmentation": "Free, but in pieces",
    "cap": "Withheld by a cap",
    "unexplained": "Owner unknown",
    "stalled": "Stuck",
    "tests": "Running tests",
    "before": "Before that",
}
_HOLDERS = {"harness": "test runner"}
_SOURCES = {
    "marks": "the tests' starts and ends",
    "host": "the machine's counters",
    "kernel_log": "the kernel log",
    "journal": "the journal",
    "nvidia": "NVIDIA GPUs",
    "amd": "AMD GPUs",
    "exits": "exit codes",
    "discovery": "new jobs",
    "spool": "the tests of steps without `run`",
}

_WHO_HAD_IT = {
    "test": "it needed too much",
    "leak": "earlier tests never freed theirs",
    "fixture": "a fixture holds too much",
    "background": "an earlier test left something running",
    "harness": "imports or the test runner took too much",
    "parallelism": "too much ran at once",
    "neighbour": "something outside this job took it",
    "service": "a service reached its own limit",
    "cache": "an allocator kept unused memory for itself",
    "fragmentation": "the free memory was in pieces",
    "cap": "a per-process cap was reached",
}
_WHAT_IT_DID = {
    "blocked": "stuck waiting",
    "busy": "stuck in a loop, or very slow",
    "starved": "short of CPU or memory",
    "progressing": "the tests were still making progress",
}
_RESOURCES = {
    "memory": "memory",
    "gpu_memory": "GPU memory",
    "retained": "memory left behind",
    "time": "time",
    "descriptors": "file descriptors",
    "threads": "threads",
    "processes": "processes",
    "pids": "threads and processes",
    "disk": "disk space",
    "inodes": "inodes",
    "shm": "shared memory",
}
# Each kind's own title, how to put a cause in it, and the words for its causes.
_TITLES: dict[str, tuple[str, str, dict[str, str]]] = {
    "runner_lost": ("The machine went down", "{title}: {cause}", {"memory": "it was out of memory"}),
    "oom_kill": ("Killed for lack of memory", "{title}: {cause}", _WHO_HAD_IT),
    "gpu_fault": (
        "GPU fault",
        "{title}: {cause}",
        {
            "xid": "the driver reported an error",
            "device_lost": "the device stopped answering",
            "context": "a kernel failed and broke its process",
        },
    ),
    "gpu_oom": ("Out of GPU memory", "{title}: {cause}", _WHO_HAD_IT),
    "alloc_failure": ("Out of memory", "{title}: {cause}", _WHO_HAD_IT),
    "exhausted": ("A resource ran out", "Out of {cause}", _RESOURCES),
    "crash": ("Crashed", "{cause}", {"signal": "Crashed with a signal"}),
    "killed": ("Killed", "{cause}", {"signal": "Killed by a signal"}),
    "timeout": ("Timed out", "{title}: {cause}", _WHAT_IT_DID),
    "interrupted": ("Stopped from outside", "{title}: {cause}", _WHAT_IT_DID),
    "over_budget": ("Over budget", "{title}: {cause}", _RESOURCES),
    "near_limit": ("Close to a limit", "Close to running out of {cause}", _RESOURCES),
    "regression": ("Worse than in earlier runs", "Takes more {cause} than in earlier runs", _RESOURCES),
    "allocator_pressure": (
        "GPU memory is tight",
        "{title}: {cause}",
        {**_WHO_HAD_IT, "retries": "the allocator had to retry"},
    ),
    "leak": ("Leak", "{title}: {cause} left behind", _RESOURCES),
}


def title(kind: str, cause: str) -> str:
    """A later version's report may have a kind or a cause that this version lacks."""
    name, form, causes = _TITLES.get(kind) or (_words(kind).capitalize(), "", {})
    if cause in causes:
        return form.format(title=name, cause=causes[cause])
    return f"{name}: {'cause unknown' if cause == 'unknown' else _words(cause)}"


def column_titles(*names: str) -> list[str]:
    return [COLUMNS[each].title for each in names]


def stall_label(cause: str) -> str:
    return _WHAT_IT_DID.get(cause, "cause unknown")


def share_label(share: str, finding: Finding | None = None) -> str:
    """Without figures for each test, the part that is called "test" is a whole process's."""
    if share == "test" and finding:
        owners = [each.type for each in finding.contributors[:1] if finding.leading_share == "test"]
        if not finding.victim or owners not in ([], ["test"]):
            return "The process that was hit"
    return _SHARES.get(share) or _words(share).capitalize()


def contributors_label(finding: Finding) -> str:
    if finding.cause == "progressing" or (finding.kind, finding.cause) == ("near_limit", "time"):
        return SECTIONS["slowest"]
    return SECTIONS["involved" if finding.cause in ("unknown", "starved") else "contributors"]


def source_label(source: str) -> str:
    return _SOURCES.get(source) or _words(source)


def holder_label(holder_type: str) -> str:
    """It goes before a contributor's name."""
    return _HOLDERS.get(holder_type) or _words(holder_type)


def _words(name: str) -> str:
    return name.replace("_", " ")
