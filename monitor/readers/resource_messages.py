"""Finds in a line the message that a resource ran out, or that a process died. The table is in `messages/`."""

import functools
import re
from typing import Any, NamedTuple, Protocol

from ahocorasick_rs import AhoCorasick

from civitals.monitor.model.marks import ThreadStack
from civitals.monitor.model.signals import Signal, is_crash
from civitals.monitor.model.units import signal_name
from civitals.monitor.probe.civitals_probe import gpu_messages, memory_messages
from civitals.monitor.readers.messages import in_logs, of_programs, of_runners, of_the_job
from civitals.monitor.readers.messages.row import BY_STATUS, CRASHED

FIGURES = ("requested", "total", "free", "allocated", "reserved", "allowed")


class Dump(Protocol):
    requested: int | None

    @property
    def stacks(self) -> list[ThreadStack]: ...

    @property
    def at_once(self) -> int: ...


class Message(NamedTuple):
    kind: str
    cause: str
    what: str  # in our words: the line itself may hold a secret
    figures: dict[str, int] = {}  # noqa: RUF012
    gpu_error: dict[str, Any] | None = None  # the fields of a `model.gpu_marks.GpuError`
    is_of_the_job: bool = False  # the CI's or the kernel's, and no test's
    is_polite: bool = False  # a signal other than SIGKILL, as a cancel sends
    is_for_silence: bool = False  # a limit on the time without output
    runtime: str = ""  # whose heap it was
    at_once: int = 0  # tests that were at work in its process, at least
    whole_program: tuple[float, float] | None = None  # its time limit, and how much of it finished tests had taken
    dump: Dump | None = None  # what the runtime printed next
    is_of_a_runner: bool = False  # which goes on with other tests, though this one has failed
    test: str = ""  # which the line itself names
    needs_a_test: bool = False
    test_follows: str = ""


_GPU_KEYWORDS = (
    *("out of memory", "Out of memory", "OUT_OF_MEMORY", "Allocation on device", "ALLOC_FAILED", "MemoryAllocation"),
    *("hipErrorOutOfMemory", "Failed to allocate memory", "OOM when allocating", "illegal memory access"),
    *("CUDA_ERROR_", "cudaErrorIllegal", "CUDA error: ", "HIP error: ", "Memory access fault", "assert triggered"),
    "uncorrectable ",
)
_ROWS = (*of_the_job.ROWS, *of_runners.ROWS, *of_programs.ROWS, *in_logs.ROWS)  # the first that matches counts
_ROWS_BY_KEYWORD: dict[str, list[int]] = {each: [] for each in _GPU_KEYWORDS}
for _index, _row in enumerate(_ROWS):
    for _keyword in _row.keyword.split("|"):
        _ROWS_BY_KEYWORD.setdefault(_keyword, []).append(_index)
KEYWORDS = tuple(_ROWS_BY_KEYWORD)
LIVE_KEYWORDS = (
    *_GPU_KEYWORDS,
    *(each for row in (*of_runners.OF_OUR_FRAMEWORKS, *of_programs.ROWS) for each in row.keyword.split("|")),
)
_KEYWORDS = AhoCorasick(KEYWORDS)
_ONLY_A_MENTION = re.compile(memory_messages.ONLY_A_MENTION)
_CASE = re.compile(r"(?<=\.py::)[^\s\[]{1,500}\[[^\]]{0,1000}\]")  # a parameter of pytest's may be any text
_WINDOWS_CRASHES = (0xC0000005, 0xC000001D, 0xC00000FD, 0xC0000374, 0xC0000409)
_SIGNALS = {each.name: each.value for each in Signal} | {"SIGIOT": Signal.SIGABRT.value}
_SIGNAL_IN_WORDS = re.compile(
    "(?P<SIGSEGV>SEGV|Segmentation fault|segfault)|(?P<SIGABRT>SIGABRT|Aborted|Abort trap)|(?P<SIGBUS>SIGBUS|Bus error)"
    "|(?P<SIGILL>SIGILL|Illegal instruction)|(?P<SIGFPE>SIGFPE|Floating[ -]point exception)"
)


def find(line: str) -> Message | None:
    keywords = _KEYWORDS.find_matches_as_strings(line, overlapping=True)
    if keywords and ".py::" in line:
        keywords = _KEYWORDS.find_matches_as_strings(line := _CASE.sub("", line), overlapping=True)
    if not keywords:
        return None
    if message := _on_a_gpu(line):
        return None if _ONLY_A_MENTION.match(line) else message
    for index in sorted({index for each in keywords for index in _ROWS_BY_KEYWORD[each]}):
        if (found := _pattern_of(index).search(line)) and (message := _from(index, found)):
            return message if _ROWS[index].is_exact or not _ONLY_A_MENTION.match(line) else None
    return None


@functools.cache
def _pattern_of(index: int) -> re.Pattern[str]:
    return re.compile(_ROWS[index].pattern)


def _from(index: int, found: re.Match[str]) -> Message | None:
    row, groups = _ROWS[index], found.groupdict()
    kind, _, cause = row.verdict.partition("/")
    figures = memory_messages.requested_in(found.string) if kind == "alloc_failure" else {}
    message = Message(kind, cause, row.what, figures)
    if row.verdict == BY_STATUS:
        status = groups.get("signal") or groups["code"]
        if not (number := int(status) % 128 if status.isdecimal() else _SIGNALS.get(status)):
            return None
        message = of_signal(number)
    elif row.what == CRASHED and (named := _SIGNAL_IN_WORDS.search(found.string)):
        message = of_signal(_SIGNALS[str(named.lastgroup)])
    return message._replace(
        is_of_the_job=index < len(of_the_job.ROWS),
        is_of_a_runner=0 <= index - len(of_the_job.ROWS) < len(of_runners.ROWS),
        is_for_silence=row.is_for_silence,
        runtime=row.runtime,
        test=groups.get("test") or "",
        needs_a_test=row.needs_a_test,
        test_follows=row.test_follows,
    )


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
    return Message("gpu_oom", "unknown", of_programs.ON_A_GPU, figures, error)


def timed_out(framework: str) -> Message:
    return Message("timeout", "unknown", f"{framework}'s time limit for the test was reached")


def of_signal(number: int) -> Message:
    if is_crash(-number):
        return Message("crash", "signal", f"A process died of {signal_name(number)}")
    return Message(
        "killed", "signal", f"A process was killed with {signal_name(number)}", is_polite=number != Signal.SIGKILL
    )


def of_exit_code(code: int) -> Message | None:
    if code == 124:
        return Message("timeout", "unknown", "The step exited with code 124, as `timeout` does", is_of_the_job=True)
    if code % 2**32 in _WINDOWS_CRASHES:
        return Message("crash", "signal", f"The step crashed with status 0x{code % 2**32:X}", is_of_the_job=True)
    if code - 128 not in set(Signal) - {Signal.SIGINT, Signal.SIGPIPE}:
        return None
    what = f"The step exited with code {code}, which is how a shell reports {signal_name(code - 128)}"
    return of_signal(code - 128)._replace(what=what, is_of_the_job=True)
