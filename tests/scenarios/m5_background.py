"""A passing test leaves a thread, or a child, that keeps allocating. The test that is hit is all but idle."""

import contextlib
import subprocess
import threading
import time

from props import block, child, grow

KEPT = []
FULL = threading.Event()


def hoard():
    with contextlib.suppress(MemoryError):
        while True:
            KEPT.append(block(0.005))
            time.sleep(0.01)
    del KEPT[-20:]  # room for pytest to report the victim's error
    FULL.set()


def test_starts_thread():
    threading.Thread(target=hoard, daemon=True).start()


def test_starts_child():
    subprocess.Popen(child("props.grow(3, pause=0.01)"))


def test_bystander():
    KEPT.insert(0, grow(0.05, pause=0.02))


def test_victim():
    FULL.wait(20)
    assert block(0.2)
