"""The lines under a finding's first, in a verdict that civitals left in a log."""

from msgspec.structs import replace

from civitals.monitor.model.report import Finding
from civitals.monitor.model.verdict_sections import SECTIONS
from civitals.monitor.readers.lazy_pattern import LazyPattern

_HEADINGS = {f"{heading}:": section for section, heading in SECTIONS.items()}
# Release 8854fa2 had no title and no empty lines, and put these before each section's first line.
_OLD_LABEL = LazyPattern(r" {1,4}(one of|contributors|shares|evidence|stack|history|advice): {1,9}")
_NUMBER = LazyPattern(r"\d{1,2}\. ")
_MAX_CHARACTERS = 2000


class FindingBody:
    def __init__(self, finding: Finding) -> None:
        self._finding = finding
        self._opening: list[str] = []
        self._section = ""
        self._margin: int | None = None  # of the section's first line
        self._step_margin = 0  # of the last step's words
        self._follows_a_gap = False

    def add(self, line: str) -> bool:
        """Whether the finding may go on. After an empty line, only a heading is still part of it."""
        line = line[:_MAX_CHARACTERS].rstrip()
        text, follows_a_gap, self._follows_a_gap = line.strip(), self._follows_a_gap, not line
        if text in _HEADINGS:
            self._section, self._margin = _HEADINGS[text], None
        elif follows_a_gap and text:
            return False
        elif self._opening and (old := _OLD_LABEL.match(line)):
            self._section, self._margin = "suspects" if old[1] == "one of" else old[1], None
            self._add_to_section(" " * old.end() + line[old.end() :])
            return self._section != "advice"
        elif text and self._section:
            self._add_to_section(line)
        elif text:
            self._opening.append(text)
            self._finding.describe(*self._opening[1:] or self._opening)  # without the title
        return True

    def _add_to_section(self, line: str) -> None:
        finding, text = self._finding, line.lstrip()
        indent = len(line) - len(text)
        self._margin = indent if self._margin is None else min(indent, self._margin)
        if self._section == "advice":
            self._add_to_advice(text, indent)
        elif self._section == "stack":
            finding.stack = f"{finding.stack}\n{line[self._margin :]}" if finding.stack else text
        elif self._section == "suspects":
            finding.suspects += [text] * (text != "...")
        elif self._section == "evidence":
            finding.evidence.append(text)
        else:  # the amounts are rounded, so they stay words
            finding.evidence.append(f"{SECTIONS[self._section].lower()}: {' '.join(text.split())}")

    def _add_to_advice(self, text: str, indent: int) -> None:
        steps, number = self._finding.advice_steps, _NUMBER.match(text) if indent == self._margin else None
        if number or not steps:
            start = number.end() if number else 0
            self._step_margin = indent + start
            self._finding.add_advice(text[start:])
        elif indent > self._step_margin:
            self._finding.advise(*steps[:-1], replace(steps[-1], command=text))
        else:
            self._finding.advise(*steps[:-1], replace(steps[-1], detail=text))
