"""For `civitals why`: makes unittest run just the chosen tests, in their recorded order."""

from __future__ import annotations

import sys
from typing import Any

from .safe_names import text
from .why_session import Rerun, rerun


def install() -> None:
    """A suite with a `run` of its own, as Django's parallel one, is still called."""
    suite: Any = sys.modules["unittest.suite"].TestSuite
    rerun()  # an import may be what is measured
    suite.run, suite.__call__ = _running_the_chosen(suite.run), _running_the_chosen(suite.__call__)


def _running_the_chosen(original: Any) -> Any:
    def run(self: Any, result: Any, *arguments: object, **options: object) -> object:
        if it := rerun():
            it.claim("unittest")
            self = _chosen_of(self, it, result)
            original(self, result, *arguments, **options)
            it.after_tests()
            return result
        return original(self, result, *arguments, **options)

    return run


def _tests_in(suite: Any) -> list[Any]:
    is_a_suite = isinstance(suite, sys.modules["unittest.suite"].BaseTestSuite)
    return [test for each in suite for test in _tests_in(each)] if is_a_suite else [suite]


def _chosen_of(whole: Any, it: Rerun, result: Any) -> Any:
    from .unittest_hooks import import_folder, renamed

    def counts() -> tuple[int, int]:
        return len(result.errors) + len(result.failures), len(result.skipped)

    class Chosen(sys.modules["unittest.suite"].TestSuite):  # type: ignore[misc]
        """unittest calls the first two of these before each test, and the third unless its module has failed."""

        running, before = "", (0, 0)

        def _tearDownPreviousClass(self, test: Any, result: Any) -> None:
            if self.running:
                failed, skipped = (now > before for now, before in zip(counts(), self.before))
                it.after_test(self.running, "failed" if failed else "skipped" if skipped else "passed")
            super()._tearDownPreviousClass(test, result)

        def _handleModuleFixture(self, test: Any, result: Any) -> None:
            self.running, self.before, module = text(renamed(test.id())), counts(), type(test).__module__
            it.before_test(self.running)
            self._set_up("setUpModule", module, sys.modules[module], super()._handleModuleFixture, test)

        def _handleClassSetUp(self, test: Any, result: Any) -> None:
            kind = type(test)
            self._set_up("setUpClass", f"{kind.__module__}.{kind.__qualname__}", kind, super()._handleClassSetUp, test)
            it.before_call(self.running)

        def _set_up(self, method: str, name: str, holder: object, original: Any, test: Any) -> None:
            function = getattr(holder, method, None)
            is_new = type(test) is not getattr(result, "_previousTestClass", None)
            is_own = is_new and getattr(function, "__module__", "unittest.case") != "unittest.case"
            leave = it.enter_fixture(text(renamed(f"{name}.{method}"))) if is_own else None
            original(test, result)
            if leave:
                leave(getattr(function, "__code__", None), vars(holder).copy())

    def add_error(test: object, raised: Any) -> None:
        it.failed_with(raised[1])
        type(result).addError(result, test, raised)

    result.addError, result.failfast = add_error, False
    chosen = it.choose((text(renamed(each.id())), each) for each in _tests_in(whole) if hasattr(each, "id"))
    runner = [sys.argv[0], "test"] if "django.test.runner" in sys.modules else ["-m", "unittest"]
    it.tell(
        command=["python", *runner, *(name for name, _ in chosen)], root=import_folder([test for _, test in chosen])
    )
    for each in (whole, *getattr(whole, "subsuites", ())):
        each._tests = []  # or it would keep each test's attributes
    return Chosen(test for _, test in chosen)
