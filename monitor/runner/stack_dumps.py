"""Takes the Python stacks of the job's processes: never their variables."""

import contextlib
import os
import re
import shutil
import subprocess
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from civitals.monitor.model.marks import Frame
from civitals.monitor.model.messages import StackTarget
from civitals.monitor.model.records import ProcessStack, StacksTaken, ThreadStack
from civitals.monitor.runner.family import is_alive
from civitals.monitor.sources.process import signal_set

_MAX_THREADS = 32
_MAX_FRAMES = 60
_DUMP_PATIENCE = 0.15
_THREAD_LINE = re.compile(r"(?:Current t|T)hread 0x([0-9a-f]+)")
_FRAME_LINE = re.compile(r'  File "(.*)", line (\d+) in (.*)')


class _SpyFrame(msgspec.Struct):
    name: str
    filename: str
    line: int


class _SpyThread(msgspec.Struct):
    thread_id: int
    thread_name: str | None
    os_thread_id: int | None
    frames: list[_SpyFrame]


def take_stacks(step: str, targets: list[StackTarget], seconds: float, marks_folder: Path | None) -> StacksTaken:
    """With `marks_folder`, the job is being stopped anyway, and the probe may be signalled for a dump."""
    targets = [target for target in targets if is_alive(target.local_pid, target.start_tick)]
    with ThreadPoolExecutor(max(1, len(targets))) as pool:
        results = list(pool.map(lambda target: _spy(target.local_pid, seconds), targets))
    stacks, problem = [], None
    for target, result in zip(targets, results, strict=True):
        threads = result if isinstance(result, list) else _ask_probe(target, marks_folder) if marks_folder else []
        if threads:
            stacks.append(ProcessStack(target.local_pid, threads[:_MAX_THREADS]))
        elif isinstance(result, str):
            problem = problem or result
    return StacksTaken(time.monotonic(), step, stacks, problem)


def _spy(pid: int, seconds: float) -> list[ThreadStack] | str:
    """The threads, or what went wrong."""
    program = shutil.which("py-spy", path=sysconfig.get_path("scripts")) or shutil.which("py-spy")
    if program is None:
        return "py-spy was not found"
    deadline, problem = time.monotonic() + seconds, ""
    for _ in range(3):  # it doesn't pause the process, so a busy one can change under it
        try:
            done = subprocess.run(
                [program, "dump", "--nonblocking", "--json", "--pid", str(pid)],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=max(0.01, deadline - time.monotonic()),
                env={},
                start_new_session=True,  # out of the way of Ctrl-C
            )
            threads = msgspec.json.decode(done.stdout, type=list[_SpyThread])
        except subprocess.TimeoutExpired:
            return "py-spy took too long"
        except OSError as error:
            return f"py-spy: {error.strerror}"
        except msgspec.DecodeError:
            problem = "py-spy: " + done.stderr.decode(errors="replace").strip().partition("\n")[0][:200]
            continue
        threads.sort(key=lambda thread: (thread.thread_name != "MainThread", thread.os_thread_id != pid))
        return [
            ThreadStack(
                thread.thread_id,
                (thread.thread_name or "")[:200],
                [_frame(each.filename, each.line, each.name) for each in thread.frames[:_MAX_FRAMES]],
            )
            for thread in threads
        ]
    return problem


def _frame(file: str, line: int, function: str) -> Frame:
    with contextlib.suppress(OSError):
        file = file.removeprefix(os.getcwd() + os.sep)
    return Frame(file[-300:], line, function[:200])


def _ask_probe(target: StackTarget, marks_folder: Path) -> list[ThreadStack]:
    if target.dump_file is None or target.dump_signal is None:
        return []
    path, pid = marks_folder / target.dump_file, target.local_pid
    try:
        # Any other process would die of the signal, or write its dump into a file of the test's.
        catches_it = target.dump_signal in signal_set(pid, b"SigCgt")
        if not catches_it or not path.samefile(f"/proc/{pid}/fd/{target.dump_descriptor}"):
            return []
        with path.open("rb") as dump:
            dump.seek(0, os.SEEK_END)
            os.kill(pid, target.dump_signal)
            text, deadline = b"", time.monotonic() + _DUMP_PATIENCE
            while time.monotonic() < deadline:  # nothing marks the end of a dump but silence
                time.sleep(0.03)
                if not (more := dump.read(1 << 20)) and text:
                    break
                text += more
    except (OSError, ValueError):
        return []
    return parse_faulthandler(text.decode(errors="replace"))


def parse_faulthandler(text: str) -> list[ThreadStack]:
    threads: list[ThreadStack] = []
    for line in text.splitlines():
        if heading := _THREAD_LINE.match(line):
            threads.append(ThreadStack(int(heading[1], 16), "", []))
        elif (frame := _FRAME_LINE.match(line)) and threads and len(threads[-1].frames) < _MAX_FRAMES:
            threads[-1].frames.append(_frame(frame[1], int(frame[2]), frame[3]))
    return threads[::-1]  # it lists the newest first
