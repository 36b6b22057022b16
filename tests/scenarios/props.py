"""What the scenarios are made of. Sizes are fractions of the room that the test gives them."""

import os
import sys
import time
from pathlib import Path

MIB = 1 << 20
ROOM = int(os.environ.get("SCENARIO_ROOM_MIB", "200")) * MIB


def block(fraction):
    """Resident memory, in one request."""
    return b"\x01" * int(fraction * ROOM)


def grow(fraction, pause=0.0):
    """Resident memory, a MiB at a time."""
    pieces = []
    for _ in range(int(fraction * ROOM / MIB)):
        pieces.append(b"\x01" * MIB)
        time.sleep(pause)
    return pieces


def child(code):
    """The command for a Python child that can use these props."""
    return [
        sys.executable,
        "-c",
        f"import sys; sys.path.insert(0, {os.path.dirname(__file__)!r}); import props; {code}",
    ]


def announce(after=0.0):
    """Tells the test outside that the scenario has been in place for `after` seconds."""
    time.sleep(after)
    if "SCENARIO_READY" in os.environ:
        Path(os.environ["SCENARIO_READY"]).write_text(str(os.getpid()))


def hang(ripe_after=2.0):
    announce(ripe_after)
    time.sleep(600)
