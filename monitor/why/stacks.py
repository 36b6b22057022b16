"""The stacks of a test that hangs under `why`: every thread's and every child's, with native frames."""

import os

from civitals.monitor.diagnosis.evidence import stacks
from civitals.monitor.model.frame_owners import is_harness, is_library
from civitals.monitor.model.marks import Frame, ThreadStack
from civitals.monitor.model.records import ProcessStack
from civitals.monitor.model.why import Site, Trial
from civitals.monitor.run.process_sizes import ProcessSizes
from civitals.monitor.sources.stacks import native as native_programs
from civitals.monitor.sources.stacks import py_spy, without_frames

_SECONDS, _MAX_PROCESSES = 10.0, 16


def add_stacks(trial: Trial, pid: int, sizes: ProcessSizes, native: bool = True) -> None:
    """And as its site, the line that the test is at."""
    sizes.members(afresh=True)
    members, lines = sizes.with_descendants([pid])[: _MAX_PROCESSES if native else 1], []
    for member in members:
        threads, problem = _threads_of(member.pid, member.pid == pid or member.name.startswith("py"), native)
        shown = stacks.render([ProcessStack(member.pid, threads)], everything=True)
        lines += [f"{member.name} (pid {member.pid})" + f", with no stack: {problem}" * bool(problem), shown or ""]
        frames = [each for thread in threads[:1] for each in thread.frames if each.file.endswith(".py")]
        if member.pid == pid and (own := next((each for each in frames if not is_library(each)), None)):
            stack = [_described(each) for each in frames if not is_harness(each) and not _is_pythons(each)]
            trial.sites = [Site(own.file, own.line, own.function, trial.amount, stack[:12])]
    trial.stacks = "\n".join(filter(None, lines)) if native else None


def _threads_of(pid: int, is_python: bool, native: bool) -> tuple[list[ThreadStack], str]:
    here, found = os.getcwd(), ""
    if is_python:
        with_c = py_spy.dump(pid, _SECONDS, here, native=True) if native else ""
        found = with_c if isinstance(with_c, list) else py_spy.dump(pid, _SECONDS, here)  # type: ignore[assignment]
    elif native_programs.is_the_projects(pid, False, here):
        found = native_programs.dump(pid, _SECONDS, here)  # type: ignore[assignment]
    return (without_frames(pid), found) if isinstance(found, str) else (found, "")


def _is_pythons(frame: Frame) -> bool:
    return is_library(frame) and "-packages/" not in frame.file


def _described(frame: Frame) -> str:
    return f"{frame.file.rpartition('-packages/')[2]}:{frame.line} in {frame.function}"
