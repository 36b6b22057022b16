"""What every detector is given. Kills and stops are worked out once, so that no two detectors disagree on them."""

from functools import cached_property

from civitals.monitor.diagnosis.budget_rules import BudgetRules
from civitals.monitor.diagnosis.evidence.containers import reported_kills
from civitals.monitor.diagnosis.evidence.excesses import Excess, excesses_in
from civitals.monitor.diagnosis.evidence.oom_kills import Kill, kills_in
from civitals.monitor.diagnosis.evidence.results import Results
from civitals.monitor.diagnosis.evidence.stops import Stop, stop_of
from civitals.monitor.diagnosis.ignore_rules import IgnoreRules
from civitals.monitor.diagnosis.project_rules import settings_of
from civitals.monitor.model.containers import container_id
from civitals.monitor.model.records import ContainerKill
from civitals.monitor.model.report import Finding
from civitals.monitor.timeline.job import Job
from civitals.monitor.timeline.steps import Step
from civitals.monitor.timeline.worker import Worker


class Facts:
    """A fault in working one out fails each detector that asks for it: none goes on as if there had been no kill."""

    def __init__(self, job: Job, scope: Step, tests: Results) -> None:
        self.job, self.scope = job, scope  # the step that the report is of
        self.steps = [step for step in job.steps.values() if scope in step.lineage()]  # that one, and those inside it
        self.workers = job.workers_of(scope)
        self.tests = tests
        settings = settings_of(job, scope)
        self.ignored, self.budgets = IgnoreRules(settings), BudgetRules(settings)

    def own_workers(self, step: Step) -> list[Worker]:
        """Without those of the steps inside it."""
        return [each for each in self.workers if each.step == step.started.step]

    @cached_property
    def kills(self) -> list[Kill]:
        job, scope = self.job, self.scope
        return [
            kill
            for kill in kills_in(job)
            if (job.is_in(kill.process, scope) if kill.process else scope.overlaps(kill.event.since, kill.event.t))
        ]

    @cached_property
    def unsampled_kills(self) -> list[ContainerKill]:
        """In the job's containers, but with no figures."""
        seen = {each.container for kill in self.kills for each in kill.casualties}
        seen |= {container_id(path) for kill in self.kills for path in kill.event.kills}
        seen |= {container_id(each.cgroup) for kill in self.kills for each in kill.logged}
        return [each for each in reported_kills(self.job, self.scope) if each.container.id not in seen]

    @cached_property
    def excesses(self) -> dict[str, dict[str, Excess]]:
        return excesses_in(self.tests, self.budgets, self.ignored)

    @cached_property
    def stops(self) -> dict[Step, Stop]:
        return {step: stop for step in self.job.steps.values() if (stop := stop_of(self.job, step))}

    @cached_property
    def failed_outside_tests(self) -> bool:
        tests_failed = any(any(worker.failed_tests) for worker in self.workers)
        return bool(self.scope.status) and not tests_failed

    def judged(self, finding: Finding, step: Step, could_be_deliberate: bool = True) -> Finding:
        """An error needs a test that didn't pass in the end, or a step that didn't. Otherwise it is a warning."""
        outcome = self.tests.last_outcome_of(finding.victim or "")
        excused = outcome in ("passed", "skipped") and could_be_deliberate
        if excused or (outcome not in ("failed", "unfinished") and self._passed(step, finding)):
            finding.severity = "warning"
            finding.advise(*[each for each in finding.advice_steps if each.purpose != "today"] or finding.advice_steps)
            passed = f"the {'test' if excused else 'step'} passed all the same"
            finding.evidence.append("the test was then skipped" if excused and outcome == "skipped" else passed)
        return finding

    def _passed(self, step: Step, finding: Finding) -> bool:
        if not step.is_found:
            return step.status == 0
        t = self.job.started.t + (finding.at_seconds or 0)
        running = [each for each in self.job.context.entries if each.entry == "step" and each.alive_at(t - 0.5)]
        return bool(running) and all(each.status == 0 for each in running)
