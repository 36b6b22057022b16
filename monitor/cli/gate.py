"""`run --fail-on`: fails a job that passed. Where it can't tell, it says so."""

from collections.abc import Callable

from civitals.monitor.errors import UserError
from civitals.monitor.model.report import BudgetCheck, Report
from civitals.monitor.model.units import count
from civitals.monitor.run.step import settings_here

_FAILED = 1


class Gate:
    def __init__(self, fail_on: list[str]) -> None:
        """Raises UserError for a mistake in the budgets, before any time is spent on the tests."""
        self._fail_on, self._expects_budgets = fail_on, False
        self._needs_budgets = any(each.startswith("over_budget") for each in fail_on)
        if self._needs_budgets and (found := settings_here()):
            from civitals.monitor.diagnosis.budget_rules import BudgetRules

            rules = BudgetRules([found])
            if rules.problems:
                raise UserError(f"--fail-on can't check the budgets. {rules.problems[0]}")
            self._expects_budgets = bool(rules.patterns)

    def exit_code(self, of_the_command: int, report: Report | None, say: Callable[[str], None]) -> int:
        if of_the_command or not self._fail_on:
            return of_the_command
        if reason := self._reason_to_fail(report):
            say(f"the command passed, but --fail-on fails the job: {reason}")
            return _FAILED
        if report and self._needs_budgets and not report.budgets:
            say("--fail-on over_budget checked nothing, since no [[tool.civitals.budget]] was found")
        elif report and report.budgets and (unchecked := self._unchecked(report.budgets)):
            say(f"--fail-on {unchecked} checked nothing, since no test of this job has such a budget and such a figure")
        elif report and report.incomplete:
            say("--fail-on found nothing, but not everything could be checked: see the notes")
        return 0

    def _unchecked(self, budgets: BudgetCheck) -> str | None:
        checked = {f"over_budget/{each}" for each in budgets.measures} | {"over_budget" * bool(budgets.measures)}
        return next((each for each in self._fail_on if each.startswith("over_budget") and each not in checked), None)

    def _reason_to_fail(self, report: Report | None) -> str | None:
        if report is None:
            return "there is no verdict to check"
        if found := [each for each in report.findings if {each.kind, f"{each.kind}/{each.cause}"} & {*self._fail_on}]:
            first = f"{found[0].kind}/{found[0].cause}" + f" in {found[0].victim}" * bool(found[0].victim)
            return first + f", and {count(len(found) - 1, 'more finding')}" * bool(found[1:])
        if isinstance(report.budgets, BudgetCheck):
            return next(iter(report.budgets.problems), None) if self._needs_budgets else None
        return "the daemon is too old to check budgets" if self._expects_budgets else None
