"""The `civitals` command."""

import argparse
import contextlib
import importlib
import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from civitals.exporters.text import plain
from civitals.monitor.cli.arguments import parse
from civitals.monitor.cli.unwatched import run_unwatched
from civitals.monitor.errors import UserError

_MODULES = {"agent": "daemon", "jobs": "browse", "report": "browse", "export": "browse"}  # the rest have their own
_BAD_USAGE, _FAILED = 2, 1


def _load(arguments: argparse.Namespace) -> Callable[[argparse.Namespace], int]:
    try:
        module = importlib.import_module(f"civitals.monitor.cli.{_MODULES.get(arguments.action, arguments.action)}")
    except Exception as error:  # a broken installation, or too little memory to load a library
        if arguments.action != "run":
            raise
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and the command would inherit that
            signal.signal(number, signal.SIG_DFL)
        run_unwatched(arguments.command, error)
    command: Callable[[argparse.Namespace], int] = getattr(module, arguments.action)
    return command


def _complain(line: str) -> None:
    with contextlib.suppress(OSError):
        print(f"civitals: {plain(line)}", file=sys.stderr)


def main() -> NoReturn:
    exit_code, is_hook = _BAD_USAGE, sys.argv[1:2] == ["hook"]  # a hook that fails, fails the job
    try:
        arguments = parse(sys.argv[1:])
        exit_code = _FAILED
        if arguments.version:
            from importlib.metadata import version

            print("civitals", version("civitals"))
            exit_code = 0
        else:
            exit_code = _load(arguments)(arguments)
    except UserError as error:
        _complain(str(error))
    except BrokenPipeError:
        exit_code = 141
    except KeyboardInterrupt:
        exit_code = 130
    except Exception as error:
        if not is_hook:
            raise
        _complain(f"{type(error).__name__}: {error}")
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(0 if is_hook else exit_code)  # a thread that hangs in a GPU driver must not hold up the exit
