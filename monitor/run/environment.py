"""The command's environment: ours, plus what lets the probe load."""

import contextlib
import os
from pathlib import Path

PROBE_FOLDER = str(Path(__file__).parents[1] / "probe")

SHELLS = ("sh", "ash", "bash", "dash", "ksh", "zsh")
AS_A_SCRIPT = ("/bin/sh", "-c", 'exec "$@"', "sh")  # before a command that has no `#!` line


def original_environment() -> dict[str, str]:
    """Python sets LC_CTYPE for itself under the C locale, and the job must not inherit that."""
    environment = {name: value for name, value in os.environ.items() if name}  # Python can't pass on an empty name
    with contextlib.suppress(OSError):
        given = dict(entry.partition(b"=")[::2] for entry in Path("/proc/self/environ").read_bytes().split(b"\0"))
        environment.pop("LC_CTYPE", None)
        if b"LC_CTYPE" in given:
            environment["LC_CTYPE"] = os.fsdecode(given[b"LC_CTYPE"])
    return environment


def with_probe(environment: dict[str, str], marks_folder: Path | None, reset_peak: bool = True) -> dict[str, str]:
    """Without `marks_folder`, the probe stays off."""
    environment = dict(environment)
    environment.pop("CIVITALS_MARKS_DIR", None)
    if environment.get("CIVITALS_DEBUG"):  # the tests may run in another folder
        environment["CIVITALS_DEBUG"] = os.path.abspath(environment["CIVITALS_DEBUG"])
    if marks_folder:
        environment |= {"CIVITALS_MARKS_DIR": str(marks_folder), "CIVITALS_RUN_PID": str(os.getpid())}
        environment = with_probe_on_path(environment)
        if not reset_peak:
            environment["CIVITALS_NO_PEAK_RESET"] = "1"
    return environment


def with_probe_on_path(environment: dict[str, str]) -> dict[str, str]:
    environment, path = dict(environment), environment.get("PYTHONPATH")
    if not path:  # an empty entry would put the working folder on sys.path
        environment |= {"PYTHONPATH": PROBE_FOLDER, "CIVITALS_NO_PYTHONPATH": "1"}
    elif path.split(os.pathsep)[0] != PROBE_FOLDER:
        environment["PYTHONPATH"] = PROBE_FOLDER + os.pathsep + path
        if not any(os.path.isdir(f"{each}/civitals_probe") for each in path.split(os.pathsep)):
            environment.pop("CIVITALS_NO_PYTHONPATH", None)  # the job has set one since
    return environment
