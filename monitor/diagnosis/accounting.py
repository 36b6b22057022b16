"""Who held a job's resident memory at one moment, from one worker's point of view."""

from collections import Counter

from civitals.monitor.diagnosis.ledger import ledger_at
from civitals.monitor.diagnosis.shares import UNEXPLAINED, Holding, ledger_holdings, span_holding
from civitals.monitor.model.readings import ProcessReading
from civitals.monitor.timeline.processes import Process
from civitals.monitor.timeline.worker import Worker


def sizes_of(readings: dict[Process, ProcessReading]) -> dict[Process, int]:
    """Shared memory goes to the process that maps the most, and so is counted once."""
    sizes = {process: reading.private for process, reading in readings.items()}
    if sizes:
        mapper = max(readings, key=lambda process: readings[process].shared)
        sizes[mapper] += readings[mapper].shared
    return sizes


def job_holdings(sizes: dict[Process, int], sampled_at: float, worker: Worker | None, t: float) -> list[Holding]:
    """`sizes` were sampled at `sampled_at`; the worker's own marks bring its part up to `t`."""
    victim = worker.activity_at(t).span if worker else None
    supervisors = {
        ancestor for process in sizes if process.worker and not process.starter for ancestor in process.ancestors()
    }
    holdings: list[Holding] = []
    own = 0
    siblings: Counter[Worker] = Counter()
    for process, size in sizes.items():
        home = process.worker
        if process.ours:
            holdings.append(Holding("harness", "process", "civitals", size))
        elif home is None:
            holdings.append(
                Holding("harness" if process in supervisors else UNEXPLAINED, "process", str(process), size)
            )
        elif home is not worker:
            siblings[home] += size
        elif home.runs_tests_in(process, victim):
            own += size
        else:
            holdings.append(span_holding(process.starter or home.harness, size, victim, "background"))
    for sibling, size in siblings.items():
        if sibling.attempts or sibling.collections:
            holdings.append(Holding("parallelism", "worker", describe_worker(sibling, t), size))
        else:
            holdings.append(Holding("harness", "process", f"the controlling pytest, {sibling.name}", size))
    if worker:
        ledger = ledger_at(worker, t, "memory")
        if own and sampled_at > ledger.as_of:
            ledger.change(worker.owner_at(t), own - ledger.total, t)
        holdings += ledger_holdings(ledger, victim)
    return holdings


def describe_worker(worker: Worker, t: float) -> str:
    victim = worker.activity_at(t).victim
    return f"{worker.name} ({victim})" if victim else worker.name
