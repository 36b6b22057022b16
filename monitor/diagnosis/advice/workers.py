"""What to do where too many workers ran at once."""

from civitals.monitor.diagnosis.accounting.resources import GPU_MEMORY, MEMORY
from civitals.monitor.diagnosis.accounting.shortage import Shortage
from civitals.monitor.frameworks.framework import Framework
from civitals.monitor.history.demand import Demand
from civitals.monitor.model.case_ids import family
from civitals.monitor.model.report import AdviceStep
from civitals.monitor.model.units import count
from civitals.monitor.timeline.worker import Worker

_TAKE_TURNS = AdviceStep(
    "Or keep the workers, and let `civitals run --fit auto` make the heavy tests take turns.",
    "It needs an earlier run of the job to go by.",
)
_PLAN = AdviceStep("Once a whole run has passed, see how many workers fit:", command="civitals plan")


def fewer_workers(shortage: Shortage, framework: Framework) -> list[AdviceStep]:
    split, resource, show = shortage.split, shortage.resource, shortage.resource.show
    siblings = {each.worker: each.amount for each in split.holdings if each.worker}
    own = sum(each.amount for each in split.holdings if each.span)
    rest, limit = split.total - own - sum(siblings.values()), split.limit or split.total
    sizes = {**siblings, shortage.worker: own} if shortage.worker else siblings
    needs = sorted((max(now, _peak(worker, shortage)) for worker, now in sizes.items()), reverse=True)
    workers, too_much = count(len(needs), "worker"), f"need more than the {show(limit)} there is"
    can_be_fitted = framework.can_be_fitted and resource in (MEMORY, GPU_MEMORY)
    if resource is GPU_MEMORY and len(needs) > 2 and not any(_went_on_to_pass(each, shortage.t) for each in sizes):
        why = f"{workers} {too_much}, and none of their tests got to its peak."
        then = _PLAN if can_be_fitted else AdviceStep("Size the workers by the heaviest tests of that run.")
        return [AdviceStep(f"{framework.fewer_workers.format(1)}.", why), then]
    fit = Demand(needs, rest).most_workers(limit, at_most=len(needs) - 1)
    need = f"need {'at least ' * (resource is MEMORY)}{show(rest + sum(needs))} and have only {show(limit)}"
    need = too_much if rest + sum(needs) < limit or show(rest + sum(needs)) == show(limit) else need
    if not fit:
        more = resource.more[0].upper() + resource.more[1:]
        return [AdviceStep(f"{more}.", f"{workers} {need}, and the largest doesn't fit alone.")]
    why = f"{workers} {need}; {fit} {'fits' if fit == 1 else 'fit'}, at the size seen so far."
    # Taking turns frees only what tests need while they run, and not what each worker keeps.
    kept = own - split.shares.get("test", 0)
    turns_help = shortage.worker is not None and rest + needs[0] + kept * (len(needs) - 1) <= limit
    return [
        AdviceStep(f"{framework.fewer_workers.format(fit)}.", why),
        AdviceStep(f"Or {', or '.join(filter(None, (framework.heavy_tests, resource.more)))}."),
        *[_TAKE_TURNS] * (can_be_fitted and turns_help),
        *[_PLAN] * can_be_fitted,
    ]


def _went_on_to_pass(worker: Worker | None, t: float) -> bool:
    return worker is not None and getattr(worker.activity_at(t).span, "outcome", "") == "passed"


def _peak(worker: Worker, shortage: Shortage) -> int:
    if shortage.resource is GPU_MEMORY:
        # A worker that ran another case of the same test shows where this one was heading.
        test = family(worker.activity_at(shortage.t).victim or "")
        alike = (each for each in shortage.job.workers if family(each.activity_at(shortage.t).victim or "") == test)
        return max((shortage.job.gpus.peaks.get(each.process, 0) for each in alike if each.process), default=0)
    attempts = worker.attempts.heaviest_before(shortage.t) if shortage.resource is MEMORY else []
    return max((each.highest_seen for each in attempts), default=0)
