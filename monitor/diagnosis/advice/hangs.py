"""Says what a stall waits for, and how that kind of hang is mended."""

from itertools import takewhile

from civitals.monitor.diagnosis.advice import jvm_locks
from civitals.monitor.diagnosis.advice.wait_words import UNKNOWN, words_for
from civitals.monitor.diagnosis.evidence import stacks
from civitals.monitor.diagnosis.evidence.waits import Wait, Waits
from civitals.monitor.model.frame_owners import is_library
from civitals.monitor.model.report import AdviceStep, Finding
from civitals.monitor.model.units import count
from civitals.monitor.timeline.worker import Worker

_LOOP = (
    "Check whether the code{at} is in an endless loop. If it is, make the loop end.\n"
    "If it is only slow, speed that code up, give it a smaller input, or raise the limit."
)
_LONG_DIFF = (
    "An assert has failed{at}, and pytest is still working out the difference between two large values.\n"
    "Compare their lengths or digests, or run with --assert=plain."
)
_NATIVE_LOCK = "Look for a deadlock between its threads: a lock that is taken twice, or a channel that nobody serves."
_SPAWN = (
    'Start it with multiprocessing.get_context("spawn") or "forkserver".\n'
    "A forked child gets a copy of every lock, also of those that other threads held, and nothing releases it."
)
_PERHAPS_FORKED = 'If a thread of its parent held it at the fork, use multiprocessing.get_context("spawn").'
_ORDER = "Several threads wait for locks{at}.\nTake the locks in the same order everywhere, and never take one twice."
_ITS_OWN = (
    "No other thread is there to release the lock{at}.\nIf this thread holds it already, use an RLock or don't "
    "take it twice. Otherwise an earlier error left it locked: take it with `with`."
)
_PATTERN = "A regular expression may be backtracking{at}.\nRewrite it without nested repeats, or bound its input."
_NO_TIMEOUT_IN_NODE = " A test's own timeout can't interrupt JavaScript that never awaits."
_NO_DAEMON = "Run Gradle with --no-daemon, so that the next report shows where the build was."
_STOP_IT = "Tell the {} to stop before anything waits for it, and give that wait a timeout."


def add_to(finding: Finding, stall: Waits | None, worker: Worker | None) -> None:
    """The stacks, what they show, and the advice."""
    finding.stack = stacks.render(stall.stacks) if stall else None
    if finding.cause not in ("blocked", "busy"):
        finding.advise("Run it alone, with a longer limit.")
    elif stall:
        sentence, advice = _describe(stall, worker, finding.cause)
        deadlock, remedy = jvm_locks.about_a_deadlock(stall)
        if deadlock and stall.waits[0].what != "running":  # or it is not what holds the test up
            sentence, advice = "", [AdviceStep(remedy)]
        finding.add_to_summary(sentence, deadlock)
        finding.advise(*advice)
    else:
        finding.advise(*_steps(_LOOP if finding.cause == "busy" else UNKNOWN, None))


def _steps(advice: str, place: str | None) -> list[AdviceStep]:
    """It is split before the job's own words are put in."""
    text, _, detail = advice.partition("\n")
    at = f" at {place}" if place else ""
    return [AdviceStep(text.format(at=at), detail.format(at=at))]


def _describe(stall: Waits, worker: Worker | None, cause: str) -> tuple[str, list[AdviceStep]]:
    """A sentence for the summary, which may be empty, and the advice."""
    root, first = stall.root, stall.waits[0]
    place, is_busy = root.place or first.place, cause == "busy" or root.is_busy
    is_a_tools = root.runtime == "jvm" and not place and root.what != "unclosed_pool"  # as Maven's own waits are
    if root.runtime == "jvm" and root.what not in ("running", "") and not is_a_tools:
        is_busy = False  # the CPU time is its compiler's or its collector's
    # What goes wrong between a test and a program that it runs is mended in the test.
    runtime = first.runtime if root.what.startswith("pipe_") else root.runtime or first.runtime
    if (holder := stall.pipe_holder) and not is_busy and root.what != "pipe_write":
        return (
            f"{holder} was left running in the background, and keeps open the pipe that is being read.",
            [AdviceStep(f"Redirect the output of {holder.name} to a file or /dev/null, or stop it before its parent.")],
        )
    if first.runtime == "node" and first.what == "child" and not (root.place or root.what == "pipe_write"):
        root, is_busy, runtime = first, False, "node"
    if any(each.function.startswith("org.gradle.launcher.daemon.client.") for each in root.thread.frames):
        return "Gradle was waiting for its daemon, whose work can't be seen from this job.", [AdviceStep(_NO_DAEMON)]
    if is_a_tools and not is_busy:
        return "", _steps(UNKNOWN, None)
    if is_busy:
        is_a_pattern = any(each.file.endswith(("/re/__init__.py", "/re.py")) for each in root.thread.frames[:1])
        is_a_pattern |= any(each.function.startswith("java.util.regex.") for each in root.thread.frames[:1])
        is_a_diff = any("/_pytest/assertion/" in each.file for each in takewhile(is_library, root.thread.frames))
        is_a_diff &= not any(each.function.endswith("exec_module") for each in root.thread.frames)
        doing, advice = "is computing", _LONG_DIFF if is_a_diff else _PATTERN if is_a_pattern else _LOOP
        advice += _NO_TIMEOUT_IN_NODE * (root.runtime == "node")
    else:
        doing, advice = words_for(root.what, runtime)
    if root.what == "lock" and not is_busy and not root.thread.frames:
        advice = _NATIVE_LOCK
    elif root.what == "lock" and not is_busy and root.runtime not in ("jvm", "native", "go"):
        doing, advice = _about_a_lock(stall, worker)
    steps = _steps(advice, place)
    if (
        not is_busy
        and root is not first
        and root.what in ("queue_get", "event", "sleep", "socket", "poll", "event_loop")
    ):
        is_a_thread = root.pid == first.pid
        daemon = "Or start it with daemon=True." * (is_a_thread and _is_leaving(first))
        steps = [AdviceStep(_STOP_IT.format("thread" if is_a_thread else "process"), daemon), *steps * bool(root.place)]
    doing += f" at {root.place}" if root.place and doing else ""
    if not is_busy and (held := jvm_locks.about_its_holder(stall)):
        doing, steps = doing + held[0], [AdviceStep(held[1])]
    if root is first and root.what != "unclosed_pool":
        return f"It {doing}." if doing and not is_busy else "", steps
    return f"{_name(root, first)} {doing}." if doing else "", steps


def _about_a_lock(stall: Waits, worker: Worker | None) -> tuple[str, str]:
    root, (doing, advice) = stall.root, words_for("lock", "python")
    threads, process = stall.threads_of(root), root.process
    is_a_test = process and worker and worker.runs_tests_in(process, worker.activity_at(process.started + 1).span)
    if process and process.forked and not (threads[1:] or is_a_test):
        of_the_harness = next((each.threads for each in worker.usage.changes), 1) if worker else 1
        if (beside := process.parents_threads - max(1, of_the_harness)) > 0:
            return f"was forked while {count(beside, 'other thread')} ran, and {doing}", _SPAWN
        return doing, f"{_ITS_OWN} {_PERHAPS_FORKED}"
    if sum(each.what == "lock" and each.place is not None for each in threads) > 1:
        return doing, _ORDER
    return doing, advice if any(
        each.place and each.what not in ("lock", "thread", "future") for each in threads
    ) else _ITS_OWN


def _is_leaving(wait: Wait) -> bool:
    return any(each.function == "_shutdown" for each in wait.thread.frames)


def _name(wait: Wait, first: Wait) -> str:
    if wait.pid == first.pid:
        return (
            f"Its {'thread ' * (not wait.thread.name.startswith('goroutine'))}{wait.thread.name or wait.thread.ident}"
        )
    process, starter = wait.process or f"pid {wait.pid}", wait.process and wait.process.starter
    if wait.is_helper and starter and starter.type != "harness":
        return f"The process {process}, which {starter.type} {starter.name} started,"
    return f"The process {process}"
