"""How long a suite takes with some number of workers or shards, by playing pytest-xdist's scheduling through."""

import heapq
from collections import deque
from statistics import median
from typing import NamedTuple

from civitals.monitor.history.demand import LASTING_SCOPES
from civitals.monitor.history.run_summary import most_at_once
from civitals.monitor.model.report import Report

# What xdist adds, as measured on an ordinary machine:
_TO_START_WORKERS, _A_TEST_IN_ITS_WORKER, _A_TEST_IN_THE_CONTROLLER = 0.7, 0.0006, 0.0008
_SLOW_TEST = 0.1


class Timing(NamedTuple):
    tests: dict[str, float]  # in their order, without what each worker does once
    cpu_share: float  # the cores that a running test keeps busy
    before: float
    after: float
    each_worker: float  # session fixtures and first imports
    between: float  # two tests
    was_parallel: bool

    def seconds(self, workers: int, cores: float, tests: list[float] | None = None) -> float:
        tests = [*self.tests.values()] if tests is None else tests
        change = (workers > 1) - self.was_parallel
        between = max(0.0, self.between + change * _A_TEST_IN_ITS_WORKER)
        work = [each + between for each in tests]
        cpu = self.cpu_share * (sum(work) + workers * self.each_worker)
        cpu += len(tests) * _A_TEST_IN_THE_CONTROLLER * (workers > 1)
        start = max(self.before / 2, self.before + change * _TO_START_WORKERS) * max(1, workers / cores)
        return start + max(self.each_worker + _longest_worker(work, workers), cpu / cores) + self.after

    def seconds_in_shards(self, shards: int, workers: int, cores: float) -> float:
        """The slowest, as pytest-split's least_duration deals the tests out."""
        order, loads = [*self.tests.values()], [(0.0, each, list[int]()) for each in range(shards)]
        for index in sorted(range(len(order)), key=order.__getitem__, reverse=True):
            load, number, its = loads[0]
            its.append(index)
            heapq.heapreplace(loads, (load + order[index], number, its))
        return max(self.seconds(workers, cores, [order[each] for each in sorted(its)]) for _, _, its in loads)


def timing_of(reports: list[Report]) -> Timing:
    """The fullest gives the order. Where several have a test, its median counts."""
    fullest = max(reports, key=lambda each: len(each.tests))
    seen: dict[str, list[float]] = {}
    for test in (each for report in (fullest, *(it for it in reports if it is not fullest)) for each in report.tests):
        seen.setdefault(test.id, []).append(max(0.0, (test.duration_seconds or 0) - test.shared_seconds))
    tests, workers = fullest.tests, max(1, most_at_once(fullest.tests))
    spans: dict[str, tuple[float, float]] = {}
    for test in tests:
        start = test.at_seconds or 0
        spans[test.worker] = spans.get(test.worker, (start,))[0], start + (test.duration_seconds or 0)
    busy, shared = sum(each.duration_seconds or 0 for each in tests), sum(each.shared_seconds for each in tests)
    lasting = sum(each.duration_seconds for each in fullest.shared or () if each.scope in LASTING_SCOPES)
    lasting = min(lasting, shared / workers)
    idle = max(0.0, sum(end - start for start, end in spans.values()) - busy) + shared - lasting * workers
    timed = [each for each in tests if each.cpu_seconds is not None]
    return Timing(
        {name: median(each) for name, each in seen.items()},
        sum(each.cpu_seconds or 0 for each in timed) / (sum(each.duration_seconds or 0 for each in timed) or 1) or 1.0,
        min(start for start, _ in spans.values()),
        max(0.0, (fullest.job.duration_seconds or 0) - max(end for _, end in spans.values())),
        lasting,
        idle / len(tests),
        workers > 1,
    )


def _longest_worker(tests: list[float], workers: int) -> float:
    """xdist hands tests out in runs that get shorter as fewer are left, so slow neighbours often share a worker."""
    if workers == 1 or len(tests) < 2 * workers:
        return max(sum(tests[each::workers]) for each in range(workers))
    left, first = deque(tests), max(2, len(tests) // workers // 4)
    queues = [deque(left.popleft() for _ in range(first)) for _ in range(workers)]
    ends, now = sorted((queue[0], each) for each, queue in enumerate(queues)), 0.0
    while ends:
        now, worker = heapq.heappop(ends)
        queue, share = queues[worker], len(left) // workers
        was_slow = queue.popleft() >= _SLOW_TEST
        if len(queue) < max(2, share // 4) and not (was_slow and len(queue) >= 2):
            queue += [left.popleft() for _ in range(min(len(left), max(2, share // 2) - len(queue)))]
        if queue:
            heapq.heappush(ends, (now + queue[0], worker))
    return now
