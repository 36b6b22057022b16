"""Warns of what tests keep leaving behind. One test's growth can't be told from a warm-up, so it has to recur."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from civitals.monitor.diagnosis.accounting import resources
from civitals.monitor.diagnosis.accounting.disk_holdings import DiskHoldings, disks_of, resource_of
from civitals.monitor.diagnosis.accounting.gpu_ledgers import pool_ledger
from civitals.monitor.diagnosis.accounting.ledger import Measure, ledger_at
from civitals.monitor.diagnosis.accounting.shares import Split, span_holding
from civitals.monitor.diagnosis.advice import summaries
from civitals.monitor.diagnosis.advice.remedies import SPREAD, for_a_leak
from civitals.monitor.diagnosis.detectors.gpu.pressure import left_on_gpus
from civitals.monitor.diagnosis.detectors.warning_rules import has_run_out, was_cut_short
from civitals.monitor.diagnosis.evidence.facts import Facts
from civitals.monitor.model.case_ids import family
from civitals.monitor.model.report import AdviceStep, Contributor, Finding
from civitals.monitor.model.units import MIB, count
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.spans import Attempt, Merged, Span
from civitals.monitor.timeline.steps import Step
from civitals.monitor.timeline.worker import Worker

Held = dict[Span, int]


class _Rule(NamedTuple):
    cause: str
    resource: resources.Resource
    recurring: int  # this much is a leak if one test's cases leave it
    at_once: int | None = None  # and this much from any one test, where nothing warms up like that
    quota: int = 0  # for each test
    fixture_scopes: tuple[str, ...] = ()  # these answer for it too, such as a setUpClass with no tearDownClass
    where: str = "behind"
    stayed: str = "still there when the tests ended"
    if_meant: str = ""  # advice, where one test has left it


_MEMORY = _Rule("memory", resources.MEMORY, 64 * MIB, quota=32 << 10)  # pytest keeps each test's reports
_GPU_MEMORY = _Rule("gpu_memory", resources.GPU_MEMORY, 64 * MIB, fixture_scopes=("class", "module"))._replace(
    where="on the GPU", if_meant=" If it is kept on purpose, make it a session fixture."
)
_DESCRIPTORS = _Rule("descriptors", resources.DESCRIPTORS, 32, 200)
_THREADS = _Rule("threads", resources.THREADS, 8)
_PROCESSES = _Rule("processes", resources.PROCESSES, 1, 1, stayed="still running after the tests had ended")
_DISK = _Rule("disk", resources.DISK, 1024 * MIB, quota=16 << 10)
_SHM = _Rule("shm", resources.SHM, 16 * MIB, 64 * MIB)
_PART_OF_A_LIMIT = 0.1  # that is enough too
# The wider the group, the more warm-ups it may hold: how many to disregard, and how much more it takes.
_GROUPS: list[tuple[Callable[[str], str], int, int]] = [
    (family, 2, 1),
    (lambda test: test.partition("::")[0], 4, 2),
    (lambda test: "", 9, 4),
]
_THREAD_RECURS = 4  # tests during which it grew
_DOMINANT = 1 / 3  # of a leak; below that, it is in what the tests share
_STILL_GROWING = 0.2  # left by the later half of a group; a bounded cache fills early


def detect(facts: Facts, found: list[Finding]) -> Iterator[Finding]:
    if was_cut_short(facts.scope, found):  # so were the fixtures that would have cleaned up
        return
    job, step, ignored = facts.job, facts.scope, facts.ignored
    sessions: defaultdict[Worker, list[Worker]] = defaultdict(list)
    for worker in job.workers_of(step):
        if worker.exit and worker.attempts and worker.framework.retained_memory_is_reliable:
            sessions[worker.parent or worker].append(worker)
    leaked: dict[str, tuple[_Rule, Held]] = {}
    for workers in sessions.values():
        for rule, held in _held_at_the_end(job, step, workers):
            held = {
                span: each
                for span, each in held.items()
                if _answers_for_it(span, rule) and not ignored.covers("leak", rule.cause, span.name)
            }
            if left := _leaked(rule, held, workers):
                leaked.setdefault(rule.cause, (rule, {}))[1].update(left)
    yield from (_finding(job, rule, held) for rule, held in leaked.values() if not has_run_out(rule.cause, found))


def _answers_for_it(span: Span, rule: _Rule) -> bool:
    """A failed test's traceback keeps its variables, and its clean-up may not have run."""
    if span.type == "fixture":
        return span.scope in rule.fixture_scopes and span.released is not None and not span.failed
    return span.type == "test" and (not isinstance(span, Attempt | Merged) or span.outcome == "passed")


def _held_at_the_end(job: Job, step: Step, workers: list[Worker]) -> Iterator[tuple[_Rule, Held]]:
    limits = [job.memory.limit, *(worker.address_limit.size for worker in workers if worker.address_limit)]
    memory = _within(_MEMORY, min(filter(None, limits), default=None))
    measured: list[tuple[_Rule, Measure]] = [(memory, "memory"), (_DESCRIPTORS, "descriptors"), (_THREADS, "threads")]
    one_off = {span for worker in workers for span in _threads_that_grew_once(worker)}
    for rule, measure in measured:
        growth = sum(
            getattr(each, measure)
            for worker in workers
            for each in worker.usage.changes
            if each.owner.type == "test" and getattr(each, measure) > 0
        )
        if growth >= rule.recurring:  # or there is no need to work out whose it is
            ledgers = (ledger_at(worker, worker.last_mark_at, measure, rule.resource.noise) for worker in workers)
            yield rule, {span: each for ledger in ledgers for span, each in ledger.held.items() if span not in one_off}
    for disk in disks_of(workers):
        files = DiskHoldings(workers, disk.mount, resource_of(disk), max(worker.last_mark_at for worker in workers))
        yield (
            _within(_SHM if disk.kind == "shm" else _DISK, files.first.free if files.first else None),
            files.ledger.held,
        )
    yield _gpu_memory(workers)
    yield _PROCESSES, _survivors(job, step, workers)


def _gpu_memory(workers: list[Worker]) -> tuple[_Rule, Held]:
    """A tenth of a device counts from one test too: meant or not, every later test has to do without it."""
    held: Counter[Span] = Counter()
    for worker in workers:
        for pool in worker.pools.lasting:
            held.update(pool_ledger(pool, worker.last_mark_at, "allocated").held)
    capacity = min(filter(None, (pool.opened.capacity for each in workers for pool in each.pools.lasting)), default=0)
    return _within(_GPU_MEMORY, capacity)._replace(at_once=int(_PART_OF_A_LIMIT * capacity) or None), held


def _threads_that_grew_once(worker: Worker) -> list[Span]:
    """Such a thread may have done one later test's work."""
    during: defaultdict[Span, set[Span | None]] = defaultdict(set)
    for change in worker.usage.changes if worker.usage.background.latest else ():
        if change.owner.in_background and change.memory >= resources.MEMORY.noise // 4:
            during[change.owner].add(worker.activity_at(change.t).span)
    return [span for span, tests in during.items() if len(tests - {None}) < _THREAD_RECURS]


def _within(rule: _Rule, limit: int | None) -> _Rule:
    part = max(int(_PART_OF_A_LIMIT * limit), 4 * rule.resource.noise) if limit else rule.recurring
    return rule._replace(recurring=min(rule.recurring, part))


def _survivors(job: Job, step: Step, workers: list[Worker]) -> Held:
    """Those that outlived the step. If one of them is awake, all may be just noticing that pytest has gone."""
    held: Held = defaultdict(int)
    alive = {each: now for each, now in job.snapshots.latest.processes.items() if each.worker in workers}
    if step.ended and all(each.starter and now.state in "ST" for each, now in alive.items()):
        for process in alive.keys() - left_on_gpus(job, step).keys():  # those have a warning of their own
            if process.starter and process.started < step.ended.t:
                held[process.starter] += 1
    return held


def _leaked(rule: _Rule, held: Held, workers: list[Worker]) -> Held:
    found = {
        span: each
        for span, each in held.items()
        if each >= (rule.recurring if span.in_background else rule.at_once or each + 1)
    }
    if sum(held.values()) < rule.recurring:
        return found
    for key, warm_ups, factor in _GROUPS:
        rest = {span: each for span, each in held.items() if span not in found}
        for members, amounts in _large_groups(rule, rest, key, factor * rule.recurring, workers):
            recurring = sorted(amounts, reverse=True)[warm_ups:]
            if sum(recurring) - rule.quota * len(amounts) >= factor * rule.recurring:
                level = [min(each, recurring[0]) for each in amounts]
                if sum(level[len(level) // 2 :]) >= _STILL_GROWING * sum(level):
                    # Among different tests, one that dwarfs the rest was still a warm-up.
                    most = max(amounts) if key is family else 2 * recurring[0]
                    found |= {each: min(held[each], most) for each in members}
    return found


def _large_groups(
    rule: _Rule, held: Held, key: Callable[[str], str], least: int, workers: list[Worker]
) -> Iterable[tuple[list[Span], list[int]]]:
    """Of each that may have left `least` beyond its quota: those who hold some, and what each test left, in order."""
    held = {span: amount for span, amount in held.items() if key is not family or _is_named(span)}
    beyond: Counter[str] = Counter()
    for span, amount in held.items():
        beyond[key(span.name)] += amount - rule.quota * _tests_behind(span)
    groups = {name: (list[Span](), list[int]()) for name, amount in beyond.items() if amount >= least}
    merged = sorted((each for each in held if isinstance(each, Merged)), key=lambda each: each.start)
    streams: list[Iterable[Span]] = [*(each.attempts for each in workers), merged] if groups else []
    for span in heapq.merge(*streams, key=lambda each: each.start):
        if group := groups.get(key(span.name)):
            members, amounts = group
            members += [span] * (span in held)
            if isinstance(span, Merged) and amounts:  # it comes right after its last test
                amounts[-1] += held[span]
            else:
                amounts.append(held.get(span, 0))
    return groups.values()


def _tests_behind(span: Span) -> int:
    return span.tests if isinstance(span, Merged) else 1


def _is_named(span: Span) -> bool:
    return not isinstance(span, Merged) or span.is_named


def _words(rule: _Rule, held: Held, split: Split, job: Job) -> tuple[str, AdviceStep | str]:
    """The summary and the advice."""
    top, total = next(iter(split.holders("leak")), Contributor("test", "", 0)), rule.resource.show(split.total)
    amount, behind, stayed = rule.resource.show(top.amount or 0), rule.where, rule.stayed
    if (top.amount or 0) < _DOMINANT * split.total and top.type != "fixture":
        files = {span.name.partition("::")[0] for span in held}
        where = f" in {files.pop()}" if len(files) == 1 else ""
        tests = count(sum(map(_tests_behind, held)), "test")
        return f"{tests}{where} left {total} {behind} between them, {stayed}.", SPREAD
    if (span := split.largest_of("leak").span) and span.in_background:
        return f"A thread that {top.name} left running took {amount}.", f"Make {top.name} stop its threads."
    if span and span.type == "fixture":
        summary = f"Fixture {top.name} left {amount} {behind} after its scope had ended."
        summary += f" Others bring that to {total}." if total != amount else ""
        return summary, f"Give `{top.name}` a teardown that releases what it set up."
    cases = sum(_tests_behind(span) for span in held if _is_named(span) and family(span.name) == top.name)
    summary = f"{f'{cases:,} cases of ' * (cases > 1)}{top.name} left {amount} {behind}, {stayed}."
    if total != amount:
        summary += f" Other tests bring that to {total}."
    cure = for_a_leak(rule.resource, amount, top.name, job.framework)
    return summary, replace(cure, detail=cure.detail + rule.if_meant * (cases == 1))


def _finding(job: Job, rule: _Rule, held: Held) -> Finding:
    split = Split((span_holding(span, amount, None)._replace(share="leak") for span, amount in held.items()), None)
    summary, advice = _words(rule, held, split, job)
    finding = summaries.warning("leak", rule.cause, summary, advice, job, min(span.start for span in held))
    finding.unit, finding.shares = rule.resource.unit, {"leak": split.total}
    finding.contributors = split.contributors("leak")
    return finding
