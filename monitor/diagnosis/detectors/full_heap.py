"""Explains a test that ran out of its runtime's own heap: Node's, or the JVM's."""

from collections.abc import Iterator
from functools import partial

from civitals.monitor.diagnosis.accounting.heap_holdings import heap_holdings
from civitals.monitor.diagnosis.accounting.resources import HEAP
from civitals.monitor.diagnosis.accounting.shares import Split
from civitals.monitor.diagnosis.accounting.shortage import Shortage
from civitals.monitor.diagnosis.advice import summaries
from civitals.monitor.diagnosis.advice.steps import today
from civitals.monitor.diagnosis.detectors.budget import examine
from civitals.monitor.diagnosis.evidence import stacks
from civitals.monitor.diagnosis.evidence.facts import Facts
from civitals.monitor.model.marks import HeapFull
from civitals.monitor.model.report import Finding
from civitals.monitor.model.units import size
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.worker import Worker

_RUNTIMES = {"node": "Node's", "jvm": "The JVM's"}
_AREAS = {
    "MaxDirectMemorySize": ("memory for direct buffers", "buffers that this test or earlier ones keep"),
    "MaxMetaspaceSize": ("space for classes", "class loaders, mocks or application contexts that tests keep"),
}


def detect(facts: Facts, found: list[Finding]) -> Iterator[Finding]:
    """Where a probe has said so. If only the output does, it is found as a death."""
    for worker in (each for each in facts.workers if each.framework.has_a_heap):
        said = [mark for mark, _ in worker.failures if isinstance(mark, HeapFull)]
        for finding in examine(said, len(worker.heap), partial(explain_full_heap, facts.job, worker)):
            yield facts.judged(finding, facts.job.steps[worker.step])


def explain_full_heap(job: Job, worker: Worker, mark: HeapFull) -> Finding:
    whose, t = _RUNTIMES[worker.framework.runtime], mark.t
    if mark.flag in _AREAS:
        area, holders = _AREAS[mark.flag]
        larger = today(f"give the JVM a larger -XX:{mark.flag}")
        finding = summaries.unknown("alloc_failure", f"{whose} {area} was used up.", larger, job, worker, t)
        finding.add_advice(f"To fix it, look for {holders}.")
        return finding
    if not worker.heap:
        return summaries.unknown("alloc_failure", f"{whose} heap was full.", "Give it a larger heap.", job, worker, t)
    limit = worker.heap[-1].mark.limit
    split = Split(heap_holdings(worker, t, limit), limit)
    shortage = Shortage(job, worker, t, HEAP, split, place=stacks.place_in(mark.frames))
    finding = summaries.finding("alloc_failure", f"{whose} heap was full, at its limit of {size(limit)}.", shortage)
    finding.stack = stacks.render(stacks.stack_of(worker.header.pid, mark.frames, "that failed"))
    finding.evidence.append("that limit is for each worker, so running fewer of them at once won't help")
    return finding
