"""Chooses the stacks that belong to a stall, and trims them to what a reader needs."""

import math
import re
import sys
from collections.abc import Iterable
from itertools import takewhile

from msgspec.structs import replace

from civitals.monitor.diagnosis.evidence.stuck_workers import Pace
from civitals.monitor.model.case_ids import family
from civitals.monitor.model.frame_owners import is_harness, is_library, publisher_of
from civitals.monitor.model.marks import Frame, ThreadStack
from civitals.monitor.model.records import ProcessStack
from civitals.monitor.timeline.steps import Step
from civitals.monitor.timeline.worker import Process

_MAX_FRAMES = 15
_MAX_THREADS = 8
_RUNS_TESTS = re.compile(r"/(_pytest/(runner|main|config/__init__)|unittest/suite)\.py$")  # beyond it lies a driver
_STATES = {
    "running": "is running",
    "event_loop": "waits in its event loop",
    "sleep": "sleeps",
    "pipe_read": "waits to read from a pipe",
    "pipe_write": "waits to write to a full pipe",
    "child": "waits for a child",
    "socket": "waits on a socket",
    "file_lock": "waits for a lock on a file",
}


def runtime_of(process: Process) -> str:
    """Empty unless a probe, or its name, tells of one whose stacks can be read while it runs."""
    worker = process.worker
    host = worker.process if worker and not worker.is_outside else None
    if worker and host and (host is process or (host.name == process.name and worker.framework.runtime == "python")):
        return worker.framework.runtime  # a fork of Python has its parent's probe
    return "python" if process.looks_like_python else "jvm" if process.name == "java" else ""


def latest_stacks(step: Step, since: float, pids: Iterable[int], until: float = math.inf) -> list[ProcessStack]:
    by_pid = {stack.local_pid: stack for taken in step.stacks if since <= taken.t <= until for stack in taken.stacks}
    return [
        replace(by_pid[pid], threads=[*threads[:1], *(each for each in threads[1:] if not _is_harness_thread(each))])
        for pid in pids
        if pid in by_pid and (threads := by_pid[pid].threads)
    ]


def focused_on(pace: Pace, found: list[ProcessStack]) -> list[ProcessStack]:
    """The test's own thread first. Node's other threads are left out: they have tests of their own."""
    header, test, focused = pace.worker.header, family(pace.activity.victim or ""), []
    for stack in found:
        threads = stack.threads
        if stack.local_pid == header.pid and stack.runtime == "node":
            threads = [each for each in threads if each.ident == header.thread]
        elif stack.local_pid == header.pid and stack.runtime in ("jvm", "go") and test:
            method = test.rpartition(".")[2]  # it may be inherited
            threads = sorted(threads, key=lambda each: (each.test != test, each.test.rpartition(".")[2] != method))
        if threads:
            focused.append(replace(stack, threads=threads))
    return focused


def tests_first(found: list[ProcessStack]) -> list[ProcessStack]:
    """Maven's and Gradle's own JVMs only wait for the one that runs the project's code."""
    jvms = [each for each in found if each.runtime == "jvm"]
    if testing := [each for each in jvms if each.threads[0].test]:
        return testing + [each for each in found if each not in jvms]
    idle = [each for each in jvms if not innermost([each]) and each.threads[0].state != "unclosed_pool"]
    if idle == jvms:
        return sorted(found, key=lambda each: each.threads[0].state == "child")
    return [each for each in found if each not in idle]


def stack_of(pid: int, frames: list[Frame], thread: str = "MainThread") -> list[ProcessStack]:
    return [ProcessStack(pid, [ThreadStack(0, thread, frames)])] if frames else []


def place_in(frames: list[Frame]) -> str | None:
    """The innermost line of the project's own code."""
    own = _own_frame(frames)
    return _place_of(own) if own else None


def _own_frame(frames: list[Frame]) -> Frame | None:
    inside = takewhile(lambda each: not (_is_fork(each) or _RUNS_TESTS.search(each.file)), frames)
    own = [each for each in inside if not is_library(each)]
    return next((each for each in own if publisher_of(each) == publisher_of(own[-1])), None)


def _is_fork(frame: Frame) -> bool:
    """The frames beyond it are a copy of the parent's."""
    return frame.file.endswith("/multiprocessing/process.py") and frame.function.endswith("_bootstrap")


def innermost(stacks: list[ProcessStack]) -> str | None:
    return place_in(stacks[0].threads[0].frames) if stacks else None


def innermost_function(stacks: list[ProcessStack]) -> str | None:
    own = _own_frame(stacks[0].threads[0].frames) if stacks else None
    return f"{own.function}, at {_place_of(own)}" if own else None


def has_frames(stacks: list[ProcessStack]) -> bool:
    return any(thread.frames for stack in stacks for thread in stack.threads)


def why_none(step: Step, found: list[ProcessStack]) -> list[str]:
    """A line of evidence, if there is no stack and the reason is known."""
    problems = [f"no stack: {each.problem}" for each in step.stacks if each.problem]
    return [] if has_frames(found) else problems[-1:]


def render(stacks: list[ProcessStack], everything: bool = False) -> str | None:
    lines, most = [], sys.maxsize if everything else _MAX_THREADS
    for stack in stacks if has_frames(stacks) or everything else ():
        for thread in stack.threads[:most]:
            if frames := _trim(thread.frames):
                lines.append(f"pid {stack.local_pid}, " * bool(stack.local_pid) + f"{name_of(thread)}:")
            elif thread.state in _STATES:
                lines.append(f"pid {stack.local_pid} {_STATES[thread.state]}")
            lines += [_line_of(frame) for frame in frames[:_MAX_FRAMES]]
            if len(frames) > _MAX_FRAMES:
                lines.append(f"  and {len(frames) - _MAX_FRAMES} more")
        if len(stack.threads) > most:
            lines.append(f"pid {stack.local_pid}: {len(stack.threads) - most} more threads")
    return "\n".join(lines) or None


def name_of(thread: ThreadStack) -> str:
    return thread.name if thread.name.startswith("goroutine ") else f"thread {thread.name or thread.ident}"


def _line_of(frame: Frame) -> str:
    return f"  at {frame.function} ({_place_of(frame)})" if frame.function else f"  at {_place_of(frame)}"


def _place_of(frame: Frame) -> str:
    return f"{frame.file}:{frame.line}" if frame.line else frame.file


def _is_harness_thread(thread: ThreadStack) -> bool:
    """By the function that it was started with. In other runtimes than Python, the harness starts the tests' own."""
    target = next((frame for frame in reversed(thread.frames) if not frame.file.endswith("threading.py")), None)
    return target is not None and target.file.endswith((".py", ">")) and is_harness(target)


def _trim(frames: list[Frame]) -> list[Frame]:
    """From the innermost frame that isn't the harness's, out to where the harness called it."""
    kept: list[Frame] = []
    for frame in takewhile(lambda each: not _is_fork(each), frames):
        if not is_harness(frame):
            kept.append(frame)
        elif kept:
            break
    kept = [frame for frame in kept if not frame.file.startswith("<frozen importlib")] or frames
    own = _own_frame(frames)  # the harness may have been called back, as by a failed assert
    return kept if own is None or own in kept[:_MAX_FRAMES] else [*kept[: _MAX_FRAMES - 1], own]
