"""From a finding to the tests that have to be rerun for it, and what to measure in them."""

from collections.abc import Iterator
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from civitals.monitor.errors import UserError
from civitals.monitor.history.run_summary import figures_of
from civitals.monitor.model.case_ids import family
from civitals.monitor.model.report import AttemptResult, Contributor, Finding, Report
from civitals.monitor.model.units import MIB
from civitals.monitor.model.why import SECONDS_BLOCKED, Measure, Moment, measure_of

_PART_OF_A_LEAK, _PART_OF_ITS_ROOM = 0.25, 0.92  # that is enough for it to have come back
_SECONDS_OF_SUSPECTS, _SAMPLE = 60.0, 300
_LEAST_UNEXPLAINED = 32 * MIB
_OF_UNKNOWN_SIZE = 1 << 33  # a request that the kernel refused under no limit


class Target(NamedTuple):
    measure: Measure
    moment: Moment
    suspects: list[str]  # in their order, like the next
    earlier: list[str]  # the other tests that may matter
    victim: str | None
    expected: float  # as in the job
    threshold: float
    subject: str = ""
    is_before_tests: bool = False
    counts_addresses: bool = False  # memory that is never touched counts too
    is_a_hang: bool = False

    @property
    def tests(self) -> list[str]:
        return [*self.suspects, *filter(None, [self.victim])]


def finding_in(report: Report, test: str | None) -> Finding | None:
    """The first that can be taken further, or else the first. A test that no finding names stands for itself."""
    findings = [each for each in report.findings if test is None or _names(each, test)]
    if found := next(filter(measure_of, findings), None):
        its = [each for each in found.contributors if test and _is_about(each.name, test)]
        is_one_of_several = its and found.contributors[1:] and not _is_about(found.victim, test or "")
        shares = {next(iter(found.shares), "leak"): sum(each.amount or 0 for each in its)}
        return replace(found, contributors=its, shares=shares) if is_one_of_several else found
    if findings:
        return findings[0]
    return None if test is None else _of_a_test(report, test)


def _is_named(name: str, wanted: str) -> bool:
    return any(each == wanted or each.endswith((f"::{wanted}", f".{wanted}")) for each in (name, family(name)))


def _names(finding: Finding, test: str) -> bool:
    names = (finding.victim, *finding.suspects, *finding.later_victims, *(each.name for each in finding.contributors))
    return any(_is_about(name, test) for name in names)


def _is_about(name: str | None, test: str) -> bool:
    """A contributor stands for all of its cases."""
    return name is not None and (_is_named(name, test) or name == family(test))


def _of_a_test(report: Report, test: str) -> Finding:
    """What it kept, or else its peak."""
    cases = [each for each in report.tests if _is_named(each.id, test)]
    if not cases:
        raise UserError(f"job {report.job.id} has no test called {test}: `civitals report` lists its tests")
    largest = max(cases, key=lambda each: figures_of(each).growth or 0)
    kept, growth = sum(each.retained_memory_bytes or 0 for each in cases), figures_of(largest).growth or 0
    kept_on_gpu = sum(each.allocator_total("retained_bytes") or 0 for each in cases)
    if max(kept, kept_on_gpu, growth) < MIB:
        raise UserError(f"{test} neither took nor kept as much as 1 MiB in job {report.job.id}")
    is_a_leak = max(kept, kept_on_gpu) >= max(MIB, growth / 10)
    share, amount = ("leak", max(kept, kept_on_gpu)) if is_a_leak else ("test", growth)
    return Finding(
        kind="leak" if is_a_leak else "near_limit",
        cause="gpu_memory" if kept_on_gpu > kept else "memory",
        severity="warning",
        victim=None if is_a_leak else largest.id,
        phase=None,
        shares={share: amount},
        contributors=[Contributor("test", family(largest.id), amount)],
        at_seconds=None,
    )


def targets_of(report: Report, finding: Finding, seconds: float) -> list[Target]:
    """In the order in which to try them. `seconds` is all the time that there is."""
    measure = measure_of(finding)
    assert measure
    victim = finding.victim if finding.phase != "collection" else None
    victim, before = victim or next(iter(finding.suspects[-1:]), None), _tests_before(report, finding)
    base = Target(measure, "peak", [], [each.id for each in before], victim, 0, 0)
    base = base._replace(counts_addresses=finding.kind == "alloc_failure")
    if measure == "time":
        return [_of_time(report, finding, base, seconds)]
    found = list(_of_a_resource(report, finding, base, before))
    if measure == "threads" and finding.kind == "exhausted":  # one limit counts both
        found += [each._replace(measure="processes") for each in found]
    return found


def _tests_before(report: Report, finding: Finding) -> list[AttemptResult]:
    """In the victim's process. With no victim, all of the job's."""
    attempts = [each for each in report.tests if each.id == (finding.victim or next(iter(finding.suspects[-1:]), ""))]
    its = next((each for each in attempts if each.outcome != "passed"), attempts[0] if attempts else None)
    if its is None:
        return [] if finding.victim else list({each.id: each for each in report.tests}.values())
    before = report.tests[: next(at for at, each in enumerate(report.tests) if each is its)]
    return list({each.id: each for each in before if each.worker == its.worker and each.id != its.id}.values())


def _of_time(report: Report, finding: Finding, base: Target, seconds: float) -> Target:
    took = float(finding.shares.get("stalled") or next((each.amount or 0 for each in finding.contributors), 0))
    if finding.kind == "regression":  # its amount is the rise
        now = next((figures_of(each).seconds or 0 for each in report.tests if each.id == finding.victim), 0)
        return base._replace(earlier=[], expected=now, threshold=now - took / 2)
    if finding.kind == "over_budget":
        return base._replace(earlier=[], expected=took, threshold=finding.limit or took * _PART_OF_ITS_ROOM)
    wait = min(took or SECONDS_BLOCKED, seconds / 3, SECONDS_BLOCKED if finding.cause == "blocked" else seconds)
    names = {each.name for each in finding.contributors if each.type == "test"}
    suspects = [each for each in base.earlier if family(each) in names and family(each) != family(base.victim or "")]
    subject = finding.victim if finding.phase == "collection" else ""
    earlier = [each for each in base.earlier if each not in set(suspects)] if base.victim else []
    base = base._replace(is_a_hang=True, subject=subject or "")
    return base._replace(suspects=suspects, earlier=earlier, expected=took, threshold=wait)


def _of_a_resource(report: Report, finding: Finding, base: Target, before: list[AttemptResult]) -> Iterator[Target]:
    top = next(iter(finding.contributors), None)
    amount = (top and top.amount) or 0
    if finding.cause == "retained":
        threshold = finding.limit or amount * _PART_OF_A_LEAK
        yield base._replace(
            moment="retained", suspects=base.tests, victim=None, earlier=[], expected=amount, threshold=threshold
        )
    elif finding.cause == "unknown" or top is None:
        whole = finding.shares.get("unexplained", 0) + finding.shares.get("test", 0)
        whole = max(whole or finding.figures.get("requested") or report.job.peak_memory_bytes or 0, _LEAST_UNEXPLAINED)
        yield base._replace(earlier=[], expected=whole, threshold=whole / 2)
        kept = max(finding.shares.get("leak", 0) + finding.shares.get("unexplained", 0), whole / 2)
        yield base._replace(moment="retained", expected=kept, threshold=kept * _PART_OF_A_LEAK)
    elif top.type == "fixture":
        yield _of_shared_work(report, finding, base._replace(moment="fixture", subject=top.name), before)
    elif top.type == "harness" and (module := _import_in(report, top.name, finding)):
        yield _of_shared_work(report, finding, base._replace(moment="import", subject=module), before)
    elif base.victim and top.name in (base.victim, family(base.victim)) and not _is_of_earlier_cases(finding):
        yield _of_a_peak(report, finding, base, amount)
    else:
        yield _of_a_leak(finding, base, before)


def _is_of_earlier_cases(finding: Finding) -> bool:
    leading = finding.cause if finding.cause in finding.shares else next(iter(finding.shares), "test")
    return leading != "test"


def _of_a_peak(report: Report, finding: Finding, base: Target, amount: float) -> Target:
    if finding.kind == "regression":
        own = next((figures_of(each) for each in report.tests if each.id == finding.victim), None)
        now = (own and (own.growth if base.measure == "memory" else own.gpu_growth)) or amount
        return base._replace(earlier=[], expected=now, threshold=now - amount / 2)
    if not finding.shares:
        amount = amount or _OF_UNKNOWN_SIZE
        return base._replace(expected=amount, threshold=finding.limit or amount * _PART_OF_ITS_ROOM)
    room = (finding.limit or sum(finding.shares.values())) - sum(finding.shares.values()) + amount
    return base._replace(expected=amount, threshold=_PART_OF_ITS_ROOM * min(amount, max(room, amount / 100)))


def _of_a_leak(finding: Finding, base: Target, before: list[AttemptResult]) -> Target:
    """Where no test stands out, or a plugin keeps something of each, the last ones stand for them all."""
    named = {each.name: each.amount or 0 for each in finding.contributors if each.type == "test"}
    share = finding.shares.get(finding.cause) or next(iter(finding.shares.values()), 0)
    cases, amount = [each for each in before if family(each.id) in named], sum(named.values())
    if amount < share / 3 or not cases:
        cases, amount = before, share
        chosen = cases[-_SAMPLE:]
    else:
        chosen = cases
    seconds = accumulate(figures_of(each).seconds or 0 for each in chosen)
    chosen = chosen[: max(len(named), 1, sum(each <= _SECONDS_OF_SUSPECTS for each in seconds))]
    kept = [sum(it.retained_memory_bytes or 0 for it in each) for each in (chosen, cases)]
    amount *= kept[0] / kept[1] if base.measure == "memory" and kept[0] else len(chosen) / max(1, len(cases))
    suspects = [each.id for each in chosen]
    earlier = base.earlier[: base.earlier.index(suspects[-1])] if suspects else base.earlier
    others = set(earlier) - set(suspects)
    return base._replace(
        moment="retained",
        suspects=suspects,
        earlier=[each for each in earlier if each in others],
        expected=amount,
        threshold=max(1, amount * _PART_OF_A_LEAK),
    )


def _import_in(report: Report, holder: str, finding: Finding) -> str | None:
    """The module or the file that a contributor's name speaks of."""
    words = {*holder.split(), *(each.removesuffix(".py") for each in holder.split())}
    imports = (each.name for each in report.shared or () if each.type == "import" and each.name in words)
    return next(imports, None) or next((each for each in holder.split() if each.endswith(".py")), None)


def _of_shared_work(report: Report, finding: Finding, base: Target, before: list[AttemptResult]) -> Target:
    """The test that it fell on has it among its figures."""
    amount = finding.contributors[0].amount or 0
    use = next((each for each in report.shared or () if each.name == base.subject), None)
    whole, is_a_spike = amount, False
    if use and finding.kind == "regression":
        is_a_spike = base.moment == "fixture" and use.retained_memory_bytes < amount / 2
        whole = use.memory_growth_bytes if is_a_spike else use.retained_memory_bytes
    base = base._replace(expected=whole, threshold=whole - amount / 2 if whole > amount else amount / 2)
    if base.moment == "import" and not (use and use.scope):
        return base._replace(earlier=[], is_before_tests=True)
    with_it = [*before, *(each for each in report.tests if each.id == base.victim)]
    size = attrgetter("shared_memory_bytes" if base.measure == "memory" else "shared_seconds")
    first = min((each for each in with_it if size(each)), key=lambda each: abs(size(each) - whole), default=None)
    if first is None or first.id == base.victim:
        failed_in_it = base.moment == "fixture" and finding.phase == "setup"
        return base._replace(moment="peak") if failed_in_it or is_a_spike else base
    if base.victim is None and finding.kind == "regression":
        return base._replace(victim=first.id, earlier=[], moment="peak" if is_a_spike else base.moment)
    return base._replace(suspects=[first.id], earlier=[each for each in base.earlier if each != first.id])
