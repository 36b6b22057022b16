"""Tests whose memory and CPU time are known."""

import subprocess
import time

import pytest
from props import MIB, child

KEPT = []
BURN = "import time\nwhile time.process_time() < 0.5: pass"


def test_idle():
    pass


def test_spike():
    spike = b"\x01" * (200 * MIB)
    time.sleep(0.02)
    del spike


def test_after_spike():
    time.sleep(0.25)


def test_keeps():
    KEPT.append(b"\x01" * (50 * MIB))


@pytest.fixture
def temporary():
    return b"\x01" * (60 * MIB)


def test_with_fixture(temporary):
    assert temporary


def test_small_pieces():
    """The piece that stays keeps malloc from giving the others back."""
    pieces = [b"\x01" * 4000 + bytes([index % 256]) for index in range(20_000)]
    KEPT.append(pieces[-1])


def test_leaks_into_freed_memory():
    KEPT.append([b"\x01" * 4000 + bytes([index % 256]) for index in range(15_000)])


def test_burns():
    end = time.process_time() + 0.3
    while time.process_time() < end:
        pass


def test_child():
    subprocess.run(child(f"held = b'1' * (100 << 20); exec({BURN!r}); time.sleep(1)"), check=True)


def test_after_child():
    pass


def test_leaves_child():
    code = f"held = b'1' * (80 << 20); exec({BURN!r}); time.sleep(0.5); print(flush=True); sys.stdin.read()"
    KEPT.append(subprocess.Popen(child(code), stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    KEPT[-1].stdout.readline()


def test_beside_child():
    time.sleep(1)


def test_ends_child():
    KEPT.pop().communicate()
