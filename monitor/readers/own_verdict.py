"""The verdict that `civitals run` or the daemon's hook left in a log. Its words are no new trouble."""

from typing import NamedTuple, cast

from civitals.monitor.model.report import Finding, Phase, Severity
from civitals.monitor.readers.finding_body import FindingBody
from civitals.monitor.readers.lazy_pattern import LazyPattern
from civitals.monitor.readers.reader import Reader
from civitals.monitor.readers.running_tests import RunningTests
from civitals.monitor.readers.scanner import Line

_OURS = "civitals: "
_HEADLINE = LazyPattern(
    r"civitals: .{1,300}? (passed|failed|timed out|interrupted|lost|finished)"
    r"(?: \(exit code (-?\d{1,10})\))?(?: after \d|, \d|$)"
)
_FINDING = LazyPattern(
    r"civitals: (ERROR|WARNING) (\w{1,40})/(\w{1,40})(?: in (.{1,1100}?))?"
    r"(?: \((collection|setup|call|teardown|exit)\))?$"
)
_ANNOTATION = LazyPattern(r"(?:##\[(?:error|warning)\]|Error: |Warning: |::|##vso\[).{0,1500}?civitals: ")
_MAX_VERDICTS, _MAX_FINDINGS, _MAX_LINES = 100, 50, 150


class Verdict(NamedTuple):
    line: Line
    status: str | None  # an excerpt may lack the headline
    exit_code: int | None
    findings: list[Finding]


class OwnVerdict(Reader):
    FRAMEWORK = "civitals"
    KEYWORDS = (_OURS,)

    def __init__(self, running_tests: RunningTests) -> None:
        super().__init__(running_tests)
        self.verdicts: list[Verdict] = []
        self._until = -1  # the last line that was ours
        self._body: FindingBody | None = None
        self._lines = 0

    def read(self, line: str) -> bool:
        running_tests = self.running_tests
        if line.startswith(_OURS):
            if running_tests.recalled and running_tests.recalled[0].framework == "pytest":
                return False  # a test that ran civitals has failed
            self._open(line)
        elif running_tests.line.number == self._until + 1 and not line[:1].strip() and self._lines < 10 * _MAX_LINES:
            self._add(line)
        else:
            return bool(self.verdicts) and self._is_repeated(line)
        self._until = running_tests.line.number
        running_tests.want()
        return True

    def _open(self, line: str) -> None:
        here, self._body, self._lines = self.running_tests.line, None, 0
        if found := _FINDING.match(line):
            if not self.verdicts:
                self.verdicts.append(Verdict(here, None, None, []))
            finding = Finding(
                kind=found[2],
                cause=found[3],
                severity=cast(Severity, found[1].lower()),
                victim=found[4],
                phase=cast(Phase | None, found[5]),
                evidence=[f"line {here.number}: civitals watched this job, and this is its verdict"],
                at_seconds=None,
            )
            self.verdicts[-1].findings[_MAX_FINDINGS - 1 :] = [finding]
            self._body = FindingBody(finding)
        elif headline := _HEADLINE.match(line):
            code = int(headline[2]) if headline[2] else None
            self.verdicts[_MAX_VERDICTS - 1 :] = [Verdict(here, headline[1].replace(" ", "_"), code, [])]
        elif line.endswith("disregard the verdict above"):
            del self.verdicts[-1:]

    def _add(self, line: str) -> None:
        self._lines += 1
        if self._body and not (self._lines <= _MAX_LINES and self._body.add(line)):
            self._body = None

    def _is_repeated(self, line: str) -> bool:
        """A CI prints each annotation too."""
        findings = self.verdicts[-1].findings[:5]
        steps = (it for each in findings for step in each.advice_steps for it in (step.text, step.detail, step.command))
        words = (*(it for each in findings for it in each.summary_lines), *filter(None, steps))
        return bool(_ANNOTATION.match(line)) or any(each[:100] in line for each in words)
