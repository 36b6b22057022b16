"""For `civitals why`: adds amounts up by the line of the project's own code that they come from."""

from __future__ import annotations

import ast
import os
import sys
from collections import Counter
from functools import lru_cache
from types import FrameType
from typing import Any, Tuple

from .exceptions import line_of, with_callers
from .safe_names import text

Stack = Tuple[Tuple[str, int], ...]  # files and lines, innermost first
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_HARNESS = ("_pytest", "pytest", "pluggy", "xdist", "execnet", "civitals", "memray", "coverage")
_MAX_SITES, _MAX_FRAMES, _WORTH_SHOWING = 10, 12, 0.02


def stack_at(frame: FrameType | None) -> Stack:
    return tuple((each.f_code.co_filename, line_of(each)) for each in with_callers(frame))


@lru_cache(maxsize=None)
def whose(file: str) -> str:
    """Either "project" or "library", or nothing for Python's, the test framework's and ours."""
    _, installed, within = file.rpartition("-packages" + os.sep)
    if installed:
        package = within.partition(os.sep)[0]
        return "" if package in _HARNESS or package.startswith("pytest_") else "library"
    is_a_script = os.path.dirname(file) == os.path.dirname(sys.executable) or not file.endswith(".py")
    return "" if is_a_script or file.startswith(_STANDARD_LIBRARY) or "civitals_probe" in file else "project"


class Sites:
    def __init__(self, root: str) -> None:
        self.unplaced = 0  # with no line of the project's on their stacks
        self._root = root
        self._by_line: dict[tuple[str, int], Counter[Stack]] = {}
        self._functions: dict[str, list[tuple[int, int, str]]] = {}

    def add(self, stack: Stack, amount: int) -> None:
        line = next((each for each in stack if whose(each[0]) == "project"), None)
        if line:
            self._by_line.setdefault(line, Counter())[tuple(each for each in stack if whose(each[0]))] += amount
        else:
            self.unplaced += amount

    def figures(self) -> dict[str, Any]:
        """Fields of a `model.why.Trial`."""
        return {"amount": self.total, "sites": self.largest(), "unplaced": self.unplaced}

    @property
    def total(self) -> int:
        return self.unplaced + sum(sum(each.values()) for each in self._by_line.values())

    def largest(self) -> list[dict[str, object]]:
        """Each with the fields of a `model.why.Site`, and the stack that accounts for most of it."""
        amounts = Counter({line: sum(stacks.values()) for line, stacks in self._by_line.items()})
        least = _WORTH_SHOWING * self.total
        return [
            {
                "file": self._name_of(file),
                "line": line,
                "function": self._function_at(file, line),
                "amount": amount,
                "stack": [self._described(*each) for each in dict.fromkeys(self._trimmed(file, line))],
            }
            for (file, line), amount in amounts.most_common(_MAX_SITES)
            if amount >= least
        ]

    def _trimmed(self, file: str, line: int) -> Stack:
        """A library's innermost lines say most, and all of the project's are wanted."""
        stack = self._by_line[file, line].most_common(1)[0][0]
        own = stack.index((file, line))
        return (*stack[: min(own, _MAX_FRAMES // 2)], *stack[own:])[:_MAX_FRAMES]

    def _described(self, file: str, line: int) -> str:
        return f"{self._name_of(file)}:{line} in {self._function_at(file, line)}"

    def _name_of(self, file: str) -> str:
        _, installed, within = file.rpartition("-packages" + os.sep)
        return text(within if installed else os.path.relpath(os.path.join(self._root, file), self._root), 300)

    def _function_at(self, file: str, line: int) -> str:
        """tracemalloc keeps no names."""
        if file not in self._functions:
            try:
                with open(os.path.join(self._root, file), "rb") as source:
                    nodes = list(ast.walk(ast.parse(source.read())))
            except (OSError, SyntaxError, ValueError, RecursionError):
                nodes = []
            functions = (each for each in nodes if isinstance(each, (ast.FunctionDef, ast.AsyncFunctionDef)))
            self._functions[file] = [(it.lineno, it.end_lineno or 0, it.name) for it in functions]
        around = [each for each in self._functions[file] if each[0] <= line <= each[1]]
        return text(max(around)[2], 200) if around else "<module>"
