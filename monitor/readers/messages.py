"""The lines in which programs say that a resource ran out. Every repetition in a pattern is bounded."""

import re
from typing import Any, NamedTuple

from civitals.monitor.model.signals import Signal, is_crash
from civitals.monitor.model.units import signal_name
from civitals.monitor.probe.civitals_probe import gpu_messages

FIGURES = ("requested", "total", "free", "allocated", "reserved", "allowed")


class Message(NamedTuple):
    kind: str
    cause: str
    what: str  # in our words: the line itself may hold a secret
    figures: dict[str, int] = {}  # noqa: RUF012
    gpu_error: dict[str, Any] | None = None  # the fields of a `model.gpu_marks.GpuError`
    is_of_the_job: bool = False  # the CI's or the kernel's, and no test's


class _Row(NamedTuple):
    verdict: str  # kind/cause
    what: str
    keyword: str  # a line is looked at only if it has one; several are parted by |
    pattern: str = ""  # by default, the keyword is enough


_REFUSED, _HEAP = "An allocation was refused", "A runtime's heap was full"
_LIMIT, _KILLED = "A time limit was reached", "A process was killed with SIGKILL"
# The first that matches counts.
_OF_PROGRAMS = (
    _Row("gpu_fault/device_lost", "The GPU fell off the bus", "fallen off the bus|GPU is lost"),
    _Row("gpu_fault/xid", "The GPU's driver reported an Xid error", "NVRM: Xid", r"Xid \([^)]{1,30}\): (?!45,)\d"),
    _Row("exhausted/shm", "Shared memory ran out", "out of shared memory|insufficient shared memory"),
    _Row("exhausted/shm", "Shared memory ran out", "No space left", r"</torch_\w|/dev/shm\b|/psm_|/nccl-"),
    _Row(
        "exhausted/disk",
        "A disk was full",
        "No space left|no space left|quota exceeded",
        r"(?i)left on device|disk quota",
    ),
    _Row("exhausted/disk", "A disk was full", "[WinError 112]|database or disk is full"),
    _Row("exhausted/descriptors", "File descriptors ran out", "oo many open files"),
    _Row(
        "exhausted/pids",
        "No more threads or processes could be started",
        "create native thread|create new native thread|can't start new thread|create new OS thread|Cannot fork",
    ),
    _Row(
        "exhausted/pids",
        "No more threads or processes could be started",
        "temporarily unavailable",
        r"(?:fork|pthread_create|[Tt]hread creation|spawn thread)\b.{0,60}temporarily unavailable",
    ),
    _Row("alloc_failure/unknown", _HEAP, "java.lang.OutOfMemoryError|heap out of memory|System.OutOfMemoryException"),
    _Row(
        "alloc_failure/unknown", _HEAP, "out of memory", r"^fatal error: (?:runtime: )?out of|^runtime: out of memory"
    ),
    _Row("alloc_failure/unknown", _REFUSED, "MemoryError", r"(?:^|^E {1,12}|- )[\w.]{0,80}MemoryError(?::|$)"),
    _Row(
        "alloc_failure/unknown",
        _REFUSED,
        "std::bad_alloc",
        r"(?:^|instance of '|of type |what\(\): {1,3}|description \"|Error: )std::bad_alloc",
    ),
    _Row("alloc_failure/unknown", _REFUSED, " bytes failed", r"memory allocation of \d{1,20} bytes failed"),
    _Row("alloc_failure/unknown", _REFUSED, "annot allocate memory", r"(?:Errno 12\]|:|\() ?[Cc]annot allocate memory"),
    _Row(
        "alloc_failure/unknown", _REFUSED, "DefaultCPUAllocator: |[WinError 1455]|[WinError 8]|LLVM ERROR: out of mem"
    ),
    _Row("alloc_failure/unknown", _REFUSED, "OOM when allocating|out of memory allocating"),
    _Row(
        "killed/signal",
        _KILLED,
        "Killed",
        r"(?:^|: {0,9}\d{1,9} |by signal: |\] )Killed(?:\.?$| {2,}| signal)|error: Killed s",
    ),
    _Row("killed/signal", _KILLED, "SIGKILL", r"\(signal: 9, |died with <Signals.SIGKILL|Received signal: SIGKILL"),
    _Row(
        "killed/signal",
        _KILLED,
        'Error 137|signal: killed|Received "killed"',
        r"\*\*\* .{0,300}Error 137$|^signal|^Rec",
    ),
    _Row(
        "crash/signal",
        "A process crashed",
        "Segmentation fault|Aborted|Bus error|Illegal instruction|Floating point exc|Floating-point exc",
        r"(?:Fatal Python error: |: {0,9}\d{1,9} |by signal: )[SABIF]\w{2,11}\b"
        r"|^[A-Za-z -]{7,25}(?: \(core dumped\))?$",
    ),
    _Row(
        "crash/signal",
        "A process crashed",
        "Windows fatal exception: |(signal: 6, |(signal: 11, |SIGSEGV: segmentation",
    ),
    _Row("crash/unknown", "A worker died", "crashed while running", r"[Ww]orker '?gw\d"),
    _Row("timeout/unknown", "pytest-timeout's limit was reached", "Failed: Timeout", r"Timeout \(?>\d"),
    _Row("timeout/unknown", "pytest-timeout's limit was reached", "+ Timeout +"),
    _Row("timeout/unknown", "go test's time limit was reached", "panic: test timed out|Test killed with quit: ran too"),
)
_OF_THE_JOB = (
    _Row("oom_kill/unknown", "The kernel killed a process for lack of memory", "of memory: Kill|oom-kill:constraint="),
    _Row("oom_kill/unknown", "The kernel killed a process for lack of memory", "result 'oom-kill'|by the OOM killer"),
    _Row(
        "oom_kill/unknown",
        "A container was killed for lack of memory",
        "OOMKilled",
        r"(?i)reason\W{1,9}OOMK|OOMKilled\W{1,4}true",
    ),
    _Row(
        "oom_kill/unknown",
        "systemd-oomd killed a unit",
        "systemd-oomd killed|due to memory pressure|due to memory used",
    ),
    _Row("oom_kill/unknown", "earlyoom killed a process", " to process ", r"sending SIG(?:TERM|KILL) to process \d"),
    _Row("timeout/unknown", _LIMIT, "exceeded the maximum execution time|ran longer than the maximum time"),
    _Row("timeout/unknown", _LIMIT, "execution took longer than|Too long with no output|Timeout has been exceeded"),
    _Row(
        "timeout/unknown",
        _LIMIT,
        "has timed out|Build timed out",
        r"The (?:action|task)\b.{0,300} has timed out|^Build t",
    ),
    _Row("timeout/unknown", _LIMIT, "Cancelling nested steps due to timeout"),
    _Row(
        "interrupted/unknown",
        "The job was cancelled",
        "was canceled|failed: canceled|Aborted by |Build was aborted|received a shutdown signal",
        r"^(?:##\[error\]|Error: |ERROR: )?(?:The [Oo]peration was|Job failed|Aborted by|Build was|The runner has)",
    ),
    _Row(
        "runner_lost/unknown", "The CI lost its runner", "lost communication with the server|stopped hearing from agent"
    ),
)
_GPU_KEYWORDS = (
    "out of memory|Out of memory|OUT_OF_MEMORY|Allocation on device|ALLOC_FAILED|MemoryAllocation|hipErrorOutOfMemory|"
    "Failed to allocate memory|OOM when allocating|illegal memory access|CUDA_ERROR_|cudaErrorIllegal|CUDA error: |"
    "HIP error: |Memory access fault|assert triggered|uncorrectable "
)
KEYWORDS = tuple(
    dict.fromkeys("|".join([_GPU_KEYWORDS, *(row.keyword for row in (*_OF_PROGRAMS, *_OF_THE_JOB))]).split("|"))
)
_ROWS = [(row, row.keyword.split("|")) for row in (*_OF_THE_JOB, *_OF_PROGRAMS)]
# Source code in a traceback or a compiler's message, a command that a shell echoes, a failed comparison, a warning.
_ONLY_A_MENTION = re.compile(
    r"(?:>|E)? {1,80}(?:(?:raise|with|except|if|elif|assert|return|def|catch|throw|and|or)\b"
    r"|self\.|[#@\"']|[\w.]{1,80} ?= ?\S)"
    r"|[+$]{1,3} |[ \d]{1,9} \| |E? {0,80}(?:Expected|Regex|Which is|Value of)\b"
    r"|.{0,300}?(?:[a-z]Warning: |warning: |will retry|[Rr]etrying)"
)
_REQUEST = re.compile(r"(?:allocate|allocation of|allocating|of size) (\d{1,20}(?:\.\d{1,6})?)\.? ?(bytes|[KMGTPE]iB)")
_UNITS = ("bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")


def find(line: str) -> Message | None:
    message = _on_a_gpu(line) or _from_the_table(line)
    return None if message is None or _ONLY_A_MENTION.match(line) else message


def _from_the_table(line: str) -> Message | None:
    for row, keywords in _ROWS:
        if any(each in line for each in keywords) and re.search(row.pattern, line):
            kind, _, cause = row.verdict.partition("/")
            request = _REQUEST.search(line) if kind == "alloc_failure" else None
            figures = (
                {"requested": min(2**62, int(float(request[1]) * 1024 ** _UNITS.index(request[2])))} if request else {}
            )
            return Message(kind, cause, row.what, figures, is_of_the_job=row in _OF_THE_JOB)
    return None


def _on_a_gpu(line: str) -> Message | None:
    error: dict[str, Any] | None = gpu_messages.parse(line)
    if error is None:
        return None
    if "fault" in error:
        cause = "unknown" if error["fault"] == "hardware" else "context"
        return Message("gpu_fault", cause, "A GPU reported a fault that lasts until the process ends", {}, error)
    figures = {name: error[name] for name in FIGURES if name in error}
    if error["library"] == "unsure":  # ONNX Runtime doesn't name the device
        return Message("alloc_failure", "unknown", "An allocation was refused, on the host or a GPU", figures, error)
    return Message("gpu_oom", "unknown", "A GPU refused an allocation", figures, error)


def timed_out(runner: str) -> Message:
    return Message("timeout", "unknown", f"{runner}'s time limit for the test was reached")


def of_signal(number: int) -> Message:
    if is_crash(-number):
        return Message("crash", "signal", f"A process died of {signal_name(number)}")
    return Message("killed", "signal", f"A process was killed with {signal_name(number)}")


def of_exit_code(code: int) -> Message | None:
    if code == 124:
        return Message("timeout", "unknown", "The step exited with code 124, as `timeout` does", is_of_the_job=True)
    if code - 128 not in set(Signal) - {Signal.SIGINT}:
        return None
    what = f"The step exited with code {code}, which is how a shell reports {signal_name(code - 128)}"
    return of_signal(code - 128)._replace(what=what, is_of_the_job=True)
