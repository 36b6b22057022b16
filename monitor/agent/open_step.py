"""A step that has not ended: where its marks come from, and whom to tell of trouble."""

from collections.abc import Callable
from dataclasses import dataclass

from civitals.monitor.agent.alarms import StallAlarm
from civitals.monitor.agent.journal import Journal
from civitals.monitor.model.messages import Notice
from civitals.monitor.sources.mark_files import MarkFiles


@dataclass
class OpenStep:
    stall_alarm: StallAlarm
    marks: MarkFiles | None = None
    notify: Callable[[Notice], None] | None = None  # its `run`, unless that was talking to an earlier daemon
    ending: bool = False

    def note_trouble_with_marks(self, journal: Journal) -> int:
        """Returns how many were dropped since the last call."""
        if self.marks is None:
            return 0
        dropped, self.marks.dropped = self.marks.dropped, 0
        if dropped:
            journal.note("Some of the probe's marks were malformed and were dropped.", marks_lost=True)
        for refusal in sorted(self.marks.refusals):
            journal.note(refusal, marks_lost=True)
        if self.marks.out_of_space():
            journal.note("The data folder's disk was full, so tests may be missing.", marks_lost=True)
        return dropped

    def note_missing_marks(self, journal: Journal) -> None:
        if self.marks and self.marks.behind:
            journal.note("The probe's marks came faster than they could be read; the last are missing.", True)
        elif self.marks and self.marks.ends_mid_line():
            journal.note("The probe could not write all of its marks, so tests may be missing.", marks_lost=True)

    def close(self) -> None:
        if self.marks:
            self.marks.close()
