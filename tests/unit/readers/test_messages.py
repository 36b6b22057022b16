"""The table of resource messages, on lines of each kind and on lines that only look like them."""

import itertools
import random

import pytest

from civitals.monitor.explain.log_files import Log
from civitals.monitor.explain.parsed_log import ParsedLog
from civitals.monitor.explain.report import report_of
from civitals.monitor.frameworks.output_dispatch import READERS, OutputDispatch
from civitals.monitor.readers import resource_messages
from civitals.monitor.readers.ci_log import CiLog
from rigs import MIB

GIB = 1024 * MIB
TORCH = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate "
LINES = {
    "gpu_oom/test": [f"{TORCH}90.00 GiB. GPU 2 has a total capacity of 80.00 GiB of which 79.00 GiB is free."],
    "gpu_oom/cap": [
        f"{TORCH}2.00 MiB. GPU 0 has a total capacity of 80.00 GiB of which 70.00 GiB is free. 1.00 GiB allowed; "
        "Of the allocated memory 1.00 GiB is allocated by PyTorch, and 0 bytes is reserved by PyTorch but unallocated."
    ],
    "gpu_oom/fragmentation": [
        "RuntimeError: CUDA out of memory. Tried to allocate 1.00 GiB (GPU 0; 40.00 GiB total capacity; "
        "12.00 GiB already allocated; 3.00 MiB free; 39.00 GiB reserved in total by PyTorch)"
    ],
    "gpu_oom/unknown": [
        "Cuda failure 'out of memory'",
        "Resource exhausted: Failed to allocate request for 2.00MiB (2097152B) on device ordinal 0",
        "E   RuntimeError: HIP error: out of memory",
        "RuntimeError: Triton Error [CUDA]: out of memory",
        "RuntimeError: cuFFT error: CUFFT_ALLOC_FAILED",
        "RuntimeError: cuDNN error: CUDNN_STATUS_ALLOC_FAILED",
        "cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 512 bytes (allocated so far: 0 bytes).",
        "XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 1024 bytes.",
        "OOM when allocating tensor with shape[2] and type half on /device:GPU:1 by allocator GPU_1_bfc",
    ],
    "gpu_fault/context": ["RuntimeError: CUDA error: device-side assert triggered"],
    "gpu_fault/xid": ["[ 99.1] NVRM: Xid (PCI:0000:af:00): 48, pid=12, name=python"],
    "gpu_fault/device_lost": ["NVRM: GPU 0000:af:00.0: GPU has fallen off the bus."],
    "alloc_failure/unknown": [
        "MemoryError",
        "[rank0]: MemoryError",
        "    | MemoryError",
        'error: C++ exception with description "bad allocation" thrown in the test body.',
        "E   numpy.core._exceptions.MemoryError: Unable to allocate 3.00 GiB for an array",
        "  what():  std::bad_alloc",
        "memory allocation of 64 bytes failed",
        'Exception in thread "main" java.lang.OutOfMemoryError: GC overhead limit exceeded',
        "fatal error: out of memory",
        "OSError: [Errno 12] Cannot allocate memory",
        "OSError: [WinError 1455] Le fichier de pagination est insuffisant",
        "OOM when allocating tensor with shape[2] and type half on /device:CPU:0 by allocator cpu",
        "FATAL ERROR: Zone Allocation failed - process out of memory",
        "      > Java heap space",
        "java.io.IOException: error=12, Cannot allocate memory",
        "LINK : fatal error LNK1102: out of memory",
        "PHP Fatal error:  Allowed memory size of 1024 bytes exhausted",
    ],
    "oom_kill/unknown": [
        "kernel: Out of memory: Killed process 77 (pytest) total-vm:1kB",
        "ci.service: Failed with result 'oom-kill'.",
        '            "OOMKilled": true,',
        "slurmstepd: error: Detected 1 oom_kill event in StepId=7.batch.",
        "      Reason:       OOMKilled",
        'earlyoom[1]: sending SIGKILL to process 77 uid 0 "pytest": badness 9',
    ],
    "killed/signal": [
        "collect2: fatal error: ld terminated with signal 9 [Killed]",
        "The command '/bin/sh -c make' returned a non-zero code: 137",
        "> Process 'Gradle Test Executor 4' finished with non-zero exit value 137",
        "RuntimeError: DataLoader worker (pid 12) is killed by signal: Killed.",
        "Error: Process completed with exit code 137.",
        "##[error]Bash exited with code '137'.",
        "ERROR: script returned exit code 137",
        "Exited with code exit status 137",
        "./test.sh: line 9:    77 Killed                  ./suite",
        "##[error]Exit code 137 returned from process: file name '/usr/bin/docker'",
        "##[error]The process '/usr/bin/bash' failed with exit code 137",
        'ERROR: failed to solve: process "/bin/sh -c make" did not complete successfully: exit code: 137',
        "py311: exit -9 (1.00 seconds) /src> pytest pid=77",
        "Got exit code -9 (SIGKILL)",
        "  traceback : Signal 9 (SIGKILL) received by PID 77",
        "test_it.py:3: running the test CRASHED with signal 9 (SIGKILL)",
        "clang: error: unable to execute command: Killed",
        "test_it.py ..s.Killed",
        "make[1]: *** [Makefile:3: check] Error 137",
        "c++: fatal error: Killed signal terminated program cc1plus",
        "1/1 Test #1: big ..............................Subprocess killed***Exception:   1.00 sec",
    ],
    "crash/signal": [
        "free(): invalid pointer",
        "fatal runtime error: stack overflow",
        "nox > Command pytest failed with exit code -11",
        "==1==ERROR: AddressSanitizer: heap-use-after-free on address 0x1",
        "make: *** [Makefile:3: check] Segmentation fault (core dumped)",
        "CalledProcessError: Command 'suite' died with <Signals.SIGSEGV: 11>.",
        "##[error]Process completed with exit code -1073741819.",
        "Fatal Python error: Aborted",
        "Segmentation fault (core dumped)",
        "##[error]Process completed with exit code 139.",
        "1/1 Test #1: bad ..............................***Exception: SegFault  0.10 sec",
    ],
    "timeout/unknown": [
        "##[error]The job exceeded the maximum allowed time of 00:45:00 and was stopped.",
        "No output has been received in the last 10m0s",
        "  ✖ Timed out while running tests",
        "make: *** [Makefile:3: check] Error 124",
        "The job has exceeded the maximum execution time of 6h0m0s",
        "##[error]The task has timed out.",
        "Too long with no output (exceeded 10m0s): context deadline exceeded",
        "Build timed out (after 30 minutes). Marking the build as aborted.",
        "E   Failed: Timeout (>5.0s) from pytest-timeout.",
        "panic: test timed out after 30s",
    ],
    "crash/unknown": ["Error: Worker exited unexpectedly", "Server terminated abruptly (error code: 14)"],
    "interrupted/unknown": [
        "# Received cancellation signal, interrupting",
        "##[error]received SIGINT",
        "Error: The operation was canceled.",
        "ERROR: Job failed: canceled",
    ],
    "runner_lost/unknown": ["##[error]We stopped hearing from agent a-1. Verify the agent machine is running"],
    "exhausted/shm": ["OSError: [Errno 28] No space left on device: '/dev/shm/x'"],
    "exhausted/disk": ["tar: write error: No space left on device", "OSError: [Errno 122] Disk quota exceeded"],
    "exhausted/descriptors": ["accept4: too many open files"],
    "exhausted/pids": ["RuntimeError: can't start new thread", "bash: fork: Resource temporarily unavailable"],
}
HARMLESS = [
    "test_oom.py::test_cuda_out_of_memory PASSED                [ 50%]",
    "test_oom.py::test_message[CUDA out of memory] PASSED",
    "[       OK ] Errors.MemoryError (0 ms)",
    "--- PASS: TestKilled (0.00s)",
    '        raise MemoryError("No space left on device")',
    "    except MemoryError:",
    '+ grep -q "Out of memory: Killed process" dmesg.txt',
    "   12 |   throw std::bad_alloc();",
    "ResourceWarning: Too many open files may slow this down",
    '    check(1, "CUDA out of memory")',
    "words = 'Too many open files'",
    "E   AssertionError: assert 'No space left on device' == ''",
    "0.50s call     test_it.py::test_words[No space left on device]",
    "SKIPPED [1] test_it.py:3: CUDA out of memory",
    "HEAD is now at 1a2b3c4 Fix CUDA out of memory",
    "-- Performing Test HAVE_CUDA_ERROR_OUT_OF_MEMORY - Success",
    "WARNING:root:CUDA out of memory, falling back to the CPU",
    "inotify_add_watch failed: No space left on device",
    "Evicting an entry due to memory pressure",
    "sending SIGKILL to process 77 (server)",
    "The query's execution took longer than 5 ms",
    "The operation was canceled.",
    "Aborted transactions",
    "rake aborted!",
    "\tSIGSEGV:   altstack",
    "[INFO] Killed",
    "ERROR: timeout (30)",
    "timeout method: signal",
    "Timeout (0:01:00)!",
    "Killed 3 stale containers",
    "earlyoom: sending SIGKILL when mem <=  5.00% and swap <=  5.00%",
    "BlockingIOError: [Errno 11] Resource temporarily unavailable",
    "Process completed with exit code 0.",
]


def findings_of(line):
    return report_of(ParsedLog(Log("log", iter([line.encode()])))).findings


@pytest.mark.parametrize(("verdict", "line"), [(verdict, line) for verdict, lines in LINES.items() for line in lines])
def test_a_message_has_its_kind_and_cause(verdict, line):
    assert [f"{each.kind}/{each.cause}" for each in findings_of(line)] == [verdict]


@pytest.mark.parametrize("line", HARMLESS)
def test_a_mention_is_no_finding(line):
    assert findings_of(line) == []


def test_a_crash_names_its_signal():
    assert findings_of("Fatal Python error: Segmentation fault")[0].summary == "A process died of SIGSEGV."
    assert findings_of("Fatal Python error: Aborted")[0].summary == "A process died of SIGABRT."


def test_the_figures_are_read():
    assert findings_of(LINES["gpu_oom/fragmentation"][0])[0].figures == {
        "requested": GIB,
        "total": 40 * GIB,
        "allocated": 12 * GIB,
        "free": 3 * MIB,
        "reserved": 39 * GIB,
    }
    assert findings_of(LINES["alloc_failure/unknown"][4])[0].figures == {"requested": 3 * GIB}


@pytest.mark.parametrize("live", [False, True])
def test_where_the_chunks_end_changes_nothing_and_no_bytes_are_too_odd(live):
    chance = random.Random(7)
    lines = [line.encode() for each in LINES.values() for line in each]
    words = [
        each.encode()
        for each in (*resource_messages.KEYWORDS, *(word for each in (*READERS, CiLog) for word in each.KEYWORDS))
    ]
    pieces = [*lines, *words, b"\n" * 3, b"\r", b"\x1b[31m", b"\xff\xfe", b"1: ", b"A.b", b"\0", b" (1 ms)"]

    def events(chunks):
        dispatch = OutputDispatch(live)
        for chunk in chunks:
            dispatch.feed(chunk)
        dispatch.finish()
        return dispatch.running_tests.events

    data = b"".join(chance.choice(pieces) + chance.choice([b"", b"\n", b" "]) for _ in range(3000))
    cuts = [0, *sorted(chance.sample(range(len(data)), 500)), len(data)]
    assert len(events([data])) > 100
    assert events(data[start:end] for start, end in itertools.pairwise(cuts)) == events([data])


@pytest.mark.parametrize("before", [0, 3 * MIB])
def test_a_message_is_found_in_a_line_of_any_length(before):
    data = b"x" * before + b" OSError: [Errno 24] Too many open files " + b"y" * 3 * MIB
    chunks = (data[start : start + 65536] for start in range(0, len(data), 65536))
    (finding,) = report_of(ParsedLog(Log("log", chunks))).findings
    assert (finding.cause, len(finding.evidence[0]) < 500) == ("descriptors", True)
