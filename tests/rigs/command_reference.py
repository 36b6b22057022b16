"""Writes docs/reference/commands.md from the parser and the text of `--help`."""

import argparse

from civitals.monitor.cli.arguments import parsers
from civitals.monitor.cli.help_text import GROUPS

_OPENING = """\
# Commands

<!-- Written by `make docs`, from monitor/cli/arguments.py and monitor/cli/help_text.py. -->

`civitals COMMAND --help` says the same, and `civitals --version` prints the version. For variables and files, see
[Settings](settings.md).
"""


def page():
    parts, commands = [_OPENING], parsers()[1]
    for task, group in GROUPS.items():
        parts.append(f"## {task}\n")
        for name, command in group.items():
            parts += [
                f"### {name}\n",
                f"{command.purpose} ([guide](../{command.guide})). {command.details}\n",
                "\n".join(["```sh", *command.examples, "```\n"]),
                *_table(commands[name]),
            ]
    return "\n".join(parts)


def _table(parser):
    shown = [each for each in parser._actions if each.dest != "help" and each.help != argparse.SUPPRESS]
    rows = [(f"`{_as_typed(each)}`", each.help[0].upper() + each.help[1:]) for each in shown]
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |\n" for row in rows]
    return ["| Argument | Meaning |\n|---|---|\n" + "".join(lines)] if rows else []


def _as_typed(action):
    value = "|".join(action.choices) if action.choices else action.metavar or action.dest.upper()
    if action.option_strings:
        return action.option_strings[-1] + f" {value}" * (action.nargs != 0)
    return {"?": "[{}]", "*": "[{} ...]", "+": "{} ..."}.get(action.nargs, "{}").format(value)
