"""Gives up rights. The kernel keeps them for each thread, and a thread's children inherit them."""

import ctypes
import errno
import os
import platform
import struct
from pathlib import Path

from civitals.monitor.sources import bpf

CAPABILITIES = {"CAP_DAC_READ_SEARCH": 2, "CAP_NET_ADMIN": 12, "CAP_SYS_PTRACE": 19, "CAP_SYSLOG": 34}
_CAPABILITY_VERSION = 0x20080522
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _FILTER = 22, 38, 2
_ALLOW, _REFUSE = (bpf.RETURN, 0, 0, 0x7FFF0000), (bpf.RETURN, 0, 0, 0x50000 | errno.EPERM)
_CALL_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_X32_CALLS = 0x40000000
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_ARCHITECTURES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # its column below, and its audit number
_OPENS = {1: (2, None), 2: (257, 56)}  # open and openat, by the position of their flags
_FORBIDDEN = {
    "ptrace": (101, 117),
    "process_vm_writev": (311, 271),
    "pidfd_getfd": (438, 438),
    "open_by_handle_at": (304, 265),
    "io_uring_setup": (425, 425),
    "socket": (41, 198),
    "openat2": (437, 437),
    "creat": (85, None),
    "truncate": (76, 45),
    "unlink": (87, None),
    "unlinkat": (263, 35),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "chmod": (90, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
}
_libc = ctypes.CDLL(None, use_errno=True)


def held() -> list[str]:
    """Of those that the daemon has a use for."""
    return [name for name, bit in CAPABILITIES.items() if _effective() >> bit & 1]


def _effective() -> int:
    return int(Path("/proc/thread-self/status").read_text().partition("\nCapEff:")[2].split()[0], 16)


def give_up(name: str) -> None:
    _set_capabilities(_effective() & ~(1 << CAPABILITIES[name]))


def _set_capabilities(mask: int) -> None:
    """Effective, permitted and inheritable alike. The ambient set follows."""
    halves = struct.pack("6I", *[mask & 0xFFFFFFFF] * 3, *[mask >> 32] * 3)
    _check(_libc.capset(ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION, 0)), halves))


def confine_to_reading() -> None:
    """This thread and its children can then write to no file or process, and open no socket."""
    _set_capabilities(_effective() & (1 << CAPABILITIES["CAP_SYS_PTRACE"] | 1 << CAPABILITIES["CAP_DAC_READ_SEARCH"]))
    _check(_libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    if platform.machine() in _ARCHITECTURES:
        program = _reading_only(*_ARCHITECTURES[platform.machine()])
        _check(_libc.prctl(_PR_SET_SECCOMP, ctypes.c_ulong(_FILTER), program.header))


def _reading_only(column: int, architecture: int) -> bpf.Program:
    code = [(bpf.LOAD, 0, 0, _ARCHITECTURE_AT), (bpf.IF_EQUAL, 1, 0, architecture), _REFUSE]
    code += [(bpf.LOAD, 0, 0, _CALL_AT), (bpf.IF_AT_LEAST, 0, 1, _X32_CALLS), _REFUSE]
    for call in filter(None, (numbers[column] for numbers in _FORBIDDEN.values())):
        code += [(bpf.IF_EQUAL, 0, 1, call), _REFUSE]
    for position, numbers in _OPENS.items():
        if number := numbers[column]:
            code += [(bpf.IF_EQUAL, 0, 4, number), (bpf.LOAD, 0, 0, _ARGUMENTS_AT + 8 * position)]
            code += [(bpf.IF_ANY_BIT, 0, 1, _WRITING), _REFUSE, _ALLOW]
    return bpf.Program(*code, _ALLOW)


def lock_memory() -> None:
    """A machine that is out of memory evicts even the code that is running. Pages are locked as they are first used."""
    current, future, on_fault = 1, 2, 4
    _check(_libc.mlockall(current | future | on_fault))


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
