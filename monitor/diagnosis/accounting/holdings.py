"""Who held what a job's processes share, memory or tasks, at one moment and from one worker's point of view."""

from collections import Counter

from civitals.monitor.diagnosis.accounting.disk_holdings import DiskHoldings, disks_of, resource_of
from civitals.monitor.diagnosis.accounting.heap_holdings import beside_garbage
from civitals.monitor.diagnosis.accounting.ledger import Ledger, Measure, ledger_at
from civitals.monitor.diagnosis.accounting.resources import MEMORY, TASKS
from civitals.monitor.diagnosis.accounting.shares import UNEXPLAINED, Holding, ledger_holdings, scaled_to, span_holding
from civitals.monitor.model.containers import container_id
from civitals.monitor.model.readings import ProcessReading
from civitals.monitor.model.units import MIB
from civitals.monitor.timeline.limits import Limit
from civitals.monitor.timeline.snapshots import Snapshot
from civitals.monitor.timeline.spans import Span
from civitals.monitor.timeline.worker import Process, Worker

_SMALLEST_NEIGHBOUR = 8 * MIB
_A_TICK = 0.1


def sizes_under(limit: Limit | None, snapshot: Snapshot) -> dict[Process, int]:
    """Shared memory goes to the process that maps the most, and so is counted once."""
    readings: dict[Process, ProcessReading] = {
        process: reading for process, reading in snapshot.processes.items() if limit is None or limit.covers(process)
    }
    sizes = {process: reading.private for process, reading in readings.items()}
    if sizes:
        mapper = max(readings, key=lambda process: readings[process].shared)
        sizes[mapper] += readings[mapper].shared
    return sizes


def _largest_worker(sizes: dict[Process, int], t: float) -> Worker | None:
    totals: Counter[Worker] = Counter()
    for process, size in sizes.items():
        if process.worker and process.worker.runs_tests and not process.worker.is_unknown_at(t):
            totals[process.worker] += size
    return max(totals, key=totals.__getitem__, default=None)


def sort_processes(
    sizes: dict[Process, int], worker: Worker | None, t: float
) -> tuple[int, Counter[Worker], list[Holding]]:
    """What the worker's own processes hold, what each other worker's do, and the rest."""
    victim = worker.activity_at(t).span if worker else None
    own, siblings, rest = 0, Counter[Worker](), []
    for process, size in sizes.items():
        home = process.worker
        if process.is_neighbour and size > _SMALLEST_NEIGHBOUR:
            note = f"{process} is not this command's: the shell had started it, or its parent, before `civitals run`"
            remedy = f"End {process} before this step, or give it a limit of its own."
            rest.append(
                Holding("neighbour", "process", str(process), size, is_one_process=True, note=note, remedy=remedy)
            )
        elif process.ours:
            rest.append(Holding("harness", "process", "civitals", size))
        elif home is None or home.is_unknown_at(t):
            rest.append(Holding(UNEXPLAINED, "process", str(process), size, process=process))
        elif home is not worker and not home.has_left(process, t):
            siblings[home] += size
        elif home is worker and home.runs_tests_in(process, victim):
            own += size
        else:
            starter = process.starter or home.harness
            rest.append(span_holding(starter, size, victim, "background")._replace(process=process))
    return own, siblings, rest


def worker_holding(sibling: Worker, size: int, t: float) -> Holding:
    if not sibling.runs_tests:
        return Holding("harness", "process", f"the controlling {sibling.framework.name}, {sibling.name}", size)
    running = sibling.activity_at(t).victim
    return Holding("parallelism", "worker", describe_worker(sibling, t), size, worker=sibling, running=running)


def by_who_made_it_grow(holding: Holding, victim: Span | None, t: float) -> list[Holding]:
    """What a shared helper holds is its starter's only as far as no test made it grow."""
    process = holding.process
    if not (process and process.growth and holding.span):
        return [holding]
    ledger = Ledger(MEMORY.noise)
    for at, owner, amount in process.growth:
        if at <= t + _A_TICK:
            ledger.change(owner, amount, at)
    note = f"{process}, which {holding.name} started, kept what it took while tests ran"
    parts = scaled_to(
        holding.amount, [each._replace(process=process, note=note) for each in ledger_holdings(ledger, victim)]
    )
    return [holding._replace(amount=holding.amount - sum(each.amount for each in parts)), *parts]


def by_process(holdings: list[Holding], hit: Process | None) -> list[Holding]:
    """With no tests to tell apart, the process that was `hit` is the victim, and the others ran beside it."""
    loose, found = list[Holding](), list[Holding]()
    for each in holdings:
        (loose if each.share == UNEXPLAINED and each.process and not each.process.worker else found).append(each)
    hit = hit or max(loose, key=lambda each: each.amount, default=Holding("", "process", "", 0)).process
    if hit is None or hit.worker:
        return holdings
    above = set(hit.ancestors())
    alike = Counter(
        each.process.name for each in loose if each.process and each.process is not hit and each.process not in above
    )
    for holding in loose:
        assert holding.process
        share = "test" if holding.process is hit else "harness" if holding.process in above else "parallelism"
        number = alike[holding.process.name] * (share == "parallelism")
        name = f"{holding.process.name} ({number} processes)" if number > 1 else holding.name
        found.append(holding._replace(share=share, name=name))
    return found


def job_holdings(
    sizes: dict[Process, int], sampled_at: float, worker: Worker | None, t: float, measure: Measure = "memory"
) -> list[Holding]:
    """`sizes` were sampled at `sampled_at`; the worker's own marks bring its part up to `t`."""
    supervisors = {
        ancestor for process in sizes if process.worker and not process.starter for ancestor in process.ancestors()
    }
    own, siblings, rest = sort_processes(sizes, worker, t)
    holdings = [
        each._replace(share="harness") if each.share == UNEXPLAINED and each.process in supervisors else each
        for each in rest
    ]
    if measure == "memory":
        victim = worker.activity_at(t).span if worker else None
        holdings = [part for each in holdings for part in by_who_made_it_grow(each, victim, t)]
    holdings += [worker_holding(sibling, size, t) for sibling, size in siblings.items()]
    if worker:
        ledger = ledger_at(worker, t, measure, (MEMORY if measure == "memory" else TASKS).noise)
        if own and sampled_at > ledger.as_of:
            threads = worker.usage.background.between(ledger.as_of, t, own - ledger.total)
            for starter, amount in threads.items() if measure == "memory" else ():
                ledger.change(starter, amount, t)
            ledger.change(worker.grower_at(t), own - ledger.total, t)
        if worker.framework.has_a_heap and measure == "memory":
            holdings, ledger.kept_by_malloc = holdings + beside_garbage(worker, t, ledger.kept_by_malloc), 0
        holdings += ledger_holdings(ledger, worker.activity_at(t).span)
    return holdings


def beyond_processes(limit: Limit, outside: int, in_files: int, worker: Worker | None, t: float) -> list[Holding]:
    """The rest of a memory limit: other jobs, the kernel, files on tmpfs, and last the files that are nobody's."""
    place = "its container" if container_id(limit.cgroup) else limit.cgroup
    where = f"other processes in {place}" if place else "other processes on the machine"
    neighbour = Holding("neighbour", "process", where, outside)
    files: list[Holding] = []
    for disk in disks_of([worker]) if worker and in_files >= MIB else ():
        if worker and disk.kind != "disk":
            ledger = DiskHoldings([worker], disk.mount, resource_of(disk), t).ledger
            files += ledger_holdings(ledger, worker.activity_at(t).span)
    tmpfs = "files on tmpfs, such as /dev/shm"
    note = f"{tmpfs}, count as memory until they are deleted"
    files = [each._replace(note=note, in_files=True) for each in scaled_to(in_files, files)]
    return [
        neighbour if outside > _SMALLEST_NEIGHBOUR else neighbour._replace(share=UNEXPLAINED, name=""),
        *files,
        Holding(UNEXPLAINED, "harness", "", limit.kernel),
        Holding(UNEXPLAINED, "harness", tmpfs, in_files - sum(each.amount for each in files), note=note),
    ]


def holdings_at(snapshot: Snapshot, limit: Limit) -> tuple[Worker | None, list[Holding]]:
    """All that is in use of a memory limit at a tick, from the point of view of the largest worker."""
    sizes = sizes_under(limit, snapshot)
    worker, t = _largest_worker(sizes, snapshot.t), snapshot.t
    beyond = beyond_processes(limit, limit.outside(snapshot), limit.in_files(snapshot), worker, t)
    holdings = job_holdings(sizes, t, worker, t)
    return worker, (holdings if worker else by_process(holdings, None)) + beyond


def describe_worker(worker: Worker, t: float) -> str:
    victim = worker.activity_at(t).victim
    return f"{worker.name} ({victim})" if victim else worker.name
