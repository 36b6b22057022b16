"""What a suite needs of RAM or of a GPU, with any number of workers and its tests in any order.

`plan`, `--fit` and the verdicts' advice all count workers with this.
"""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

from civitals.monitor.model.history import Figures, Run
from civitals.monitor.model.report import SharedUse
from civitals.monitor.model.units import MIB

MOST_WORKERS = 256
_OF_A_WORKER = 4 * MIB  # what xdist adds to pytest
_OF_CIVITALS, _OF_CIVITALS_A_TEST, _OF_A_PACKED_TEST, _UNPACKED_TESTS = 40 * MIB, 3300, 250, 5000
LASTING_SCOPES = ("session", "package")


class Demand(NamedTuple):
    extras: list[int]  # what the heaviest tests need while they run, the largest first
    fixed: int = 0  # outside the workers
    per_worker: int = 0  # imports and shared fixtures
    left: int = 0  # the most that tests had left behind in one worker
    left_in_all: int = 0
    workers_seen: int = 1
    to_share_out: tuple[int, int] = (0, 0)  # what a controller adds, and each of its workers

    def peak(self, workers: int, at_once: int | None = None) -> int:
        """A cache fills up in each worker, while fewer workers would each get more of a leak."""
        left = min(max(workers, self.workers_seen) * self.left, workers * self.left + self.left_in_all)
        controller, of_each = self.to_share_out if workers > 1 else (0, 0)
        tests = sum(self.extras[: at_once or workers])
        return self.fixed + controller + workers * (self.per_worker + of_each) + left + tests

    def most_workers(self, capacity: int, at_most: int = MOST_WORKERS, at_once: int | None = None) -> int:
        """0 if not even one fits. With `at_once`, only so many heavy tests run together."""
        return next((each for each in range(at_most, 0, -1) if self.peak(each, at_once) <= capacity), 0)


class Need(NamedTuple):
    """Of one test, over several runs."""

    memory: int
    kept: int
    gpu_memory: int
    seconds: float
    is_complete: bool  # or it has never got to its end, and may need far more


def needs_of(runs: list[Run]) -> dict[str, Need]:
    seen: dict[str, list[Figures]] = {}
    for run in runs:
        for name, figures in run.tests.items():
            seen.setdefault(name, []).append(figures)
    return {name: _need(each) for name, each in seen.items()}


def _need(seen: list[Figures]) -> Need:
    """A GPU figure is often known only between two bounds."""
    passed = [each for each in seen if each.outcome == "passed"]
    at_most = min((each.gpu_growth_at_most for each in passed if each.gpu_growth_at_most is not None), default=0)
    at_least = max((each.gpu_peak if each.gpu_growth is None else each.gpu_growth) or 0 for each in seen)
    return Need(
        max(each.growth or 0 for each in seen),
        max(each.retained or 0 for each in seen),
        max(at_least, at_most),
        max(each.seconds or 0 for each in seen),
        bool(passed) or not any(each.was_cut_short for each in seen),
    )


def shared_of(runs: list[Run]) -> list[SharedUse]:
    """Each by the run in which it took most."""
    uses = sorted((each for run in runs for each in run.shared or ()), key=lambda each: each.memory_growth_bytes)
    return list({(each.type, each.name): each for each in uses}.values())


def room_for_civitals(tests: int) -> int:
    """`run` is under the job's limit too, though reports leave it out of their peaks."""
    return _OF_CIVITALS + min(tests, _UNPACKED_TESTS) * _OF_CIVITALS_A_TEST + tests * _OF_A_PACKED_TEST


def memory_demand(runs: list[Run], needs: dict[str, Need]) -> Demand:
    highest = max((each for run in runs for each in _levels(run)), default=0)
    start, shared = max(each.start_level or 0 for each in runs), shared_of(runs)
    per_worker = start + sum(each.retained_memory_bytes for each in shared if each.scope in LASTING_SCOPES)
    for scope in ("module", "class"):  # one of each can be alive beside all the lasting ones
        per_worker += max((each.retained_memory_bytes for each in shared if each.scope == scope), default=0)
    demand = Demand(
        heapq.nlargest(MOST_WORKERS, (max(0, each.memory - each.kept) for each in needs.values())),
        per_worker=per_worker,
        left=max(0, highest - per_worker),
        left_in_all=sum(each.kept for each in needs.values()),
        workers_seen=max(1, *(each.workers for each in runs)),
        to_share_out=(start, _OF_A_WORKER * bool(start)),  # a controller imports conftest.py, and so may be as large
    )
    return demand._replace(fixed=max(_beyond_the_tests(each, demand) for each in runs))


def with_all_imports(runs: list[Run]) -> int:
    """What any worker may come to hold, whichever tests it runs."""
    late = (each.retained_memory_bytes for each in shared_of(runs) if each.type == "import" and each.scope)
    return max(each.start_level or 0 for each in runs) + sum(late)


def _levels(run: Run) -> Iterator[int]:
    """What each test's process held after it."""
    for each in run.tests.values():
        if each.peak is not None and each.growth is not None:
            yield each.peak - each.growth + min(each.growth, each.retained or 0)


def _beyond_the_tests(run: Run, demand: Demand) -> int:
    """A service, say."""
    of_the_tests = max((each.peak or 0 for each in run.tests.values()), default=0)
    return max(0, (run.job.peak_memory_bytes or 0) - (demand.peak(run.workers) if run.workers > 1 else of_the_tests))


def gpu_demand(runs: list[Run], needs: dict[str, Need]) -> Demand | None:
    """A worker's allocator keeps what its heaviest test took, so those tests add up even if they never meet."""
    highest = max((each.gpu_peak or 0 for run in runs for each in run.tests.values()), default=0)
    if not highest:
        return None
    extras = heapq.nlargest(MOST_WORKERS, (each.gpu_memory for each in needs.values()))
    return Demand(extras, per_worker=max(gpu_context(runs), highest - extras[0]))


def gpu_context(runs: list[Run]) -> int:
    """The least that a worker has held on a GPU beside its test's own."""
    on_gpus = (each for run in runs for each in run.tests.values() if each.gpu_peak and each.gpu_growth is not None)
    beside = ((each.gpu_peak or 0) - (each.gpu_growth or 0) for each in on_gpus)
    return min((each for each in beside if each > 0), default=0)
