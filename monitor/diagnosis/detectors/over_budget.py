"""Warns of tests that took more than the project's budgets allow."""

from collections.abc import Iterator

from civitals.monitor.diagnosis.accounting.resources import MEMORY
from civitals.monitor.diagnosis.advice.steps import smaller_inputs
from civitals.monitor.diagnosis.budget_rules import BudgetRules
from civitals.monitor.diagnosis.evidence.excesses import taken_by
from civitals.monitor.diagnosis.evidence.facts import Facts
from civitals.monitor.diagnosis.evidence.results import Results
from civitals.monitor.diagnosis.project_rules import matches
from civitals.monitor.model.report import AdviceStep, AttemptResult, BudgetCheck, Contributor, Finding
from civitals.monitor.model.units import count, duration, size

_SHOWN_OF_A_MEASURE, _NAMED = 3, 100
_RAISE_IT = "If it has to take that much, raise its `{}` under [[tool.civitals.budget]] in pyproject.toml."
_WORDS = {
    "memory": ("This test took {} of memory", smaller_inputs(None)),
    "gpu_memory": ("This test took {} of GPU memory", "Use smaller tensors or batches."),
    "retained": ("This test left {} behind", MEMORY.hint),
    "time": ("This test lasted {}", "Speed it up, or give it a smaller input."),
}


def detect(facts: Facts, found: list[Finding]) -> Iterator[Finding]:
    guarded = {(each.cause, each.victim) for each in found if each.kind == "over_budget"}
    for measure, tests in facts.excesses.items():
        worst = sorted(
            (it for name, it in tests.items() if (measure, name) not in guarded), key=lambda it: it[1] - it[0]
        )
        shown = [_finding(measure, *each) for each in worst[:_SHOWN_OF_A_MEASURE]]
        if rest := [test.id for _, _, test in worst[_SHOWN_OF_A_MEASURE:]]:
            shown[-1].later_victims = rest[:_NAMED]
            shown[-1].evidence.append(f"{count(len(rest), 'more test')} went over too, such as {rest[0]}")
        yield from shown


def _finding(measure: str, taken: float, limit: float, test: AttemptResult) -> Finding:
    (took, advice), is_time = _WORDS[measure], measure == "time"
    show = duration if is_time else size
    return Finding(
        kind="over_budget",
        cause=measure,
        severity="warning",
        victim=test.id,
        phase=None,
        unit="seconds" if is_time else "bytes",
        contributors=[Contributor("test", test.id, round(taken, 3) if is_time else int(taken))],
        summary=f"{took.format(show(taken))}, and its budget is {show(limit)}.",
        advice_steps=[AdviceStep(advice), AdviceStep(_RAISE_IT.format(measure))],
        at_seconds=test.at_seconds,
        limit=limit,
    )


def check_of(rules: BudgetRules, tests: Results) -> BudgetCheck | None:
    """What kept the budgets from being applied. A test has GPU figures only if it uses a GPU."""
    if not (rules.patterns or rules.problems):
        return None
    problems, unmatched, checked = list(rules.problems), list[str](), set[str]()
    for (pattern, limits), seen in zip(rules.patterns, _measures_seen(rules, tests), strict=True):
        checked |= limits.keys() & (seen or ())
        if seen is None:
            unmatched += filter(None, [pattern])
        else:
            wanted = limits.keys() - seen - {"gpu_memory"}
            whose = f"the tests of {pattern!r}" if pattern else "the tests"
            problems += [
                f"The `{each}` budget was not checked, since {whose} have no such figure." for each in sorted(wanted)
            ]
    if rules.patterns and not tests:
        problems.append("No budget was checked, since no test's name was seen.")
    return BudgetCheck(problems[:10], unmatched[:10] if tests else [], sorted(checked))


def _measures_seen(rules: BudgetRules, tests: Results) -> list[set[str] | None]:
    """For each pattern, or `None` if no test matches it. One pass serves them all, and stops as soon as it can."""
    seen: dict[int, set[str]] = {}
    waiting = dict(enumerate(rules.patterns))
    for test in (each for each in tests if each.outcome != "skipped"):
        for index in [each for each, (pattern, _) in waiting.items() if matches(pattern, test.id)]:
            seen.setdefault(index, set()).update(key for key, value in taken_by(test).items() if value is not None)
            if seen[index].issuperset(waiting[index][1]):
                del waiting[index]
        if not waiting:
            break
    return [seen.get(index) for index in range(len(rules.patterns))]
