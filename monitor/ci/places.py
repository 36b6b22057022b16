"""Finds where a test is written, from its id. The checkout is the job's, so it is only read, and not for long."""

import ast
import os
import re
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

_SECONDS = 1.0
_MAX_FILE_BYTES = 4 << 20
_NOT_THE_PROJECTS = ("node_modules", "site-packages", "target", "third_party", "vendor", "__pycache__")
_GOOGLETEST = re.compile(r"(?:\w+/)?(\w+)(?:/\w+)?\.(\w+)(?:/\w+)?")
_GO = re.compile(r"(?:\S+\.)?((?:Test|Example|Fuzz)\w*)")


class Checkout:
    def __init__(self, top: Path, working_folder: Path) -> None:
        self._top, self._working_folder = top.resolve(), working_folder
        self._deadline = time.monotonic() + _SECONDS

    def place_of(self, test: str) -> tuple[str, int | None] | None:
        """The file from the top, and the line. `None` unless there is just one such place."""
        for places in (self._in_pytest(test), self._in_unittest(test), self._by_pattern(test)):
            found = list(places)
            if found and time.monotonic() < self._deadline:
                file, line = found[0]
                return None if found[1:] else (file.relative_to(self._top).as_posix(), line)
        return None

    def _in_pytest(self, test: str) -> Iterator[tuple[Path, int | None]]:
        path, *names = test.partition("[")[0].split("::")
        if path.endswith(".py"):
            files = [(file, _line_in_python(self._read(file), names)) for file in self._files_called(path)]
            yield from [each for each in files if each[1]] or files

    def _in_unittest(self, test: str) -> Iterator[tuple[Path, int | None]]:
        parts = test.split(".")
        if len(parts) >= 3 and all(each.isidentifier() for each in parts[:-1]):
            yield from self._in_pytest("::".join(["/".join(parts[:-2]) + ".py", *parts[-2:]]))

    def _by_pattern(self, test: str) -> Iterator[tuple[Path, int | None]]:
        searches: list[tuple[tuple[str, ...], str, str]] = []  # the files' endings, a pattern, and a word of it
        if case := _GOOGLETEST.fullmatch(test):
            searches.append(
                ((".cc", ".cpp", ".cxx", ".cu", ".mm"), rf"TEST\w*\(\s*{case[1]},\s*{case[2]}\s*\)", case[2])
            )
        if function := _GO.fullmatch(test):
            searches.append((("_test.go",), rf"\bfunc {function[1]}\(", function[1]))
        if re.fullmatch(r"\w+(::\w+)*", test):
            searches.append(((".rs",), rf"\bfn {(name := test.rpartition(':')[2])}\(", name))
        for endings, pattern, word in searches:
            for file in (each for each in self._files if each.endswith(endings) and time.monotonic() < self._deadline):
                source = self._read(Path(file))
                for found in re.finditer(pattern, source) if word in source else ():
                    yield Path(file), source.count("\n", 0, found.start()) + 1

    def _files_called(self, path: str) -> list[Path]:
        for folder in (self._working_folder, self._top):
            if self._is_readable(file := Path(os.path.realpath(folder / path))):
                return [file]
        return [Path(each) for each in self._files if each.endswith(os.sep + os.path.normpath(path))]

    @cached_property
    def _files(self) -> list[str]:
        found = []
        for folder, folders, files in os.walk(self._top):
            folders[:] = [each for each in folders if not each.startswith(".") and each not in _NOT_THE_PROJECTS]
            found += [os.path.join(folder, each) for each in files]
            if time.monotonic() > self._deadline:
                break
        return found

    def _is_readable(self, file: Path) -> bool:
        return file.is_relative_to(self._top) and os.path.isfile(file) and not file.is_symlink()

    def _read(self, file: Path) -> str:
        try:
            is_small = self._is_readable(file) and file.stat().st_size < _MAX_FILE_BYTES
            return file.read_text("utf-8-sig", errors="replace") if is_small else ""
        except OSError:
            return ""


def _line_in_python(source: str, names: list[str]) -> int | None:
    """Generated tests, such as PyTorch's for each device, have names that start with those of their templates."""
    try:
        body, line = ast.parse(source).body, None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    for name in names:
        definitions = [each for each in body if isinstance(each, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef)]
        fitting = [
            each
            for each in definitions
            if name == each.name or name.startswith(each.name if isinstance(each, ast.ClassDef) else each.name + "_")
        ]
        if not fitting:
            break  # an inherited test is shown at its class
        found = max(reversed(fitting), key=lambda each: len(each.name))
        body, line = found.body, found.lineno
    return line
