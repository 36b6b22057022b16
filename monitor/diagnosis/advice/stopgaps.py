"""The flag or limit that makes a job pass today, with no change to its code."""

import math

from civitals.monitor.diagnosis.accounting.resources import ADDRESS_SPACE, DESCRIPTORS, MEMORY, TASKS
from civitals.monitor.diagnosis.accounting.shares import ARENAS, FOR_ARENAS
from civitals.monitor.diagnosis.accounting.shortage import Shortage
from civitals.monitor.diagnosis.advice.reruns import command_for
from civitals.monitor.diagnosis.advice.steps import today, what_else_is_skipped
from civitals.monitor.model.case_ids import family
from civitals.monitor.model.report import TEST_PHASES, AdviceStep
from civitals.monitor.model.units import MIB, size
from civitals.monitor.timeline.spans import Span, tests_in
from civitals.monitor.timeline.worker import Worker

_FEWER = {
    **dict.fromkeys(("make", "gmake", "ninja", "cargo"), "-j {}"),
    "xargs": "-P {}",
    "parallel": "-j {}",
    "go": "-p {}",
    "bazel": "--jobs={}",
}
_FOR_RUNTIMES = {
    "node": "Give Node a larger heap with --max-old-space-size: where its command sets that, or else in NODE_OPTIONS.",
    "jvm": "Give the JVM a larger heap with -Xmx.",
    "dotnet": "Raise or remove DOTNET_GCHeapHardLimit.",
    "go": "Set GOMEMLIMIT a little under the limit, so that Go collects its garbage sooner.",
    "sanitizer": "Raise the sanitizer's own limit in ASAN_OPTIONS, and run it without `ulimit -v`.",
    "reservation": "Run it without `ulimit -v`: it reserves far more address space than it uses.",
}
_COMPILERS = ("cc1", "cc1plus", "cc1obj", "f951", "clang", "clang++", "rustc", "cicc", "ptxas", "compile", "javac")
_LINKERS = ("ld", "ld.bfd", "ld.gold", "ld.lld", "lld", "mold", "lto1", "link")
_MANY_THREADS = 4
_STEP = 64 * MIB
_NEARLY_ALL = 0.9
_WORTH_SETTING = 0.15  # of the limit


def for_runtime(runtime: str) -> str | None:
    return _FOR_RUNTIMES.get(runtime)


def for_a_build_tool(program: str) -> str | None:
    if program in _LINKERS:
        return "Link with less debug information, without LTO, or as several shared libraries."
    if program.partition("-")[0] in _COMPILERS:
        return "Split the source file that it was compiling, or compile it with less optimisation and without -g."
    return None


def for_share(shortage: Shortage, share: str) -> AdviceStep | None:
    split, worker, resource = shortage.split, shortage.worker, shortage.resource
    if (
        shortage.capacity
        or not split.contributors(share)
        or resource not in (MEMORY, ADDRESS_SPACE, DESCRIPTORS, TASKS)
    ):
        return None  # nothing has failed, or a process of its own would not help
    top, victim = split.largest_of(share), shortage.activity.span
    if share == "leak" and top.process and (starter := top.process.starter) and starter.type == "fixture":
        how = worker and worker.framework.for_each_test
        return today(f"{how.format(starter.name)}, so that each test gets a new process") if how else None
    fixture = top.span if share == "fixture" and top.span and not top.span.failed else None
    is_over = fixture and (fixture.released or math.inf) < shortage.t
    is_unused = is_over or (fixture and worker and worker.fixtures.unused_since(fixture.name, shortage.t))
    if share in ("leak", "background") or is_unused:
        if top.process or top.in_files or worker is None or getattr(victim, "forked_pid", None):
            return None
        how = worker.framework.isolated
        return _apart(shortage, worker, share) or (today(f"give each test a new process: {how}") if how else None)
    return _more_room(shortage) if share == "test" and resource in (MEMORY, ADDRESS_SPACE) else None


def _apart(shortage: Shortage, worker: Worker, share: str) -> AdviceStep | None:
    """Where one test brought in nearly all that was in the way, the others can do without a plugin."""
    split, framework, victim = shortage.split, worker.framework, shortage.activity.victim
    top = split.largest_of(share)
    test = top.name if top.type == "test" else _only_user(worker, top.span, shortage.t)
    if not (test and victim and framework.skips_by_prefix) or victim.startswith(test):
        return None
    in_the_way = sum(split.shares.get(each, 0) for each in {share, "leak", "background"})
    if (split.contributors(share)[0].amount or 0) < _NEARLY_ALL * in_the_way:
        return None
    if worker.parent:  # other workers may have had more of its cases, which would then add up
        return None
    flag, command = framework.flag_to_skip(test), command_for(worker, test)
    how = f"add `{flag}` to your command, and run that test in its own process"
    return today(how, command, what_else_is_skipped(framework, test)) if flag and command else None


def _only_user(worker: Worker, fixture: Span | None, t: float) -> str | None:
    if fixture is None or fixture.end is None or (since := worker.fixtures.unused_since(fixture.name, t)) is None:
        return None
    first, last = worker.attempts.latest_before(fixture.end), worker.attempts.latest_before(since, 2)[:-1]
    return family(first[0].name) if first and last and family(first[0].name) == family(last[0].name) else None


def _more_room(shortage: Shortage) -> AdviceStep | None:
    """What makes one large request often goes on to copy it."""
    split = shortage.split
    enough = math.ceil((split.total + shortage.requested) * 1.1 / _STEP) * _STEP
    flag = (
        shortage.worker
        and not tests_in(shortage.activity.span)[1:]
        and shortage.worker.framework.flag_to_skip(shortage.activity.victim)
    )
    victim = shortage.activity.victim or ""
    skip, detail = "skip this test" * bool(victim), ""
    if flag and shortage.worker and shortage.activity.phase in TEST_PHASES:
        skip, detail = f"{skip} with `{flag}`", what_else_is_skipped(shortage.worker.framework, victim)
    if shortage.is_beyond_the_machine:
        return today(skip, detail=detail) if skip else None
    # A small request was only the last straw, and says nothing of how much more would have followed.
    how_much = f" to about {size(enough)}" if shortage.requested > (split.limit or math.inf) / 4 else ""
    return today(f"raise the limit{how_much}" + f", or {skip}" * bool(skip), detail=detail)


def settings(shortage: Shortage) -> list[AdviceStep]:
    """Those that give back a good part of the limit, whatever the cause."""
    split, framework = shortage.split, (shortage.worker or shortage.job).framework
    least = max(_WORTH_SETTING * split.total, 2 * _STEP)
    found = []
    first, level = getattr(shortage.activity.span, "first", None), shortage.threads
    if first and first.threads and level - first.threads >= _MANY_THREADS and split.leading == "test":
        found.append(f"It had started {level - first.threads} threads, each with memory of its own: run fewer at once.")
    if framework.less_garbage and split.limit and shortage.resource in (MEMORY, ADDRESS_SPACE):
        found.append(f"If much of it is garbage, {framework.less_garbage.format(split.limit * 3 // 4 // MIB)}.")
    has_arenas = any(each.name == ARENAS and each.amount >= least for each in split.holdings)
    return [*[FOR_ARENAS] * has_arenas, *map(AdviceStep, found)]


def fewer_processes(shortage: Shortage) -> AdviceStep:
    """None of them may have reached its peak, so no more than half are said to fit."""
    split = shortage.split
    beside = {each.process for each in split.holdings if each.process and each.share in ("test", "parallelism")}
    largest = max(each.peak for each in beside)
    heavy = [each for each in beside if each.peak > largest / 10]
    room = split.shares.get("test", 0) + split.shares["parallelism"]
    fit = max(1, min(len(heavy) // 2, room // max(1, largest)))
    chains = [list(each.ancestors()) for each in heavy]
    driver = (
        next((each for each in chains[0] if each.name in _FEWER and all(each in it for it in chains)), None)
        if chains
        else None
    )
    how = f"Run {driver.name} with {_FEWER[driver.name].format(fit)}" if driver else f"Run only {fit} of them at a time"
    why = f"{len(heavy)} ran at once, and the largest had reached {size(largest)}."
    return AdviceStep(f"{how}, or {shortage.resource.more}.", why)
