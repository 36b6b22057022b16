"""One process's Python stacks, through py-spy: never its variables, and without pausing it."""

import shutil
import subprocess
import sysconfig
import time

import msgspec

from civitals.monitor.model.marks import ThreadStack
from civitals.monitor.sources.stacks.frames import MAX_FRAMES, MAX_THREADS, frame
from civitals.monitor.sources.stacks.programs import run_until
from civitals.monitor.sources.threads import cpu_seconds_of, state_of

_MAX_HEAP_BYTES = 512 << 20


class _SpyFrame(msgspec.Struct):
    name: str
    filename: str
    line: int


class _SpyThread(msgspec.Struct):
    thread_id: int
    thread_name: str | None
    os_thread_id: int | None
    frames: list[_SpyFrame]


def program() -> str | None:
    return shutil.which("py-spy", path=sysconfig.get_path("scripts")) or shutil.which("py-spy")


def dump(pid: int, seconds: float, folder: str | None, native: bool = False) -> list[ThreadStack] | str:
    """The threads, or what went wrong. Files within `folder` are named relative to it. `native` does pause it."""
    spy = program()
    if spy is None:
        return "py-spy was not found"
    deadline, problem = time.monotonic() + seconds, ""
    for _ in range(3):  # a busy process can change under it
        try:
            command = [spy, "dump", "--native" if native else "--nonblocking", "--json", "--pid", str(pid)]
            out, err = run_until(deadline, command, _MAX_HEAP_BYTES * (4 if native else 1))
            threads = msgspec.json.decode(out, type=list[_SpyThread])
        except subprocess.TimeoutExpired:
            return "py-spy took too long"
        except OSError as error:
            return f"py-spy: {error.strerror}"
        except ValueError:
            problem = "py-spy: " + err.decode(errors="replace").strip().partition("\n")[0][:200]
            continue
        threads.sort(key=lambda thread: (thread.thread_name != "MainThread", thread.os_thread_id != pid))
        # A forked child's only thread may still have its parent's id.
        tids = (
            [pid]
            if len(threads) == 1
            else [each.os_thread_id or pid * (each is threads[0]) for each in threads[:MAX_THREADS]]
        )
        return [
            ThreadStack(
                thread.thread_id,
                (thread.thread_name or "")[:200],
                [frame(each.filename, each.line, each.name, folder) for each in thread.frames[:MAX_FRAMES]],
                state_of(pid, tid),
                tid,
                cpu_seconds_of(pid, tid),
            )
            for thread, tid in zip(threads[:MAX_THREADS], tids, strict=True)
        ]
    return problem
