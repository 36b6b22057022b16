"""The commands and their flags."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, NoReturn

from civitals.monitor.errors import UserError
from civitals.monitor.model.kinds import KINDS
from civitals.monitor.model.units import parse_duration, parse_size_with_unit

DEFAULT_LISTEN = "127.0.0.1:10946"


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see `{self.prog} --help`)")


def duration(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def size(text: str) -> int:
    try:
        return parse_size_with_unit(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def or_auto(parse: Callable[[str], float]) -> Callable[[str], float | str]:
    return lambda text: text if text == "auto" else parse(text)


def positive(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,3}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 9999")
    return int(text)


def kinds(text: str) -> list[str]:
    named = [each.strip() for each in text.split(",")]
    known = [*KINDS, *(f"{kind.name}/{cause}" for kind in KINDS.values() for cause in (*kind.causes, "unknown"))]
    if (wrong := next((each for each in named if each not in known), None)) is not None:
        from difflib import get_close_matches

        others = ", ".join(get_close_matches(wrong[:100], known, 1) or KINDS)
        raise argparse.ArgumentTypeError(f"{wrong!r} is not a kind of finding; try {others}")
    return named


def address(text: str) -> Address:
    host, _, port = text.rpartition(":")
    if not re.fullmatch(r"[0-9]{1,5}", port) or int(port) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not HOST:PORT, such as {DEFAULT_LISTEN}")
    return Address(host.strip("[]") or "127.0.0.1", int(port))


def parse(words: list[str]) -> argparse.Namespace:
    parser = _Parser(prog="civitals", description="Links a CI job's OOMs and timeouts to the tests behind them.")
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="action", metavar="COMMAND")

    def command(name: str, purpose: str, usage: str | None = None) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, usage=usage, allow_abbrev=False)

    run = command("run", "run a command, record it and print a verdict", "%(prog)s [options] -- COMMAND...")
    run.add_argument("--name", help="the job's name (default: CIVITALS_NAME, the CI job's, or the command's)")
    run.add_argument(
        "--timeout", type=duration, metavar="34m", help="at this limit, take stacks, end the command and exit 124"
    )
    run.add_argument("--json", type=Path, metavar="FILE", help="also write the report as JSON")
    run.add_argument("--html", type=Path, metavar="FILE", help="also write it as an offline page with charts")
    run.add_argument("--markdown", type=Path, metavar="FILE", help="also write the verdict as Markdown")
    run.add_argument("--baseline", type=Path, metavar="REPORT.json", help="warn of regressions against that report")
    run.add_argument(
        "--fail-on",
        type=kinds,
        action="extend",
        default=[],
        metavar="KIND,...",
        help="exit 1 if the command passed with such a finding, as in over_budget,regression/memory",
    )
    run.add_argument(
        "--test-timeout", type=or_auto(duration), metavar="5m|auto", help="fail a test that runs for longer, and go on"
    )
    run.add_argument(
        "--test-memory",
        type=or_auto(size),
        metavar="2GiB|auto",
        help="fail a test that grows by more, and go on; auto: one that is about to get the job killed",
    )
    run.add_argument(
        "--fit",
        type=or_auto(size),
        metavar="8GiB|auto",
        help="make pytest's heavy tests wait until the memory and GPU memory that they took before are free",
    )
    run.add_argument("--listen", type=address, metavar="HOST:PORT", help="serve metrics while it runs, with no daemon")
    run.add_argument("--remote-write", metavar="URL", help="push metrics there, unless a daemon records the job")
    run.add_argument(
        "--no-probe", action="store_true", help="leave PYTHONPATH alone; pytest and unittest then give no figures"
    )
    run.add_argument(
        "--no-peak-reset", action="store_true", help="don't reset getrusage's peak; tests' peaks are then sampled"
    )
    run.add_argument(
        "--no-read-output",
        action="store_true",
        help="leave stdout and stderr alone; googletest, ctest, Go and Rust then name no tests",
    )
    run.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)

    why = command(
        "why",
        "rerun a finding's tests to find the line at fault, or to check a fix",
        "%(prog)s [JOB_ID|FILE] [options] -- COMMAND...",
    )
    why.add_argument(
        "job", nargs="?", metavar="JOB_ID|FILE", help="a job, an export or a --json file (default: newest)"
    )
    why.add_argument("--test", metavar="ID", help="take the finding that names this test, or else the test itself")
    why.add_argument("--json", type=Path, metavar="FILE", help="also write the answer as JSON")
    why.add_argument("--timeout", type=duration, default=600, metavar="10m", help="give up after this long")

    agent = command("agent", "record jobs as a daemon and serve their metrics")
    agent.add_argument("--listen", type=address, metavar="HOST:PORT", help=f"for metrics (default: {DEFAULT_LISTEN})")
    agent.add_argument("--remote-write", metavar="URL", help="also push the metrics there")
    agent.add_argument("--config", type=Path, metavar="FILE", help="TOML; the environment and flags override it")

    hook = command("hook", "tell the daemon that a CI job has started or ended; always exits 0")
    hook.add_argument("event", choices=("started", "completed"), help="`completed` prints the job's verdict")
    hook.add_argument("--json", type=Path, metavar="FILE", help="with `completed`: also write the report as JSON")
    hook.add_argument("--html", type=Path, metavar="FILE", help="also write it as an offline page with charts")
    hook.add_argument("--markdown", type=Path, metavar="FILE", help="also write the verdict as Markdown")
    hook.add_argument("--baseline", type=Path, metavar="REPORT.json", help="warn of regressions against that report")
    hook.add_argument(
        "--outcome", choices=("success", "failure", "cancelled"), help="what the CI says of the job so far"
    )

    doctor = command("doctor", "say what civitals can see on this machine, and how to fix each gap")
    doctor.add_argument("--pid", type=int, metavar="N", help="say why that process is or isn't in a job")

    jobs = command("jobs", "list the recorded jobs, newest first")
    report = command("report", "print a job's report")
    report.add_argument(
        "job", nargs="?", metavar="JOB_ID|FILE", help="a job, an export or a --json file (default: the newest job)"
    )
    jobs.add_argument("--format", choices=("text", "json"), default="text")
    report.add_argument("--format", choices=("text", "json", "markdown", "html"), default="text")

    history = command("history", "show a test's figures over past jobs, or else their findings")
    history.add_argument("test", nargs="?", metavar="TEST", help="a test's id, or a part of it")
    history.add_argument("--name", help="only the jobs of this name")
    history.add_argument("--format", choices=("text", "json"), default="text")

    diff = command("diff", "show what takes more or less in one job than in another")
    for name in ("base", "new"):
        diff.add_argument(name, metavar=name.upper(), help="a job's id, an export or a --json file")
    diff.add_argument("--format", choices=("text", "json", "markdown"), default="text")

    plan = command("plan", "say how many workers and shards a suite needs on a given machine")
    plan.add_argument(
        "jobs", nargs="*", metavar="JOB|REPORT", help="ids or files (default: the latest runs of the newest job)"
    )
    plan.add_argument("--memory", type=size, metavar="8GiB", help="with none of these three, this machine's are taken")
    plan.add_argument("--gpu-memory", type=size, metavar="24GiB", help="of the one GPU that the workers share")
    plan.add_argument("--cpus", type=positive, metavar="N", help="cores")
    plan.add_argument("--time-limit", type=duration, metavar="30m", help="also say how many shards fit in this time")
    plan.add_argument("--durations", type=Path, metavar="FILE", help="write the tests' durations for pytest-split")
    plan.add_argument("--format", choices=("text", "json"), default="text")

    importing = command("import", "add other machines' reports to the history")
    importing.add_argument("reports", type=Path, nargs="+", metavar="REPORT.json", help="as --json writes them")

    export = command("export", "write one job's recording to a file")
    export.add_argument("job", metavar="JOB_ID", help="as `civitals jobs` lists it")
    export.add_argument("file", type=Path, metavar="FILE", help="is overwritten; `civitals report FILE` reads it")

    explain = command("explain", "say what a job's log shows of OOMs, timeouts and crashes")
    explain.add_argument("log", metavar="LOG", help="text, gzip or the CI's zip; - for stdin")
    explain.add_argument("--format", choices=("text", "json", "markdown"), default="text")

    mark = command("mark", "name a test of a script that runs under civitals; elsewhere it does nothing")
    mark.add_argument("event", choices=("start", "end"))
    mark.add_argument("name", metavar="NAME", help="the test's id, the same for `start` and `end`")
    mark.add_argument("--status", type=int, default=0, metavar="CODE", help="with `end`: the test's exit code")

    command("demo", "run a small suite in which an innocent test runs out of memory")

    split = words.index("--") if words[:1] == ["why"] and "--" in words else len(words)
    arguments = parser.parse_args(words[:split])
    if arguments.action == "why":
        arguments.rerun = words[split + 1 :] or why.error("put the command that runs the tests after --")
    if arguments.action is None and not arguments.version:
        parser.error(f"a command is needed: {', '.join(commands.choices)}")
    if arguments.action == "run":
        arguments.command = arguments.command[arguments.command[:1] == ["--"] :]
        for form in ("json", "html", "markdown"):
            if getattr(arguments, form) == Path("-"):
                run.error(f"--{form} takes a file, since stdout is the command's")
        if not arguments.command:
            run.error("there is nothing to run: put the command after --")
    return arguments
