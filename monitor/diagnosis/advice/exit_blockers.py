"""What keeps a process alive once its tests have finished, and which test left it."""

from typing import Literal

from civitals.monitor.diagnosis.advice.steps import today
from civitals.monitor.diagnosis.evidence.stops import Stop
from civitals.monitor.diagnosis.evidence.stuck_workers import Pace
from civitals.monitor.model.case_ids import family
from civitals.monitor.model.records import ProcessStack
from civitals.monitor.model.report import AdviceStep, Contributor, Finding
from civitals.monitor.model.units import duration
from civitals.monitor.timeline.spans import Span


def name_threads(finding: Finding, pace: Pace, found: list[ProcessStack], starters: list[Span]) -> None:
    threads = pace.worker.exit.threads if pace.worker.exit else []
    if found and found[0].local_pid == pace.worker.header.pid:  # an idle pool's threads have left by now
        threads = [thread for thread in threads if any(thread.ident == each.ident for each in found[0].threads)]
    if threads and all(thread.name.startswith("ThreadPoolExecutor") for thread in threads):
        finding.add_to_summary(
            f"A thread pool, first used by {threads[0].starter}, was still running some test's task."
        )
        how = "Find who submitted the task in the stack, and make that test stop it and shut the pool down."
        why = "Python waits for a pool's threads before it runs atexit handlers. Only a daemon thread is left behind."
        finding.advise(AdviceStep(how, why))
        return
    culprits = [(thread.starter_type, thread.starter, f"thread {thread.name}") for thread in threads]
    culprits = culprits or [(span.type, span.name, "a child process") for span in starters if span.type != "harness"]
    if culprits:
        _blame(finding, pace, [each[:2] for each in culprits])
        _, starter, what = culprits[0]
        finding.add_to_summary(f"{starter} had left {what} running.")
        runtime = "The JVM" if pace.worker.framework.runtime == "jvm" else "Python"
        why = f"{runtime} waits for it, unless it is a daemon."
        finding.advise(AdviceStep(f"Make {starter} stop {what} before it ends.", why))


def name_open_handles(finding: Finding, pace: Pace, stop: Stop) -> None:
    """Node's event loop runs for as long as anything could wake it."""
    handles = pace.worker.exit.threads if pace.worker.exit else []
    finding.describe(stop.how, f"The tests had finished {duration(pace.age)} earlier, but Node had not exited.")
    cure = "close what the tests leave open: a timer such as setInterval, a watcher or a connection pool"
    if handles:
        _blame(finding, pace, [(each.starter_type, each.starter) for each in handles])
        finding.add_to_summary(f"It waits for {handles[0].name} that was opened during {handles[0].starter}.")
        cure = "close it before the test ends, or in afterEach or afterAll"
    flag = pace.worker.framework.forced_exit
    finding.advise(flag and today(f"add {flag} to the test command"), f"To fix it, {cure}.")


def _blame(finding: Finding, pace: Pace, starters: list[tuple[Literal["test", "fixture", "harness"], str]]) -> None:
    names = dict.fromkeys((kind, family(starter)) for kind, starter in starters)
    finding.contributors = [Contributor(kind, starter, round(pace.age, 3)) for kind, starter in names][:10]
