"""The `civitals` command."""

import contextlib
import gc
import importlib
import sys
import warnings
from collections.abc import Callable
from typing import NoReturn

from civitals.monitor import settings
from civitals.monitor.cli.unmonitored import (
    become_instead_of_run,
    command_in,
    complain,
    leave,
    run_unwatched,
    undo_pythons_ignoring,
)
from civitals.monitor.errors import UserError
from civitals.monitor.probe.civitals_probe.debug import in_words

_MODULES = dict.fromkeys(("jobs", "report", "export", "diff", "import_"), "recordings")  # the rest have their own
_ON_LINUX_ONLY = ("agent", "hook", "doctor", "demo", "mark", "why")
_BAD_USAGE, _FAILED = 2, 1
_NO_TELLING = 125  # `git bisect run` would take the other two for a bad commit


def _load(action: str, command: list[str]) -> Callable[..., int]:
    """`command` is that of `run`."""
    action += "_" * (action == "import")
    name = _MODULES.get(action, action)
    if command and settings.is_set("CIVITALS_DISABLE"):
        become_instead_of_run(command)
    if settings.is_portable():
        if action in _ON_LINUX_ONLY:
            raise UserError(f"`{action}` needs Linux")
        name = "portable_run" if command else name
    elif command and sys.platform == "linux":
        from civitals.monitor.run.own_limits import too_tight_to_begin

        if what := too_tight_to_begin():
            run_unwatched(command, f"the limit on {what} is too tight")
    function: Callable[..., int] = getattr(importlib.import_module(f"civitals.monitor.cli.{name}"), action)
    gc.freeze()  # what has been imported stays for good
    gc.set_threshold(20_000, 20, 20)  # a job's records are many and long-lived, so collect seldom
    return function


def main() -> NoReturn:
    warnings.simplefilter("ignore")  # PYTHONWARNINGS is the job's
    words, command = sys.argv[1:], []
    exit_code, never_fails = _BAD_USAGE, words[:1] == ["hook"]  # a hook that fails, fails the job
    is_why = words[:1] == ["why"]
    try:
        if words[:1] == ["run"]:
            undo_pythons_ignoring()
            command = command_in(words[1:])  # should even the parser not load
        from civitals.monitor.cli.arguments import parse

        arguments = parse(words)
        exit_code, never_fails = _FAILED, never_fails or arguments.action == "mark"
        if arguments.version:
            from importlib.metadata import version

            print("civitals", version("civitals"))
            exit_code = 0
        else:
            command = getattr(arguments, "command", [])
            act, command = _load(arguments.action, command), []  # from here on it may have begun
            exit_code = act(arguments)
    except UserError as error:
        complain(str(error))
        exit_code = _NO_TELLING if is_why else exit_code
    except BrokenPipeError:
        exit_code = 141
    except KeyboardInterrupt:
        exit_code = 130
    except Exception as error:
        if command:  # a broken installation, or too little memory to load a library
            run_unwatched(command, error)
        if not never_fails:
            raise
        complain(in_words(error))
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with contextlib.suppress(OSError):
            stream.flush()
    leave(0 if never_fails else exit_code)  # a thread that hangs in a GPU driver must not hold up the exit
