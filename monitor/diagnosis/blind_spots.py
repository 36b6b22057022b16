"""Says what could not be seen of a step, so that no finding is never taken for no trouble."""

from civitals.monitor.diagnosis.accounting.resources import limit_in_words
from civitals.monitor.diagnosis.evidence.containers import kill_in_anothers_container, unseen_client
from civitals.monitor.diagnosis.evidence.facts import Facts
from civitals.monitor.diagnosis.evidence.gpu_refusals import had_child
from civitals.monitor.frameworks.framework import UNPROBED
from civitals.monitor.model.report import Finding
from civitals.monitor.model.units import duration, size
from civitals.monitor.timeline.worker import Process

_KEEP_THE_PROBE = (
    "If the job sets PYTHONPATH, add to it instead: PYTHONPATH=src${PYTHONPATH:+:$PYTHONPATH}. "
    "Leave out python's -I and -E."
)
_UNDER_TOX = (
    "Set TOX_OVERRIDE='testenv.pass_env+=PYTHONPATH,CIVITALS_*'. "
    "If tox.ini sets PYTHONPATH, add to it instead: PYTHONPATH=src{:}{env:PYTHONPATH:}"
)
_FOR_NODE = (
    'If the job sets NODE_OPTIONS, add to it instead: NODE_OPTIONS="$NODE_OPTIONS --flag". '
    "Otherwise set CIVITALS_NODE_PROBE=1. A file that uses node:test has to be run with --test."
)
_IN_A_CONTAINER = (
    "For pytest or unittest in a container, install the daemon with `deploy/install.sh --container-probe`."
)
_NEAR_ITS_LIMIT = 0.9
_LAG = 0.05  # between a test's words and our hearing them
_NO_NAMES = "No test's name was seen. "
_ON_THE_RUNNER = (
    "For pytest or unittest, `civitals doctor` on the runner says how to get them. "
    "Put `civitals run --` before any other test framework."
)


def _members(facts: Facts) -> list[Process]:
    return [each for each in facts.job.processes.values() if not each.ours and facts.job.is_in(each, facts.scope)]


def about_names(facts: Facts, findings: list[Finding]) -> list[str]:
    """How to get the tests' names and figures, where they are missing."""
    job, step, has_errors = facts.job, facts.scope, any(each.severity == "error" for each in findings)
    has_a_probe = any(not each.is_outside for each in facts.workers)
    members = _members(facts)
    remedy = _UNDER_TOX if any(each.name == "tox" for each in members) else _KEEP_THE_PROBE
    if any(each.looks_like_node for each in members) and not any(each.looks_like_python for each in members):
        remedy = _FOR_NODE
    if any(each.problem is None for each in job.containers.claims.values()):
        remedy = _IN_A_CONTAINER
    if step.started.probe and not has_a_probe and any(each.framework is UNPROBED for each in facts.workers):
        return [f"civitals could not load into these tests' process, so they have no figures. {remedy}"]
    if facts.tests or job.is_incomplete or has_a_probe:
        return []
    if step.is_found:
        return [_NO_NAMES + (remedy if remedy is _IN_A_CONTAINER else _ON_THE_RUNNER)] * (job.saw_python and has_errors)
    if step.started.probe and step.ended and any(each.looks_like_python for each in members):
        return [f"{_NO_NAMES}For pytest and unittest, civitals has to load into Python. {remedy}"]
    if step.started.probe and step.ended and remedy is _FOR_NODE and has_errors:
        return [f"{_NO_NAMES}For JavaScript tests, civitals has to load into Node. {remedy}"]
    ran_go = any(each.name == "go" for each in job.processes.values())
    others = "go test prints them with -v or -json." if ran_go else "A script can name its own with `civitals mark`."
    lack = "The other tests' names were not seen. " if any(each.victim for each in findings) else _NO_NAMES
    return [lack + others] * bool(step.started.probe and step.ended and has_errors)


def about_containers(facts: Facts) -> list[str]:
    containers, steps = facts.job.containers, {each.started.step for each in facts.steps}
    unclaimed = (each for each in containers.claims.values() if each.problem and each.step in steps)
    return [
        f"A container that this job may have started is unclaimed, and not recorded: {each.problem}."
        for each in unclaimed
    ][:3]


def of_a_failure(facts: Facts, warnings: list[Finding]) -> list[str]:
    """Why a shortage can't be ruled out, in a step that failed with no finding."""
    ended, workers = facts.scope.ended, facts.workers
    probed = [each for each in workers if not each.is_outside]
    saw_it_fail, found = any(each.has_failures for each in probed), about_containers(facts)
    if not found and (client := unseen_client(facts.job, facts.scope, facts.job.end_of(facts.scope))):
        found.append(f"No container of {client} was seen. If it ran one, its engine may be on another machine.")
    if kill := kill_in_anothers_container(facts.job, facts.scope):
        found.append(
            f"After {duration(kill.t - facts.scope.started.t)} an OOM kill hit a container that is not known to be "
            "this job's. If the tests use it, look there first."
        )
    if facts.scope.is_found and not saw_it_fail and not facts.steps[1:]:
        found.append("The daemon doesn't read a job's output, so it can't see an error there. `civitals run` does.")
    if ended and ended.output_unread and not saw_it_fail:
        found.append(f"An error in the output could not be seen, since {ended.output_unread}.")
    members = [] if saw_it_fail else _members(facts)
    if ended and ended.printed_nothing and members[1:] and not found:
        found.append("The command printed nothing. If it sends its output to a file, an error there can't be seen.")
    tight = (each for each in members if each.limit and each.status != 0 and not each.worker)
    if it := next((each for each in tight if each.limit and each.limited > _NEAR_ITS_LIMIT * each.limit[1]), None):
        assert it.limit
        found.append(f"{it} reached {size(it.limited)} of its {limit_in_words(*it.limit)}, so it may have run out.")
    if any(each.told_failures for each in workers) and not facts.tests.has_failures:
        found.append("The tests' own summary counts failures, but civitals could not see which tests failed, or why.")
    elif not saw_it_fail and any(each.attempts and each.exit and each.exit.status is None for each in probed):
        found.append("civitals did not see how the tests' session ended, so it may have missed failures.")
    if any((each.kind, each.cause) == ("near_limit", "memory") for each in warnings):
        found.append("Memory came so close to its limit that it may have run out, with an error that doesn't say so.")
    tests_with_helpers = (
        attempt.name
        for worker in probed
        for mark in worker.printed
        for attempt in worker.attempts.latest_before(mark.t)
        if attempt.children or had_child(facts.job, attempt)
    )
    if test := next(tests_with_helpers, None):
        found.append(f"The output of {test} says that memory ran out, but none of its processes was seen to.")
    said = (mark for each in workers for mark in each.in_passing)
    weighed = [each for each in probed if not each.framework.has_a_heap]  # there, any thread's error goes unseen
    if loose := [each for each in said if not any(any(it.attempts_between(each.at - _LAG, each.at)) for it in weighed)]:
        when = duration(loose[-1].at - facts.scope.started.t)
        found.append(
            f"After {when} the output said that memory had run out, but the command went on. Look there first."
        )
    return found
