"""Gathers the results of a step's tests, and packs them."""

from array import array
from collections.abc import Iterator
from itertools import chain
from operator import attrgetter, itemgetter

from civitals.monitor.diagnosis.evidence.results import HEAVINESS, OUTCOMES, Results
from civitals.monitor.diagnosis.figures.attempts import bare_results, measured_results
from civitals.monitor.diagnosis.figures.gpu import GpuFigures
from civitals.monitor.diagnosis.figures.shared_work import shared_work
from civitals.monitor.history.packed_runs import packed_figures
from civitals.monitor.history.run_summary import figures_of, lowest_start_level
from civitals.monitor.model.history import FIELD_OF
from civitals.monitor.model.packed import PackedTests, pack
from civitals.monitor.model.report import AttemptResult
from civitals.monitor.timeline.attempt_list import PackedResults
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.steps import Step
from civitals.monitor.timeline.worker import Worker


def results_of(job: Job, step: Step) -> Results:
    workers = [each for each in job.workers_of(step) if not each.is_superseded]
    recent = (each for worker in workers for each in _recent_results(job, worker, job.end_of(step)))
    if packed := [it for each in workers for it in (*each.without_figures.results, *each.attempts.results)]:
        return Results([], [*packed, *filter(None, map(packed_results, recent))])
    return Results([*chain.from_iterable(recent)], [])


def _recent_results(job: Job, worker: Worker, end: float) -> Iterator[list[AttemptResult]]:
    if worker.without_figures.recent:
        yield bare_results(job, worker, worker.without_figures.recent)
    if attempts := worker.recent_with_figures:
        yield measured_results(job, worker, attempts, end, GpuFigures(job.gpus, worker), shared_work(worker))


def packed_results(results: list[AttemptResult]) -> PackedResults | None:
    if not results:
        return None
    figures = [*map(figures_of, results)]
    most = {name: max(filter(None, map(measure, results)), default=0) for name, measure in HEAVINESS.items()}
    for name in *FIELD_OF.values(), "was_cut_short":
        most[name] = float(max(filter(None, map(attrgetter(name), figures)), default=0))
    ids, starts, outcomes = ([*map(attrgetter(name), results)] for name in ("id", "at_seconds", "outcome"))
    block = PackedTests(
        results[0].worker,
        starts[0],
        starts[-1] + (results[-1].duration_seconds or 0),
        len(results),
        "failed" in outcomes,
        lowest_start_level(results),
        most,
        pack(results),
        packed_figures(ids, figures),
    )
    index = sorted(zip(map(hash, ids), starts, map(OUTCOMES.index, outcomes), strict=True), key=itemgetter(0))
    hashes, times, codes = zip(*index, strict=True)
    return PackedResults(block, array("q", hashes), array("d", times), bytes(codes))
