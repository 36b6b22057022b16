"""What the page's script draws."""

from collections.abc import Iterator
from itertools import islice

import msgspec

from civitals.exporters import labels
from civitals.exporters.escaping import visible
from civitals.exporters.html.badges import EVENTS, Badge, Badges
from civitals.monitor.model.report import AttemptResult, Report
from civitals.monitor.model.report_tests import each_test

_MAX_LANES = 48
_TESTS_IN_A_PIECE = 500


def data_of(report: Report) -> Iterator[bytes]:
    """One JSON object, in pieces."""
    rows, tests, separator = _Rows(report), each_test(report), b""
    yield b'{"tests":['
    while piece := [rows.of(test) for test in islice(tests, _TESTS_IN_A_PIECE)]:
        yield separator + msgspec.json.encode(piece)[1:-1]
        separator = b","
    yield b"]," + msgspec.json.encode(_all_but_the_tests(report, rows))[1:]


class _Rows:
    """A row gives its worker and its badges by number."""

    def __init__(self, report: Report) -> None:
        self._badges_of = Badges(report).of
        self.badges: dict[tuple[Badge, ...], int] = {}
        self.workers: dict[str, int] = {}
        self.spans: dict[str, tuple[float, float]] = {}  # of each worker

    def of(self, test: AttemptResult) -> tuple[object, ...]:
        """data.js names these."""
        start = test.at_seconds or 0
        first, last = self.spans.get(test.worker, (start, start))
        self.spans[test.worker] = first, max(last, start + (test.duration_seconds or 0))
        row = (
            visible(test.id),
            test.outcome,
            self.badges.setdefault(self._badges_of(test), len(self.badges)),
            self.workers.setdefault(test.worker, len(self.workers)),
            *(test.at_seconds, test.duration_seconds, test.cpu_seconds, int(test.peak_exact)),
            *(test.peak_memory_bytes, test.memory_growth_bytes, test.retained_memory_bytes),
        )
        if not (test.gpus or test.gpu_peak_bytes):
            return row
        growth, retained = test.allocator_total("growth_bytes"), test.allocator_total("retained_bytes")
        return *row, int(test.gpu_peak_is_exact), test.gpu_peak_bytes, growth, retained


def _all_but_the_tests(report: Report, rows: _Rows) -> dict[str, object]:
    lane_names, lanes = _lanes(rows.spans)
    return {
        "seconds": report.job.duration_seconds,
        "limit": report.job.memory_limit_bytes,
        "devices": {each.device: [visible(each.name), each.capacity_bytes] for each in report.gpus},
        "curves": report.curves or [],
        "gaps": [(each.from_seconds, each.to_seconds) for each in report.gaps],
        "findings": [
            (each.at_seconds, each.severity, visible(labels.title(each.kind, each.cause)), visible(each.victim or ""))
            for each in report.findings
        ],
        "events": [
            (each.type, visible(each.test), lanes[each.worker], each.at_seconds, each.seconds)
            for each in report.events or ()
            if each.worker in lanes and each.at_seconds is not None
        ],
        "lanes": lane_names,
        "workers": [(visible(name), lanes[name]) for name in rows.workers],
        "badges": [[(role, visible(text)) for role, text in each] for each in rows.badges],
        "labels": {"columns": labels.COLUMNS, "events": EVENTS},
    }


def _lanes(spans: dict[str, tuple[float, float]]) -> tuple[list[str], dict[str, int]]:
    """Their names, and each worker's. A driver may start thousands of workers, so those that take turns share one."""
    if len(spans) <= _MAX_LANES // 3:
        workers = sorted(spans, key=lambda name: (len(name), name))
        return [*map(visible, workers)], {name: lane for lane, name in enumerate(workers)}
    ends: list[float] = []
    lanes = {}
    for worker, (first, last) in spans.items():
        free = (lane for lane, end in enumerate(ends) if end <= first)
        lane = lanes[worker] = next(free, min(len(ends), _MAX_LANES - 1))
        ends[lane : lane + 1] = [last]
    return [f"slot {lane + 1}" for lane in range(len(ends))], lanes
