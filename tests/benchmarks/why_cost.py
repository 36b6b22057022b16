"""`why` on 5,000 tests with one leaker (the goal is a tenth of the suite's time), and on a million objects."""

import tempfile
import time
from pathlib import Path

from measuring import against

from rigs.why import Why

FILES, TESTS_A_FILE, SECONDS_A_TEST = 100, 50, 0.005
LEAKS = """
KEPT = []
def test_leaker(): KEPT.append(b"x" * (150 << 20))
"""
MILLION = """
import time
class Row:
    def __init__(self, number): self.cells = [number + 0.5]
ROWS = [Row(each) for each in range(1_000_000 // 3)]
"""


def timed(action):
    began, result = time.monotonic(), action()
    return time.monotonic() - began, result


def suite(why):
    for file in range(FILES):
        tests = "".join(f"def test_{each}(): time.sleep({SECONDS_A_TEST})\n" for each in range(TESTS_A_FILE))
        why.civitals.write(f"test_{file:03}.py", "import time\n" + tests + LEAKS * (file == FILES // 2))
    why.civitals.write("test_victim.py", "def test_victim(): assert b'x' * (150 << 20)")
    del why.civitals.env["PYTHONDONTWRITEBYTECODE"]
    whole, _ = timed(lambda: why.civitals.bare(*why.command))
    why.record(limit_mib=340)
    seconds, result = timed(why.ask)
    assert result.code == 1
    print(f"5,000 tests take {whole:.1f} s, and `why` {seconds:.1f} s: {against(0.1, seconds / whole)}")


def million(why):
    """The time includes both walks, before the tests and after them."""
    why.civitals.write("test_it.py", MILLION + LEAKS)
    why.record()
    seconds, result = timed(lambda: why.ask("--test", "test_leaker"))
    assert result.answer["holders"][0]["path"] == "test_it.KEPT[0]"
    print(f"With a million live objects `why` takes {seconds:.1f} s: {against(10, seconds)}")


if __name__ == "__main__":
    for part in (suite, million):
        with tempfile.TemporaryDirectory() as folder:
            part(Why(Path(folder)))
