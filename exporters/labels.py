"""What the log, the Markdown, the annotations, the page and the dashboards call things."""

from typing import NamedTuple


class Column(NamedTuple):
    title: str
    meaning: str


# The parts of a finding:
SECTIONS = {
    "advice": "What to do",
    "shares": "Who held what",
    "contributors": "Caused by",
    "slowest": "Slowest tests",  # the contributors, where nothing was stuck
    "suspects": "One of these",
    "evidence": "Evidence",
    "stack": "Stack",
    "history": "History",
}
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
    "cache": "Freed, but still cached",
    "fragmentation": "Free, but in pieces",
    "cap": "Withheld by a cap",
    "unexplained": "Owner unknown",
    "stalled": "Stuck",
    "tests": "Running tests",
    "before": "Before that",
}
_HOLDERS = {"harness": "test runner"}

_WHO_HAD_IT = {
    "test": "it needs too much by itself",
    "leak": "earlier tests never freed theirs",
    "fixture": "a fixture holds too much",
    "background": "an earlier test left something running",
    "harness": "imports or the test runner took too much",
    "parallelism": "too much ran at once",
    "neighbour": "something outside this job took it",
    "service": "a service reached its own limit",
    "cache": "freed memory was still cached",
    "fragmentation": "the free memory was in pieces",
    "cap": "a per-process cap was reached",
}
_WHAT_IT_DID = {
    "blocked": "stuck waiting",
    "busy": "stuck in a loop, or very slow",
    "starved": "short of CPU or memory",
    "progressing": "the tests needed more time",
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


def share_label(share: str) -> str:
    return _SHARES.get(share) or _words(share).capitalize()


def holder_label(holder_type: str) -> str:
    """It goes before a contributor's name."""
    return _HOLDERS.get(holder_type) or _words(holder_type)


def _words(name: str) -> str:
    return name.replace("_", " ")
