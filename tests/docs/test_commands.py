"""The manual names only commands, flags and variables that exist, and its reference has them all."""

import re
import shlex

import pytest

from civitals.monitor.cli.arguments import parse, parsers
from civitals.monitor.cli.help_text import COMMANDS
from rigs import REPOSITORY, command_reference
from rigs.manual import PAGES, blocks_of, name_of, prose_of

# After whatever may come before a command, and up to what the shell would take as its end.
_COMMAND_LINE = re.compile(r"(?:^ *(?:- )?|\$ |[;|] |run: |sudo |bisect run )civitals ([^;|>&#)\n]*)", re.MULTILINE)


def test_the_reference_is_current(request):
    file = REPOSITORY / "docs/reference/commands.md"
    if request.config.getoption("--update-golden"):
        file.write_text(command_reference.page())
    assert file.read_text() == command_reference.page(), "run `make docs`"


def test_help_has_every_command():
    assert set(COMMANDS) == set(parsers()[1])


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_command_lines_parse(page):
    text, commands = page.read_text(), parsers()[1]
    for block in blocks_of(text):
        is_transcript = block.language == "console"
        typed = "\n".join(re.findall(r"(?m)^\$ .*", block.body)) if is_transcript else block.body
        for line in _COMMAND_LINE.findall(typed) if block.language != "text" else ():
            assert parse(shlex.split(line.replace("$?", "0"))).action
    for line in re.findall(r"`(?:sudo )?civitals ([a-z][^`]*)`", prose_of(text)):  # these may leave arguments out
        name, *words = re.split(r" --(?: |$)", line)[0].split()
        assert {each for each in words if each.startswith("--")} <= set(commands[name]._option_string_actions), line


def test_variables_exist():
    files = (
        each
        for folder in ("monitor", "deploy", "tests/rigs", "tests/integration")
        for each in (REPOSITORY / folder).rglob("*.*")
    )
    source = "".join(each.read_text() for each in files if each.suffix in (".py", ".cjs", ".sh", ".toml")).upper()
    named = {name for page in PAGES for name in re.findall(r"CIVITALS_[A-Z_]*[A-Z]\b", page.read_text())}
    keys = {f"CIVITALS_{key}" for key in re.findall(r"\bREMOTE_WRITE_\w+", source)}  # each is a variable too
    assert named and {name for name in named - keys if name not in source} == set()
