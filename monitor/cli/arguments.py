"""The commands and their flags. After a change, `make docs` rewrites their reference."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, NoReturn

from civitals.monitor.errors import UserError
from civitals.monitor.model.kinds import KINDS
from civitals.monitor.model.units import parse_duration, parse_size_with_unit

DEFAULT_LISTEN = "127.0.0.1:10946"
WHY_SECONDS = 600
_A_JOB = "a job's id, an exported recording, or a *.json report"


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see `{self.prog} --help`)")

    def format_help(self) -> str:
        from civitals.monitor.cli import help_text

        if not (name := self.prog.partition(" ")[2]):
            return help_text.overview()
        self.description, self.epilog = help_text.description(name), help_text.epilog(name)
        self.formatter_class = argparse.RawDescriptionHelpFormatter
        return super().format_help()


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


def _add_format(command: argparse.ArgumentParser, *others: str) -> None:
    command.add_argument("--format", choices=("text", *others), default="text", help="how to print it (default: text)")


def _add_report_files(command: argparse.ArgumentParser) -> None:
    command.add_argument("--json", type=Path, metavar="FILE", help="also save the report as JSON")
    command.add_argument("--html", type=Path, metavar="FILE", help="also save it as one web page, with charts")
    command.add_argument("--markdown", type=Path, metavar="FILE", help="also save the verdict as Markdown")
    command.add_argument(
        "--baseline", type=Path, metavar="REPORT.json", help="warn of tests that take far more than in that report"
    )


def _add_run_flags(run: argparse.ArgumentParser) -> None:
    run.add_argument("--name", help="the job's name (default: CIVITALS_NAME, the CI job's, or the command's)")
    run.add_argument(
        "--timeout",
        type=duration,
        metavar="34m",
        help="end the command after this long, and show where it was stuck; takes 90, 90s, 34m or 1h30m",
    )
    _add_report_files(run)
    run.add_argument(
        "--fail-on",
        type=kinds,
        action="extend",
        default=[],
        metavar="KIND,...",
        help="exit 1 if the tests pass with a finding of such a kind, as in over_budget,regression/memory",
    )
    run.add_argument(
        "--test-timeout",
        type=or_auto(duration),
        metavar="5m|auto",
        help="fail a test that runs for longer, and go on; auto: five times as long as it took before",
    )
    run.add_argument(
        "--test-memory",
        type=or_auto(size),
        metavar="2GiB|auto",
        help="fail a test that takes more memory, and go on; auto: one that is about to get the job killed",
    )
    run.add_argument(
        "--fit",
        type=or_auto(size),
        metavar="8GiB|auto",
        help="make pytest's heavy tests take turns, to stay within this much memory; auto: the job's limit",
    )
    run.add_argument(
        "--listen", type=address, metavar="HOST:PORT", help="serve metrics while the job runs, and don't use the daemon"
    )
    run.add_argument("--remote-write", metavar="URL", help="push metrics there, unless a daemon records the job")
    run.add_argument(
        "--no-probe", action="store_true", help="load nothing into the tests; they are then known only from the output"
    )
    run.add_argument(
        "--no-peak-reset",
        action="store_true",
        help="leave the peak that getrusage reports alone; a test's short spike may then be missed",
    )
    run.add_argument(
        "--no-read-output",
        action="store_true",
        help="leave stdout and stderr alone; googletest, ctest, Go and Rust tests then have no names",
    )
    run.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """That of `civitals` itself, and each command's."""
    parser = _Parser(prog="civitals")
    parser.add_argument("--version", action="store_true")
    commands = parser.add_subparsers(dest="action", metavar="COMMAND")

    def command(name: str, usage: str | None = None) -> argparse.ArgumentParser:
        return commands.add_parser(name, usage=usage, allow_abbrev=False)

    _add_run_flags(command("run", "%(prog)s [options] -- COMMAND..."))

    why = command("why", "%(prog)s [JOB_ID|FILE] [options] -- COMMAND...")
    why.add_argument("job", nargs="?", metavar="JOB_ID|FILE", help=f"{_A_JOB} (default: the newest job)")
    why.add_argument("--test", metavar="ID", help="look into this test (default: the job's first finding)")
    why.add_argument("--json", type=Path, metavar="FILE", help="also save the answer as JSON")
    why.add_argument(
        "--timeout", type=duration, default=WHY_SECONDS, metavar="10m", help="give up after this long (default: 10m)"
    )

    agent = command("agent")
    agent.add_argument(
        "--listen", type=address, metavar="HOST:PORT", help=f"serve the metrics there (default: {DEFAULT_LISTEN})"
    )
    agent.add_argument("--remote-write", metavar="URL", help="also push the metrics there")
    agent.add_argument(
        "--config", type=Path, metavar="FILE", help="read settings from this TOML file; variables and flags override it"
    )

    hook = command("hook", "%(prog)s {started,completed} [options]")
    hook.add_argument("event", choices=("started", "completed"), help="the options are for `completed`")
    _add_report_files(hook)
    hook.add_argument(
        "--outcome",
        choices=("success", "failure", "cancelled"),
        help="how the CI says the job went, which the daemon may not have seen",
    )

    command("doctor").add_argument("--pid", type=int, metavar="N", help="say why that process is or isn't in a job")

    _add_format(command("jobs"), "json")

    report = command("report")
    report.add_argument("job", nargs="?", metavar="JOB_ID|FILE", help=f"{_A_JOB} (default: the newest job)")
    _add_format(report, "json", "markdown", "html")

    history = command("history")
    history.add_argument("test", nargs="?", metavar="TEST", help="a test's id, or a part of it")
    history.add_argument("--name", help="only the jobs of this name")
    _add_format(history, "json")

    diff = command("diff")
    diff.add_argument("base", metavar="BASE", help=f"before: {_A_JOB}")
    diff.add_argument("new", metavar="NEW", help="after: the same")
    _add_format(diff, "json", "markdown")

    plan = command("plan", "%(prog)s [JOB|REPORT ...] [options]")
    plan.add_argument(
        "jobs", nargs="*", metavar="JOB|REPORT", help=f"each {_A_JOB} (default: the newest job's last five runs)"
    )
    plan.add_argument("--memory", type=size, metavar="8GiB", help="the memory that the job may use")
    plan.add_argument("--gpu-memory", type=size, metavar="24GiB", help="the memory of the GPU that the workers share")
    plan.add_argument("--cpus", type=positive, metavar="N", help="the number of cores")
    plan.add_argument("--time-limit", type=duration, metavar="30m", help="also say how many shards finish in this time")
    plan.add_argument("--durations", type=Path, metavar="FILE", help="save the tests' durations for pytest-split")
    _add_format(plan, "json")

    importing = command("import")
    importing.add_argument("reports", type=Path, nargs="+", metavar="REPORT.json", help="a file that --json saved")

    export = command("export")
    export.add_argument("job", metavar="JOB_ID", help="as `civitals jobs` lists it")
    export.add_argument("file", type=Path, metavar="FILE", help="where to save it; an existing file is overwritten")

    explain = command("explain")
    explain.add_argument("log", metavar="LOG", help="a text file, a .gz, or the CI's zip of a whole run; - for stdin")
    _add_format(explain, "json", "markdown")

    mark = command("mark")
    mark.add_argument("event", choices=("start", "end"), help="whether the test begins or is over")
    mark.add_argument("name", metavar="NAME", help="the test's name, the same for `start` and `end`")
    mark.add_argument(
        "--status", type=int, default=0, metavar="CODE", help="with `end`: the test's exit code (default: 0)"
    )

    command("demo")
    return parser, {**commands.choices}


def parse(words: list[str]) -> argparse.Namespace:
    parser, commands = parsers()
    split = words.index("--") if words[:1] == ["why"] and "--" in words else len(words)
    arguments = parser.parse_args(words[:split])
    if arguments.action == "why":
        arguments.rerun = words[split + 1 :] or commands["why"].error("put the command that runs the tests after --")
    if arguments.action is None and not arguments.version:
        parser.error(f"a command is needed: {', '.join(commands)}")
    if arguments.action == "run":
        arguments.command = arguments.command[arguments.command[:1] == ["--"] :]
        for form in ("json", "html", "markdown"):
            if getattr(arguments, form) == Path("-"):
                commands["run"].error(f"--{form} takes a file, since stdout is the command's")
        if not arguments.command:
            commands["run"].error("there is nothing to run: put the command after --")
    return arguments
