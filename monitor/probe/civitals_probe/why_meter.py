"""For `civitals why`: what measures the tests that are rerun. This one only times them."""

from __future__ import annotations

import dis
from types import CodeType
from typing import Any, Callable, Iterable

from .why_sites import Sites, Stack


class Meter:
    def __init__(self, request: dict[str, Any], enough: Callable[[], None]) -> None:
        """`request` has the fields of a `model.why.Request`. `enough` measures now, and ends the tests."""
        self.request, self.enough = request, enough
        self.fallback: Stack = ()  # for what has no line of the project's: the import that led to it
        self.of_fixtures: list[tuple[str, int, int]] = []  # their files, with their first and last lines

    def begin(self) -> None:
        pass

    def enter_fixture(self) -> None:
        """A shared one, which is no test's doing."""

    def leave_fixture(self, code: CodeType | None, value: object) -> Callable[[], None]:
        """Returns what to call once it has been torn down."""
        if code:
            lines = [line for _, line in dis.findlinestarts(code) if line]
            self.of_fixtures.append((code.co_filename, min(lines), max(lines)))
        return lambda: None

    def sites_of(self, amounts: Iterable[tuple[Stack, int]]) -> Sites:
        sites = Sites(self.request["root"])
        for stack, amount in amounts:
            if not any(it[0] == file and it[1] <= line <= it[2] for it in self.of_fixtures for file, line in stack):
                sites.add((*stack, *self.fallback), amount)
        return sites

    def finish(self) -> dict[str, object]:
        """Fields of a `model.why.Trial`."""
        return {}
