"""What each CI provider's module supplies."""

from collections.abc import Callable, Mapping
from typing import NamedTuple


class Description(NamedTuple):
    """An empty string is a variable that isn't set."""

    key: tuple[str, ...]  # the same in all of a job's processes; of no use if a part is missing
    name: str
    runner: str = ""
    repository: str = ""
    run_url: str = ""
    commit: str = ""
    branch: str = ""
    default_branch: str = ""
    is_pull_request: bool = False  # a fork's branch may have any name
    tie_breakers: tuple[str, ...] = ()  # tell apart jobs with one key, but don't reach every process
    time_limit: float | None = None
    started_at: float | None = None  # Unix time


class Provider(NamedTuple):
    name: str
    flags: tuple[str, ...]  # each of its jobs has one of these variables
    describe: Callable[[Mapping[str, str]], Description]
    job_process: str | None = None  # the name of the runner's process that lasts for one job and starts its steps
    has_host_side: bool = True  # a job in a container also has a process outside, as the runner's user
    detached_steps: tuple[str, ...] = ()  # the names of processes that run a step and leave their parent
    hides_failures: bool = False  # a step's topmost process exits with 0 whatever its script did
    repeats_keys: bool = False  # a later job may have the same key and tie-breakers


def number(text: str) -> float | None:
    return (int(text) or None) if text.isascii() and text.isdigit() and len(text) < 10 else None


def link(*parts: str) -> str:
    return "/".join(part.strip("/") for part in parts) if all(parts) else ""
