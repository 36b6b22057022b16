"""Runs a command with no monitoring. It needs only the standard library, so it works when little else does."""

import contextlib
import os
from typing import NoReturn

from civitals.exporters.text import plain
from civitals.monitor.runner.environment import original_environment


def run_unwatched(command: list[str], reason: Exception) -> NoReturn:
    _complain(f"running the command unwatched: {type(reason).__name__}: {reason}")
    become(command)


def become(command: list[str]) -> NoReturn:
    try:
        os.execvpe(command[0], command, original_environment())
    except (OSError, ValueError) as error:
        _complain(cannot_run(command[0], error))
        os._exit(exit_code_for(error))


def cannot_run(program: str, error: Exception) -> str:
    reason = "command not found" if isinstance(error, FileNotFoundError) else getattr(error, "strerror", error)
    return f"can't run {program}: {reason}"


def exit_code_for(error: Exception) -> int:
    return 127 if isinstance(error, FileNotFoundError) else 126  # as a shell does


def _complain(line: str) -> None:
    with contextlib.suppress(OSError):
        os.write(2, f"civitals: {plain(line)}\n".encode())
