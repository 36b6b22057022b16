"""The CI runners on this machine, and whether they are set up for the daemon."""

import contextlib
import os
import shlex
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from civitals.monitor.doctor import IN_A_CLONE, INSTALL, Check
from civitals.monitor.sources.process import Stat
from civitals.monitor.sources.process_tree import all_processes

_HOOKS = {"ACTIONS_RUNNER_HOOK_JOB_STARTED": "job-started.sh", "ACTIONS_RUNNER_HOOK_JOB_COMPLETED": "job-completed.sh"}
_OTHERS = {
    "gitlab-runner": "GitLab",
    "Agent.Listener": "Azure Pipelines",
    "buildkite-agent": "Buildkite",
    "circleci-runner": "CircleCI",
}
_ENOUGH_BYTES = 1 << 16


def of_the_runners() -> Iterator[Check]:
    processes = all_processes()
    listeners = [(pid, stat) for pid, stat in processes if stat.name == "Runner.Listener"]
    for pid, stat in listeners:
        with contextlib.suppress(OSError, IndexError):  # it has just ended
            yield from _of_a_github_runner(pid, stat)
    yield from _of_failed_services()
    others = sorted({_OTHERS[stat.name] for _, stat in processes if stat.name in _OTHERS})
    for name in others:
        yield Check("note", f"A {name} runner is running. For test names and verdicts, see docs/how-to/daemon.md.")
    if not listeners and not others:
        yield Check("note", "No runner of GitHub, GitLab, Azure, Buildkite or CircleCI is running.")


def _of_a_github_runner(pid: int, stat: Stat) -> Iterator[Check]:
    command = Path(os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes().partition(b"\0")[0]))
    if not command.is_absolute():
        command = Path(os.readlink(f"/proc/{pid}/cwd"), command)
    folder, cgroup = command.parents[1], Path(f"/proc/{pid}/cgroup").read_text(errors="replace")
    unit = next((part for part in cgroup.replace("\n", "/").split("/") if part.startswith("actions.runner.")), None)
    runner, here = f"The runner in {folder}", "" if unit else f" --runner {shlex.quote(str(folder))}"
    try:
        lines = _read(folder / ".env")
    except FileNotFoundError:
        lines = ""
    except OSError as error:
        yield Check("note", f"{runner} was not checked: its .env: {error.strerror}.", "sudo civitals doctor")
        return
    given = dict(line.partition("=")[::2] for line in lines.splitlines())
    hooked = all(_calls_us(given.get(variable, ""), script) for variable, script in _HOOKS.items())
    if hooked:
        yield Check("ok", f"{runner} has the hooks.")
    else:
        yield Check("gap", f"{runner} lacks the hooks, so its jobs' logs get no verdict.", INSTALL + here + IN_A_CLONE)
    if given.get("CIVITALS_MARKS_DIR"):
        yield Check("ok", f"{runner} loads the probe into every job.")
    else:
        text = f"{runner} doesn't load the probe, so tests are named only under `civitals run`."
        yield Check("gap", text, f"{INSTALL} --probe{here}{IN_A_CLONE}")
    if lines and time.time() - (folder / ".env").stat().st_mtime < time.monotonic() - stat.started - 1:
        fix = f"sudo systemctl restart {shlex.quote(unit)}" if unit else f"kill {pid}  # and start it again"
        yield Check("gap", f"{runner} has not read its .env since that changed. Restart it between two jobs.", fix)
    if unit and _systemctl("show", "--property=OOMPolicy", "--value", "--", unit).strip() in ("stop", "kill"):
        text = f"systemd stops the runner in {folder} when any one process is OOM-killed, which shows as a cancel."
        yield Check("gap", text, _survive_ooms(unit))


def _of_failed_services() -> Iterator[Check]:
    for line in _systemctl("list-units", "--state=failed", "--plain", "--no-legend", "actions.runner.*").splitlines():
        unit = line.partition(" ")[0]
        if _systemctl("show", "--property=Result", "--value", "--", unit).strip() == "oom-kill":
            fix = f"{_survive_ooms(unit)} && sudo systemctl start {shlex.quote(unit)}"
            yield Check("gap", f"{unit} is offline: systemd stopped it when one of its processes was OOM-killed.", fix)


def _survive_ooms(unit: str) -> str:
    drop_in = shlex.quote(f"/etc/systemd/system/{unit}.d/oom.conf")
    write = f"printf '[Service]\\nOOMPolicy=continue\\n' | sudo install -Dm644 /dev/stdin {drop_in}"
    return f"{write} && sudo systemctl daemon-reload"


def _read(path: Path) -> str:
    """Jobs can write there, and may have left a pipe."""
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        return (file.read(_ENOUGH_BYTES) or b"").decode("utf-8-sig", errors="replace")


def _calls_us(hook: str, script: str) -> bool:
    """An administrator's own hook may call ours."""
    with contextlib.suppress(OSError, ValueError):
        text = _read(Path(hook))
        return "civitals" in text and (script in text or f"hook {script[4:-3]}" in text)
    return False


def _systemctl(*words: str) -> str:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(["systemctl", *words], capture_output=True, text=True, timeout=10).stdout
    return ""
