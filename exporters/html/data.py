"""What the page's script draws."""

from civitals.exporters.escaping import visible
from civitals.monitor.model.blame import contributing_tests
from civitals.monitor.model.case_ids import family
from civitals.monitor.model.report import AttemptResult, Report

_MAX_LANES = 48


def data_of(report: Report) -> dict[str, object]:
    lane_names, lanes = _lanes(report.tests)
    errors = [each for each in report.findings if each.severity == "error"] or report.findings
    victims = {name for each in report.findings for name in (each.victim, *each.suspects)}
    culprits = {name for each in errors for name in contributing_tests(each)}

    def role(test: AttemptResult) -> str:
        is_culprit = culprits and (test.id in culprits or family(test.id) in culprits)
        return "victim" if test.id in victims else "contributor" if is_culprit else ""

    return {
        "seconds": report.job.duration_seconds,
        "limit": report.job.memory_limit_bytes,
        "devices": {each.device: [visible(each.name), each.capacity_bytes] for each in report.gpus},
        "curves": report.curves or [],
        "gaps": [(each.from_seconds, each.to_seconds) for each in report.gaps],
        "findings": [
            (each.at_seconds, each.severity, visible(f"{each.kind}/{each.cause}")) for each in report.findings
        ],
        "events": [
            (each.type, visible(each.test), visible(each.measure), lanes[each.worker], each.at_seconds, each.seconds)
            for each in report.events or ()
            if each.worker in lanes and each.at_seconds is not None
        ],
        "lanes": lane_names,
        # start.js names these.
        "tests": [
            (
                *(visible(test.id), test.outcome, role(test), lanes[test.worker], visible(test.worker)),
                *(test.at_seconds, test.duration_seconds, test.cpu_seconds, test.peak_exact, test.peak_memory_bytes),
                *(test.memory_growth_bytes, test.retained_memory_bytes, test.gpu_peak_bytes),
                test.allocator_total("growth_bytes") if test.gpus else None,
            )
            for test in report.tests
        ],
    }


def _lanes(tests: list[AttemptResult]) -> tuple[list[str], dict[str, int]]:
    """Their names, and each worker's. A driver may start thousands of workers, so those that take turns share one."""
    spans: dict[str, tuple[float, float]] = {}
    for test in tests:
        start = test.at_seconds or 0
        first, last = spans.get(test.worker, (start, start))
        spans[test.worker] = first, max(last, start + (test.duration_seconds or 0))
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
