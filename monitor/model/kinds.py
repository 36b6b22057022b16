"""The kinds of finding. Other code asks a kind for a property, and keeps no lists of its own."""

from typing import Literal, NamedTuple

JobStatus = Literal["running", "passed", "failed", "timed_out", "interrupted", "lost", "finished"]


class Kind(NamedTuple):
    name: str
    causes: tuple[str, ...]  # any kind may also have the cause "unknown"
    status: JobStatus | None = None  # it cuts the job short, which then has this status
    is_fatal: bool = False  # the job has failed, even if its exit code was never seen
    is_death: bool = False  # it says only that a process died, and any other kind says why
    is_advisory: bool = False  # as a warning, it never explains a failed job
    is_of_one_test: bool = False  # a later victim is a finding of its own
    can_be_printed: bool = False  # a test's own output may be the evidence
    ran_out_of: Literal["memory", "gpu_memory"] | None = None
    cause_is_resource: bool = False  # and not a share of one
    causes_are_unrelated: bool = False  # another cause in a later job is another finding


_MEMORY = ("test", "leak", "fixture", "background", "harness", "parallelism", "neighbour")
_TIME = ("blocked", "busy", "starved", "progressing")
_LEAKED = ("memory", "gpu_memory", "descriptors", "threads", "processes", "disk", "shm")
_USED_UP = ("disk", "inodes", "shm", "descriptors", "pids")
_MOST_IMPORTANT_FIRST = (
    Kind("runner_lost", ("memory",), status="lost", ran_out_of="memory"),
    Kind("oom_kill", (*_MEMORY, "service"), is_fatal=True, ran_out_of="memory"),
    Kind("gpu_fault", ("xid", "device_lost", "context"), can_be_printed=True, causes_are_unrelated=True),
    Kind("gpu_oom", (*_MEMORY, "cache", "fragmentation", "cap"), can_be_printed=True, ran_out_of="gpu_memory"),
    Kind("alloc_failure", _MEMORY, can_be_printed=True, ran_out_of="memory"),
    Kind("exhausted", _USED_UP, is_fatal=True, can_be_printed=True, cause_is_resource=True),
    Kind("crash", ("signal",), is_fatal=True, is_death=True, is_of_one_test=True, can_be_printed=True),
    Kind("killed", ("signal",), is_fatal=True, is_death=True, is_of_one_test=True, can_be_printed=True),
    Kind("timeout", _TIME, status="timed_out", is_of_one_test=True, can_be_printed=True),
    Kind("interrupted", _TIME, status="interrupted"),
    Kind("over_budget", ("memory", "gpu_memory", "retained", "time"), is_advisory=True, cause_is_resource=True),
    Kind("near_limit", ("memory", "gpu_memory", "time"), is_advisory=True, cause_is_resource=True),
    Kind("regression", ("memory", "gpu_memory", "time"), is_advisory=True, cause_is_resource=True),
    Kind("allocator_pressure", ("retries", "cache", "fragmentation"), is_advisory=True, causes_are_unrelated=True),
    Kind("leak", _LEAKED, is_advisory=True, cause_is_resource=True),
)
KINDS = {each.name: each for each in _MOST_IMPORTANT_FIRST}


def kind_of(name: str) -> Kind:
    """A later version's report or history may have one that this version lacks."""
    return KINDS.get(name) or Kind(name, ())


def importance_of(name: str) -> int:
    """The most important is 0."""
    return [*KINDS, name].index(name)
