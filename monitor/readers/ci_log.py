"""The CI's own lines in a log: the script that it echoes, and how each step and the job ended."""

import re

from civitals.monitor.readers import messages
from civitals.monitor.readers.reader import Reader
from civitals.monitor.readers.roster import Roster
from civitals.monitor.readers.scanner import Line

_EXIT = re.compile(
    r"(?:##\[error\]|Error: |ERROR: |🚨 Error: )?(?:"
    r"Process completed with exit code |"  # GitHub
    r"(?:Bash|PowerShell|Cmd\.exe) exited with code '|"  # Azure
    r"Job failed: (?:command terminated with )?exit (?:code|status) |"  # GitLab
    r"script returned exit code |"  # Jenkins
    r"Exited with code (?:exit status )?|"  # CircleCI
    r"The command exited with status "  # Buildkite
    r")(\d{1,10})"
)
_PASSED = re.compile(
    r"Job succeeded|Finished: SUCCESS|Cleaning up orphan processes|##\[section\]Finishing: Finalize Job"
)
_FAILED = re.compile(r"##\[error\]|ERROR: Job failed|Finished: (?:FAILURE|ABORTED)")


class CiLog(Reader):
    RUNNER = "ci"
    KEYWORDS = (
        *("##[group]Run ", "##[endgroup]", "##[error]", "exit code ", "xited with ", "Job failed", "Job succeeded"),
        *("Finished: ", "Cleaning up orphan", "Finishing: Finalize"),
    )

    def __init__(self, roster: Roster) -> None:
        super().__init__(roster)
        self.exit_code: int | None = None  # of the first step that failed
        self.exited_at: Line | None = None  # the latest such step
        self.has_failed = self.has_ended = self.is_echoing = False

    def read(self, line: str) -> bool:
        if line.startswith(("##[group]Run ", "##[endgroup]")):
            self.is_echoing = line.startswith("##[group]")
            return True
        self.has_ended |= bool(_PASSED.match(line))
        exited = _EXIT.match(line)
        if (exited and int(exited[1])) or _FAILED.match(line):
            self.has_failed, self.is_echoing, self.roster.recalled = True, False, None
        if exited and int(exited[1]):
            self.exit_code, self.exited_at = self.exit_code or int(exited[1]), self.roster.line
            if message := messages.of_exit_code(int(exited[1])):
                self.roster.hear(message)
        return bool(exited)
