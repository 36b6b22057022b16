"""The kinds of step that advice is made of, and those that several findings share."""

from msgspec.structs import replace

from civitals.monitor.frameworks.framework import Framework
from civitals.monitor.model.report import AdviceStep


def today(how: str, command: str = "", detail: str = "") -> AdviceStep:
    return AdviceStep(f"To pass today, {how}{':' if command else '.'}", detail, command, purpose="today")


def what_else_is_skipped(framework: Framework, test: str) -> str:
    """The tests that come later are not known, so there is no telling whether it matters."""
    is_exact = not framework.skips_by_prefix or test.endswith("]")
    return "" if is_exact else "That flag also skips any test whose id begins the same way."


def without_it(framework: Framework, test: str | None) -> list[AdviceStep]:
    flag = framework.flag_to_skip(test)
    return (
        [today(f"skip this test with `{flag}`", detail=what_else_is_skipped(framework, test))] if test and flag else []
    )


def alone(what_it_shows: str) -> AdviceStep:
    return AdviceStep("Run this test alone.", what_it_shows, purpose="alone")


def led_by(words: str, step: AdviceStep) -> AdviceStep:
    return replace(step, text=f"{words} {step.text[0].lower()}{step.text[1:]}")


def smaller_inputs(place: str | None) -> str:
    return f"Use smaller inputs{f' at {place}' if place else ''}, or take them a piece at a time."


PERHAPS_A_LOOP = "If it should need little, look for a loop that doesn't end."
PERHAPS_TOO_LARGE = alone("If it runs out of memory then too, it also needs too much itself.")
AFTER_A_CRASH = alone("If it crashes again, the fault is in native code. If not, suspect the tests before it.")
CRASH_WITH_NO_TEST = "Run the command again under gdb: the fault is in native code."
