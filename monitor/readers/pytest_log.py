"""pytest's output. Under `run` the probe knows better, and this only tells where old output is shown again."""

import re

from civitals.monitor.model.marks import Outcome
from civitals.monitor.readers import messages
from civitals.monitor.readers.reader import Reader
from civitals.monitor.readers.roster import Lane, Roster

_ID = r"([^\s:]{1,500}\.py::[^\s\[]{1,500}(?:\[.{0,1000}?\])?)"
_WORDS = "(PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS|RERUN)"
_RUNS = re.compile(rf"{_ID}(?: <- \S{{1,500}})?(?: {_WORDS}\b| |$)")
_RESULT_ALONE = re.compile(rf"{_WORDS}(?: \(.{{0,300}}\))?(?: \[[\d.]+s\])? *(?:\[ *\d+%\])?$")
_OF_A_WORKER = re.compile(rf"\[gw\d{{1,4}}\] (?:\[[ \d/%]{{1,15}}\] )?{_WORDS} {_ID} ?$")
_IN_THE_SUMMARY = re.compile(rf"(?:FAILED|ERROR) (?:\[[\d.]+s\] )?{_ID}(?: - (.*))?$")
_SECTION = re.compile(r"={2,400} (.{1,300}?) ={2,400}$")
_HEADING = re.compile(r"_{1,400} (?:ERROR at \w+ of |ERROR collecting )?(\S.{0,999}?) _{1,400}$")
_OUTCOMES: dict[str, Outcome] = {"PASSED": "passed", "XPASS": "passed", "SKIPPED": "skipped", "XFAIL": "skipped"}
LANE = Lane("pytest")


def heading_of(test: str) -> str:
    """What stands above its traceback."""
    name, bracket, case = test.partition("::")[2].partition("[")
    return name.replace("::", ".") + bracket + case


class PytestLog(Reader):
    RUNNER = "pytest"
    KEYWORDS = (".py::", "== ", "__ ", "_ test", "_ Test", "PASSED", "FAILED", "SKIPPED", "XFAIL", "ERROR ", "[gw")

    def __init__(self, roster: Roster) -> None:
        super().__init__(roster)
        self._section = ""
        self._has_workers = False
        self._failed: set[str] = set()

    def read(self, line: str) -> bool:
        if section := _SECTION.match(line):
            self._enter(section[1])
            return True
        if self._section in ("FAILURES", "ERRORS"):
            if (heading := _HEADING.match(line)) and heading[1].strip("_ "):
                self.roster.recalled = LANE, heading[1]
            return bool(heading)
        if self.roster.live:
            return bool(self._section or _RUNS.match(line))
        return self._read_summary(line) if self._section else self._read_progress(line)

    def release(self) -> None:
        self._section = ""

    def _enter(self, title: str) -> None:
        shows_again = title in ("FAILURES", "ERRORS", "PASSES", "XFAILURES", "warnings summary")
        if shows_again or title == "short test summary info":
            self._section, self.roster.recalled = title, (LANE, "")
        elif title == "test session starts" or re.search(r" in [\d.]+s", title):
            self._section, self.roster.recalled, self._has_workers = "", None, False
            self._failed.clear()
            self.roster.close(LANE)

    def _read_summary(self, line: str) -> bool:
        if found := _IN_THE_SUMMARY.match(line):
            if found[1] not in self._failed:
                self._end(found[1], "FAILED")
            if message := messages.find(found[2] or ""):
                self.roster.blame(message, LANE, [found[1]])
        return bool(found)

    def _read_progress(self, line: str) -> bool:
        roster = self.roster
        self._has_workers |= line.startswith("[gw")
        if result := _OF_A_WORKER.match(line):
            self._end(result[2], result[1])
        elif runs := _RUNS.match(line):
            if runs[2]:
                self._end(runs[1], runs[2])
                return True
            # With no workers, its result was lost in its own output. With them, the first results have yet to say so.
            if not self._has_workers and len(running := roster.running_in(LANE)) == 1 and line[runs.end() :].strip():
                roster.set_aside(LANE, running[0])
            roster.began(LANE, runs[1])
            if message := messages.find(line[runs.end() :]):
                roster.hear(message)
        elif (alone := _RESULT_ALONE.match(line)) and (running := roster.running_in(LANE)):
            self._end(running[-1], alone[1])
            for earlier in running[:-1] if not self._has_workers else ():
                roster.set_aside(LANE, earlier)
        else:
            return self._read_summary(line)
        return True

    def _end(self, test: str, word: str) -> None:
        if word not in _OUTCOMES and len(self._failed) < 100_000:
            self._failed.add(test)
        self.roster.ended(LANE, test, _OUTCOMES.get(word, "failed"))
