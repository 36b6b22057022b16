"""The checks of `civitals doctor`. They only look."""

from typing import Literal, NamedTuple

INSTALL = "sudo deploy/install.sh"
IN_A_CLONE = "  # in a clone of civitals"
RESTART = "sudo systemctl restart civitals"


class Check(NamedTuple):
    state: Literal["ok", "gap", "note"]
    text: str
    fix: str = ""  # a command
