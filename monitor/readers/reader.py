"""What each test framework's module provides."""

import re
from collections.abc import Iterable
from typing import ClassVar, NamedTuple, Protocol

from civitals.monitor.model.readings import Member
from civitals.monitor.model.report import Phase
from civitals.monitor.readers.headings import Heading, test_above
from civitals.monitor.readers.running_tests import Lane, RunningTests


class Family(Protocol):
    def members(self) -> list[Member]:
        """Oldest first."""

    def arguments(self, member: Member) -> list[str]: ...

    def thread_names(self, member: Member) -> list[str]: ...

    def is_built_with(self, member: Member, text: bytes) -> bool:
        """Whether its program, or a library for tests that it has loaded, holds that text."""


NO_LINE = rb"()(?!)"


class RoutineLines(NamedTuple):
    """Lines that `explain` may count without reading, in a huge log. Each pattern has one group."""

    sign: bytes  # which such output has in it
    passes: bytes  # but not a test of a second or more
    is_skipped: bytes
    begins: bytes = NO_LINE  # its group equals that of the result
    adds_nothing: bytes = NO_LINE
    lead: bytes = b""  # what they all begin with


class Reader:
    """A framework's reader needs only `FRAMEWORK`, `KEYWORDS` and `read`; `look` gives its tests their figures."""

    FRAMEWORK: ClassVar[str]
    KEYWORDS: ClassVar[tuple[str, ...]]  # it needs only the lines that have one of these
    A_PROCESS_A_TEST: ClassVar[bool] = False
    finds_tests_under_way = False  # by their threads, so there is no telling when they began
    PREFIX: ClassVar[re.Pattern[str] | None] = None  # of each line of a test's output; its group is the lane's key
    SPEAKS_INSIDE_TESTS: ClassVar[bool] = False  # its lines count in the output of another framework's test too
    SILENCES: ClassVar[tuple[str, ...]] = ()  # frameworks whose lines its own tests print, while it `is_watching`
    HEADINGS: ClassVar[tuple[Heading, ...]] = ()  # which stand above a test's error
    # For logs:
    LANDMARK: ClassVar[str] = ""  # the pattern of a line so much its own that what stands before it is a prefix
    NAMES_IN_MID_LINE: ClassVar[bool] = False  # it ends a test's line only with the result
    ROUTINE: ClassVar[tuple[RoutineLines, ...]] = ()  # the first whose sign is there counts

    def __init__(self, running_tests: RunningTests) -> None:
        self.running_tests = running_tests
        self.is_watching = False  # whether `look` has to be called even while it knows of no running test

    def read(self, line: str) -> bool:
        """Says whether the line is used up: one that names a test must not pass for a message."""
        raise NotImplementedError

    def read_unfinished(self, line: str) -> None:
        """The output has paused in the middle of this line."""

    def release(self) -> None:
        """The step's output has ended."""

    def look(self, family: Family, untied: list[Lane]) -> dict[Lane, Member]:
        """Each lane's process, where there is no doubt. Only `run` calls this."""
        return {}

    def test_of(self, line: str, above: Iterable[str]) -> str | None:
        """The test under whose heading a message stands, and "" if that one passed. The nearest line comes first."""
        return test_above(self.HEADINGS, line, above)

    def heading_of(self, test: str) -> str:
        """What stands above the test's traceback."""
        return test

    def phase_of(self, test: str) -> Phase | None:
        """In which it failed."""
        return None
