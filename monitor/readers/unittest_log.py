"""unittest's output. Under `run` the probe knows better, and this only tells where old output is shown again."""

import re

from civitals.monitor.model.marks import Outcome
from civitals.monitor.readers.reader import Reader
from civitals.monitor.readers.roster import Lane, Roster

_NAME = r"(\w{1,500}) \(([\w.<>]{1,500})\)"
_RUNS = re.compile(rf" {{0,4}}{_NAME} \.\.\. (ok|FAIL|ERROR|skipped|expected failure|unexpected success)?")
_HEADING = re.compile(rf"(?:ERROR|FAIL)(?: \[[\d.]+s\])?: {_NAME}")
_END = re.compile(r"Ran \d{1,9} tests? in [\d.]+s$")
_OUTCOMES: dict[str, Outcome] = {"ok": "passed", "skipped": "skipped", "expected failure": "skipped"}
_LANE = Lane("unittest")


def _id(method: str, where: str) -> str:
    """Python 3.11 added the method to the part in brackets."""
    return where if where.endswith(f".{method}") else f"{where}.{method}"


class UnittestLog(Reader):
    RUNNER = "unittest"
    KEYWORDS = (" ... ", "ERROR: ", "ERROR [", "FAIL: ", "FAIL [", " tests in ", " test in ")

    def __init__(self, roster: Roster) -> None:
        super().__init__(roster)
        self._failed: set[str] = set()
        self._unresolved: list[str] = []  # they printed something, so their results came on lines of their own

    def read(self, line: str) -> bool:
        roster = self.roster
        if heading := _HEADING.match(line):
            self._move_on()
            roster.recalled = _LANE, (test := _id(heading[1], heading[2]))
            if test not in self._failed:
                self._end(test, "failed")
        elif _END.match(line):
            self._move_on()
            for test in (each for each in self._unresolved if each not in self._failed):
                self._end(test, "passed")
            roster.recalled, self._failed, self._unresolved = None, set(), []
        elif (runs := _RUNS.match(line)) and not roster.live:
            self._move_on()
            if runs[3]:
                self._end(_id(runs[1], runs[2]), _OUTCOMES.get(runs[3], "failed"))
            else:
                roster.began(_LANE, _id(runs[1], runs[2]))
            return bool(runs[3])
        else:
            return False
        return True

    def _move_on(self) -> None:
        for test in self.roster.running_in(_LANE):
            self._unresolved += [test] * (len(self._unresolved) < 100_000)
            self.roster.set_aside(_LANE, test)

    def _end(self, test: str, outcome: Outcome) -> None:
        if not self.roster.live:
            if outcome == "failed" and len(self._failed) < 100_000:
                self._failed.add(test)
            self.roster.ended(_LANE, test, outcome)
