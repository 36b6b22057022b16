"""The tests that took more than the project's budgets allow."""

import math
from typing import NamedTuple

from civitals.monitor.diagnosis.budget_rules import BudgetRules
from civitals.monitor.diagnosis.evidence.results import Results
from civitals.monitor.diagnosis.ignore_rules import IgnoreRules
from civitals.monitor.history.run_summary import figures_of
from civitals.monitor.model.history import FIELD_OF
from civitals.monitor.model.report import AttemptResult


class Excess(NamedTuple):
    taken: float
    limit: float
    test: AttemptResult  # its worst attempt


def taken_by(test: AttemptResult) -> dict[str, float | None]:
    """Without shared fixtures and first imports, or the order of the tests would decide."""
    own = figures_of(test)
    return {measure: getattr(own, field) for measure, field in FIELD_OF.items()}


def excesses_in(tests: Results, rules: BudgetRules, ignored: IgnoreRules) -> dict[str, dict[str, Excess]]:
    """By measure and test."""
    over: dict[str, dict[str, Excess]] = {measure: {} for measure in FIELD_OF}
    if not rules.patterns:
        return over
    least = {each: min(limits.get(each, math.inf) for _, limits in rules.patterns) for each in FIELD_OF}
    for test in tests.reaching({FIELD_OF[each]: amount for each, amount in least.items()}):
        for measure, taken in taken_by(test).items():
            if not taken or taken <= max(least[measure], over[measure].get(test.id, (0,))[0]):
                continue
            limit = rules.limit_of(test.id, measure)
            if limit and taken > limit and not ignored.covers("over_budget", measure, test.id):
                over[measure][test.id] = Excess(taken, limit, test)
    return over
