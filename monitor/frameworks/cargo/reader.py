"""`cargo test`. On several threads it prints only results, so the threads' names say what is running."""

import re
from collections.abc import Iterable

from civitals.monitor.model.marks import CUT, Outcome, stands_for
from civitals.monitor.model.readings import Member
from civitals.monitor.model.signals import Signal
from civitals.monitor.readers.headings import Heading
from civitals.monitor.readers.reader import Family, Reader, RoutineLines
from civitals.monitor.readers.resource_messages import find, of_signal
from civitals.monitor.readers.running_tests import Heard, Lane, RunningTests

_TEST = re.compile(r"test (\S.{0,999}?)(?: - should panic| - compile(?: fail)?)? \.\.\. (ok|FAILED|ignored|bench:)?")
_AFTER_OUTPUT = re.compile(r"test ([\w:]{1,999})(?: - should panic)? \.\.\. (ok|FAILED)$")  # with no newline
_SLOW = re.compile(r"test (\S{1,999}) has been running for over")
_PLAN = re.compile(r"running (\d{1,9}) tests?$")
_SHOWN = re.compile(r"---- (.{1,999}) std(?:out|err) ----$")
_DIED = re.compile(r" {0,4}process didn't exit successfully: ")
_SIGNAL = re.compile(r"\(signal: (\d\d?), ")
_PROGRAM = re.compile(r"/deps/|/build/[^/]{1,255}/[0-9a-f]{16}/out/")  # before Cargo 1.100, and since
_OUTCOMES: dict[str, Outcome] = {"ok": "passed", "bench:": "passed", "FAILED": "failed", "ignored": "skipped"}
_LONGEST_THREAD_NAME = 15
_LANE = Lane("cargo")


class CargoTest(Reader):
    FRAMEWORK = "cargo"
    KEYWORDS = (" ... ", "running ", "test result: ", " stdout ----", "didn't exit successfully", "FAILED")
    # Since Rust 1.73 the message is on the next line.
    HEADINGS = (
        Heading(
            r"thread '((?:\w{1,200}::){1,20}\w{1,200}|test_\w{1,200})'"
            r"(?: \(\d{1,12}\))? (?:panicked at|has overflowed)",
            "",
            1,
        ),
    )
    LANDMARK = r"test [\w:]{1,500} \.\.\. (?:ok|FAILED)$|running \d{1,9} tests$"
    NAMES_IN_MID_LINE = True
    # These fit unittest's lines too.
    ROUTINE = (RoutineLines(b" ... ", rb"test\S* \S+ \.\.\. (ok)$", rb"test\S* \S+ \.\.\. (skipped|ignored)"),)

    def __init__(self, running_tests: RunningTests) -> None:
        super().__init__(running_tests)
        self._alone: str | None = None  # on one thread, a test's name is printed as it starts
        self._program: Member | None = None
        self._family: Family | None = None
        self._threads: set[str] = set()
        self._missing: set[str] = set()  # at the last look
        self._have_one_name = False  # the kernel has cut several threads' names to the same one
        self._ended: set[str] = set()
        self._left = 0  # of the tests that this program planned
        self._refusal: Heard | None = None  # for a program that dies of it before any of its threads was seen

    def read(self, line: str) -> bool:
        running_tests = self.running_tests
        if test := self._test_in(line):
            if test[2]:
                self._end(test[1], _OUTCOMES[test[2]])
                return True
            self.read_unfinished(line)
        if self._alone and line.endswith("FAILED") and not line.endswith(" FAILED"):  # --nocapture
            self._end(self._alone, "failed")
        elif slow := _SLOW.match(line):
            running_tests.began(_LANE, slow[1])
        elif plan := _PLAN.match(line):
            if not (self._program and self._family and self._family.arguments(self._program)):  # or a test said it
                self._close(None)
                running_tests.planned, self._left = running_tests.planned + int(plan[1]), int(plan[1])
                self.is_watching = True
        elif line.startswith("test result: "):
            if self._alone:
                self._end(self._alone, "passed")
            self._forget_threads(self._threads)
            self._close(None)
        elif shown := _SHOWN.match(line):
            running_tests.recalled = _LANE, shown[1]
        elif _DIED.match(line):
            signal = _SIGNAL.search(line[-200:])
            if self._refusal and signal and int(signal[1]) == Signal.SIGABRT and not running_tests.running_in(_LANE):
                running_tests.events.append(self._refusal)
            elif signal and not running_tests.running_in(_LANE):
                running_tests.blame(of_signal(int(signal[1])), _LANE, [])
            self._close(-int(signal[1]) if signal else None)
        else:
            return self._note_refusal(line)
        return True

    def test_of(self, line: str, above: Iterable[str]) -> str | None:
        """A test that is running may mean to panic."""
        return None if self.running_tests.running_in(_LANE) else super().test_of(line, above)

    def _note_refusal(self, line: str) -> bool:
        """On one thread it would have named the test, and on several it keeps each of them at work."""
        if self.is_watching and (message := find(line)) and message.kind == "alloc_failure":
            self._refusal = Heard(
                message._replace(runtime="cargo", at_once=min(2, max(0, self._left))), self.running_tests.line, None, ()
            )
            if self._have_one_name and self._left > 1:
                self.running_tests.hear(message._replace(at_once=2))
                return True
        return False

    def _test_in(self, line: str) -> re.Match[str] | None:
        test = _TEST.match(line)
        if self.is_watching:
            return test or _AFTER_OUTPUT.search(line[-1100:])
        # With no plan before it, it may be anyone's sentence, such as the docstring of a Python test.
        return test if test and (" " not in test[1] or test[1].endswith(")")) else None

    def read_unfinished(self, line: str) -> None:
        if (test := self._test_in(line)) and test[1] != self._alone and not test[2]:
            if self._threads - {test[1]}:
                return  # others may be running, so this is half of a result
            if self._alone:  # its "ok" came on a line of its own
                self._end(self._alone, "passed")
            self._alone = test[1]
            self.running_tests.began(_LANE, test[1])

    def _end(self, test: str, outcome: Outcome) -> None:
        if self._alone not in (None, test):
            self.running_tests.ended(_LANE, str(self._alone), "passed")
        self._alone, self._left = None, self._left - 1
        if len(test) < _LONGEST_THREAD_NAME and len(self._ended) < 10_000:
            self._ended.add(test)
        self.running_tests.ended(_LANE, test, outcome)
        self._threads.discard(test)
        self._missing |= {each for each in self._threads if stands_for(each, test)}

    def _close(self, status: int | None) -> None:
        self.running_tests.close(_LANE, status)
        self.running_tests.recalled = self._alone = self._program = self._refusal = None
        self.is_watching = self._have_one_name = False
        self._threads, self._ended = set(), set()

    def _forget_threads(self, names: set[str]) -> None:
        for name in names:
            self.running_tests.set_aside(_LANE, name)
        self._threads = self._threads - names

    def look(self, family: Family, untied: list[Lane]) -> dict[Lane, Member]:
        self._family = family
        if self._program is None:
            programs = [each for each in family.members() if _PROGRAM.search("".join(family.arguments(each)[:1]))]
            programs = [each for each in programs if all(each.parent != it.pid for it in programs)]
            self._program = programs[0] if len(programs) == 1 else None
        if self._program is None:
            return {}
        self.finds_tests_under_way = not self._alone
        if not self._alone and (threads := family.thread_names(self._program)):
            names = {each for each in {*threads} - {self._program.name} - self._ended if re.fullmatch(r"[\w:]+", each)}
            self._have_one_name = any(threads.count(each) > 1 for each in names if len(each) == _LONGEST_THREAD_NAME)
            names = {each + CUT * (len(each) == _LONGEST_THREAD_NAME) for each in names}
            # A dying process loses its threads first, and then its command line.
            missing, self._missing = self._missing, self._threads - names
            if family.arguments(self._program):
                self._forget_threads(missing & self._missing)
            for name in sorted(names - self._threads):
                self.running_tests.began(_LANE, name)
            self._threads |= names
        return {_LANE: self._program}
