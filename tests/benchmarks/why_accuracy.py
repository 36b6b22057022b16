"""`why` on public leaks that were later fixed: each folder of public_leaks/ has a small test, and what the fix changed.

A case is right if the first site or holder is what the fix changed or released, and the fixed release exits 0.
"""

import contextlib
import re
import shutil
import sys
import tempfile
from pathlib import Path

import measuring  # noqa: F401 - for the rigs

from rigs import CACHE
from rigs.pythons import environment, interpreter
from rigs.real_jobs import tomllib
from rigs.why import Why

CASES = Path(__file__).with_name("public_leaks")


def python_with(case, about, release):
    folder = CACHE / "public-leaks" / f"{case.name}-{release}"
    if not (folder / "ready").exists():
        environment(folder, interpreter(about["python"]), "pytest<9.2", "memray", *about[release])
        (folder / "ready").touch()
    return folder / "bin/python"


def judge(case, folder):
    about = tomllib.loads((case / "leak.toml").read_text())
    shutil.copy(case / "test_leak.py", folder)
    why = Why(folder, python_with(case, about, "leaking"))
    why.record()
    with (folder / "said").open("w") as said, contextlib.redirect_stdout(said):
        leaking = why.ask("--test", "test_it")
        fixed = Why(why.civitals, python_with(case, about, "fixed")).ask("--test", "test_it")
    site, holder = ((leaking.answer[each] or [{}])[0] for each in ("sites", "holders"))
    line = next((each for each in site.get("stack", ()) if re.search(about["line"], each)), None)
    path = holder.get("path", "-")
    has_the_holder = bool(about["holder"] and re.search(about["holder"], path))
    is_right = leaking.code == 1 and bool(line or has_the_holder) and fixed.code == 0
    print(f"{case.name}: {'right' if is_right else 'MISSED'}, exits {leaking.code} and then {fixed.code}")
    print("  line:", line or f"not in {site.get('stack')}")
    print("  holder:" if has_the_holder else "  holder (no match):", path, flush=True)
    return is_right


if __name__ == "__main__":
    cases, right = [each for each in sorted(CASES.iterdir()) if each.name in sys.argv[1:] or not sys.argv[1:]], 0
    for each in cases:
        with tempfile.TemporaryDirectory() as made:
            right += judge(each, Path(made))
    print(f"{right} of {len(cases)} right")
