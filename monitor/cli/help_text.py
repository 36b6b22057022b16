"""What `--help` says of each command. Only `--help` imports it, so that `run` doesn't pay for it."""

import shutil
import textwrap
from typing import NamedTuple

_WIDEST = 100


class Command(NamedTuple):
    purpose: str  # one line
    details: str
    examples: tuple[str, ...]  # the overview shows the first
    guide: str  # below docs/


GROUPS = {
    "Record a job": {
        "run": Command(
            "Run your tests, and say what went wrong",
            "The verdict goes to stderr. The exit code is your command's: 128 + N if signal N ended it, and 127 or 126 "
            "if it can't be found or run. It is 124 if `--timeout` ended it, and 2 for a bad flag.",
            (
                "civitals run -- pytest",
                "civitals run --timeout 34m --html report.html -- npm test",
                "civitals run --test-timeout 5m --test-memory auto -- pytest -n 4",
            ),
            "tutorial.md",
        ),
        "mark": Command(
            "Name a part of a shell script as a test",
            "Use it in a script that runs under `civitals run`. Anywhere else it does nothing, and exits 0.",
            ("civitals mark start migrate", "civitals mark end migrate --status 0"),
            "how-to/other-frameworks.md",
        ),
        "demo": Command(
            "Watch an innocent test run out of memory",
            "It runs a small suite under a memory limit of its own, and then finds the line at fault.",
            ("civitals demo",),
            "tutorial.md",
        ),
    },
    "Find out what went wrong": {
        "why": Command(
            "Find the line at fault, or check a fix",
            "It reruns only the pytest or unittest tests that matter. Give it your test command again, since civitals "
            "never stores that. It exits 1 if the problem came back, 0 if it didn't, and 125 if it can't tell.",
            ("civitals why -- pytest", "git bisect run civitals why report.json -- pytest"),
            "how-to/find-the-line.md",
        ),
        "explain": Command(
            "Explain a failed job from its log alone",
            "The job need not have run under civitals. It exits 0 whatever it finds, and 1 if it can't read the log.",
            ("civitals explain job.log", "gh run view 1234 --log | civitals explain -"),
            "how-to/explain-a-log.md",
        ),
        "report": Command(
            "Show a job's full report",
            "It also works while the job is still running.",
            ("civitals report", "civitals report --format html > report.html"),
            "how-to/share-a-report.md",
        ),
        "jobs": Command(
            "List the recorded jobs",
            "The newest comes first. If a daemon is running, your jobs that it recorded are listed too.",
            ("civitals jobs",),
            "how-to/share-a-report.md",
        ),
        "export": Command(
            "Save a job's recording as one file",
            "`report`, `why` and `diff` can read that file on any machine. Attach it to a bug report.",
            ("civitals export JOB_ID job.sqlite",),
            "how-to/share-a-report.md",
        ),
    },
    "Keep it from happening again": {
        "plan": Command(
            "Say how many workers and shards fit",
            "It goes by runs that you have recorded. Without `--memory`, `--gpu-memory` and `--cpus`, it plans for "
            "this machine. Otherwise only the limits that you give apply.",
            ("civitals plan --memory 8GiB --cpus 8", "civitals plan --cpus 4 --time-limit 30m"),
            "how-to/choose-workers.md",
        ),
        "diff": Command(
            "Show what got heavier or slower between two jobs",
            "It lists tests, fixtures and imports, and leaves out changes that are small enough to be noise.",
            ("civitals diff main.json report.json",),
            "how-to/compare-runs.md",
        ),
        "history": Command(
            "Show whether a problem is new, or how a test has changed",
            "With no test, it lists what was found in the newest 500 jobs, and how often.",
            ("civitals history test_load", "civitals history"),
            "how-to/compare-runs.md",
        ),
        "import": Command(
            "Add other machines' reports to the history",
            "If a file is bad, the others are still added, and it exits 1.",
            ("civitals import artifacts/*.json",),
            "how-to/compare-runs.md",
        ),
    },
    "Watch every job on a machine": {
        "agent": Command(
            "Record every CI job, and serve Prometheus metrics",
            "This is the daemon. `deploy/install.sh` sets it up as a systemd service.",
            ("civitals agent --config /etc/civitals/civitals.toml",),
            "how-to/daemon.md",
        ),
        "hook": Command(
            "Tell the daemon that a CI job has started or ended",
            "Run `hook completed` last in a job, to get the verdict in its log. It always exits 0.",
            ("civitals hook completed", "civitals hook completed --html report.html --outcome failure"),
            "how-to/daemon.md",
        ),
        "doctor": Command(
            "Check what civitals can see on this machine",
            "It gives the command that fixes each gap. It changes nothing, and a gap doesn't make it fail.",
            ("civitals doctor", "sudo civitals doctor --pid 4711"),
            "how-to/daemon.md",
        ),
    },
}
COMMANDS = {name: command for group in GROUPS.values() for name, command in group.items()}


def overview() -> str:
    lines = [
        "usage: civitals COMMAND [options]",
        "",
        "Tells you which test ran out of memory or hung, what caused it and what to do.",
    ]
    for task, group in GROUPS.items():
        lines += ["", f"{task}:"]
        for name, command in group.items():
            lines += [f"  {name:<9}{command.purpose}", f"{'':<13}$ {command.examples[0]}"]
    lines += ["", "`civitals COMMAND --help` tells you more. `civitals --version` prints the version."]
    return "\n".join(lines) + "\n"


def description(name: str) -> str:
    command, width = COMMANDS[name], min(max(shutil.get_terminal_size().columns - 2, 40), _WIDEST)
    examples = "\n".join(f"  $ {each}" for each in command.examples)
    details = textwrap.fill(command.details, width, break_on_hyphens=False)
    return f"{command.purpose}.\n\n{details}\n\nexample{'s' * bool(command.examples[1:])}:\n{examples}"


def epilog(name: str) -> str:
    return f"More in the manual: docs/{COMMANDS[name].guide}"
