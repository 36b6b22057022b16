"""A project's `[[tool.civitals.ignore]]` rules. They silence warnings, never errors."""

import msgspec

from civitals.monitor.diagnosis.project_rules import check, matches, patterns_in, read_rules
from civitals.monitor.model.kinds import KINDS
from civitals.monitor.model.marks import Settings
from civitals.monitor.model.report import Finding


class _Rule(msgspec.Struct):
    kind: str
    cause: str | None = None
    tests: str | list[str] | None = None


class IgnoreRules:
    def __init__(self, files: list[Settings]) -> None:
        self._patterns: list[tuple[str, str | None, str | None]] = []  # kind, cause, test
        self.problems = read_rules(files, "ignore", _Rule, self._add)

    def _add(self, rule: _Rule) -> None:
        if "/" in rule.kind:
            raise ValueError("what follows the slash in a verdict goes in `cause`")
        check("kind", rule.kind, list(KINDS))
        if rule.cause is not None:
            check("cause", rule.cause, [*KINDS[rule.kind].causes, "unknown"])
        self._patterns += [(rule.kind, rule.cause, test) for test in patterns_in(rule.tests, len(self._patterns))]

    def covers(self, kind: str, cause: str, test: str | None) -> bool:
        return any(
            rule_kind == kind and rule_cause in (None, cause) and matches(pattern, test)
            for rule_kind, rule_cause, pattern in self._patterns
        )

    def silences(self, finding: Finding) -> bool:
        """By its victim, or by the test that it puts first."""
        names = [finding.victim, *(each.name for each in finding.contributors[:1] if finding.unit != "seconds")]
        return finding.severity == "warning" and any(self.covers(finding.kind, finding.cause, each) for each in names)
