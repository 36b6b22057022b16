"""Runs the examples on one page of the manual. CONTRIBUTING.md says how they are written."""

import re
import shlex
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from civitals.exporters import terminal
from civitals.monitor.replay.reports import report_of
from rigs import REPOSITORY, stored

_WIDTH = 120  # GitHub scrolls a longer line out of sight
_VOLATILE = {
    "JOB": r"\b\d{8}-\d{6}-[0-9a-f]{6}\b",
    "SIZE": r"(>=)?\b[\d.]+ [KMG]iB\b",
    "TIME": r"(>=)?\b((\d+m)?[\d.]+s|\d+m)\b",
    "PERCENT": r"\b\d+%",
    "PID": r"\bpid \d+",
}


def is_example(block):
    return block.language == "console" or bool(block.options)


def masked(text):
    """Without what differs from one run to the next, and the spacing that follows from it."""
    text = re.sub(r"(?m)^ *[0-4]\.\d MiB  Owner unknown$", "", text)  # so little is noise, which comes and goes
    for name, pattern in _VOLATILE.items():
        text = re.sub(pattern, name, text)
    return text.split()


class Session:
    """One reader, who types a page's examples in order, in an empty folder."""

    def __init__(self, product):
        self._product, self._status = product, 0
        self._folder = product.folder / "project"
        self._folder.mkdir()
        self._env = {
            "PATH": f"{Path(sys.executable).parent}:{product.env['PATH']}",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # the reader has none of our tests' plugins
            "COLUMNS": "80",
        }
        for name in ("CI", "BUILD_NUMBER"):  # pytest words its summary differently there
            product.env.pop(name, None)

    def play(self, block):
        """What the block should say."""
        options, until = block.options, block.options.get("until")
        if "file" in options:
            (self._folder / options["file"]).write_text(block.body)
            return block.body
        if block.language == "text":
            return _shown(terminal.explanation(_replayed(options["recording"])), until)
        if "setup" in options:
            script = shlex.quote(str(REPOSITORY / f"tests/docs/setups/{options['setup']}.sh"))
            said = self._type(f"REPOSITORY={shlex.quote(str(REPOSITORY))} bash -e {script}")
            assert self._status == 0, said
        commands = re.findall(r"(?m)^\$ (.*)", block.body)
        assert commands, f"a console block needs a command after `$ `:\n{block.body}"
        return "".join(f"$ {each}\n{_shown(self._type(each), until)}" for each in commands)

    def _type(self, command):
        script = f"(exit {self._status}); {command}"  # for `echo $?`
        result = self._product.bare("bash", "-c", script, cwd=self._folder, env=self._env, stderr=subprocess.STDOUT)
        self._status = result.code
        return result.out.decode()


def _replayed(name):
    with tempfile.TemporaryDirectory() as folder:
        return report_of(stored.unpack(name, folder))


def _shown(output, until):
    """Cut at the line that has the words `until`, and wrapped."""
    if until and until in output:
        output = output[: output.index(until)].rpartition("\n")[0].rstrip() + "\n..."
    lines = []
    for line in output.rstrip().splitlines():
        indent = " " * re.match(r" *(\d+\. )?", line).end()
        wrapped = textwrap.wrap(line, _WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
        lines += wrapped or [""]
    return "".join(f"{line}\n" for line in lines)
