"""For `civitals why`: makes pytest run just the chosen tests, in their recorded order, in this process."""

from __future__ import annotations

import os
import sys
from typing import Any, Generator

from .pytest_hooks import hook
from .pytest_names import fixture_name
from .safe_names import text
from .why_session import Rerun

_Wrapper = Generator[None, Any, None]
_IN_ONE_PROCESS = {"numprocesses": 0, "dist": "no", "distload": False, "tx": [], "forked": False, "reruns": 0}
_TO_UNDO = {"numprocesses": ["-n0"], "randomly_seed": ["-p", "no:randomly"]}


class WhyHooks:
    def __init__(self, rerun: Rerun) -> None:
        self._rerun = rerun
        self._undoing: list[str] = []
        self._test, self._outcome = "", "passed"
        request = rerun.request
        files = (each.partition("::")[0] for each in (*request["tests"], request["subject"], request["victim"] or ""))
        self._files = {os.path.basename(each) for each in files} | {"conftest.py", "__init__.py"}
        rerun.claim("pytest")

    @hook(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> _Wrapper:
        options = vars(config.option)
        self._undoing = [word for name, words in _TO_UNDO.items() if options.get(name) for word in words]
        if options.get("random_order_enabled") or "none" not in str(options.get("random_order_bucket", "none")):
            self._undoing.append("--random-order-bucket=none")
        options.update({name: value for name, value in _IN_ONE_PROCESS.items() if name in options}, usepdb=False)
        options.update(lf=False, stepwise=False, cacheclear=False, xmlpath=None)
        yield

    @hook(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self) -> bool:
        """Tracing slows the tests, and `why` has a limit of its own."""
        return True

    def pytest_ignore_collect(self, collection_path: Any) -> bool | None:
        is_needless = collection_path.suffix == ".py" and collection_path.name not in self._files
        return True if is_needless and not self._rerun.request["collects_all"] else None

    @hook(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> _Wrapper:
        self._rerun.tell(test=text(collector.nodeid))
        after = self._rerun.around_import(text(collector.nodeid))
        outcome = yield
        after()
        if not outcome.excinfo and outcome.get_result().failed:
            self._rerun.tell(uncollected=text(collector.nodeid))

    @hook(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> bool:
        chosen = self._rerun.choose((text(each.nodeid), each) for each in session.items)
        self._rerun.tell(command=self._plain_command(session, [item for _, item in chosen]))
        for (name, item), following in zip(chosen, [*(each for _, each in chosen[1:]), None]):
            self._test, self._outcome = name, "passed"
            self._rerun.before_test(name)
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=following or self._what_outlasts(item))
            self._rerun.after_test(name, self._outcome)
        self._rerun.after_tests()
        return True

    def _what_outlasts(self, last: Any) -> Any:
        """Session fixtures stay to be measured. A hang may be in any teardown, which is no part of a test's time."""
        request = self._rerun.request
        return None if request["is_a_hang"] else last.parent if request["measure"] == "time" else last.session

    def _plain_command(self, session: Any, items: list[Any]) -> list[str]:
        config, chosen = session.config, set(map(id, items))
        options = list(map(str, config.invocation_params.args))
        for path in config.option.file_or_dir or ():
            if path in options:
                del options[len(options) - 1 - options[::-1].index(path)]
        partial = {each.nodeid.partition("[")[0] for each in session.items if id(each) not in chosen}
        places = {id(each): at for at, each in enumerate(session.items)}
        is_in_order = all(places[id(one)] < places[id(other)] for one, other in zip(items, items[1:]))
        names = []
        for item in items:
            whole = item.nodeid.partition("[")[0]
            name = whole if is_in_order and whole not in partial else item.nodeid
            names.append(os.path.relpath(item.path, config.invocation_params.dir) + name[len(name.split("::")[0]) :])
        options = [each for each in options if each not in ("--forked", "--pyargs", "--lf", "--last-failed")]
        is_a_module = getattr(sys.modules["__main__"].__spec__, "name", "") == "pytest.__main__"  # it sets sys.path
        return [*["python", "-m"] * is_a_module, "pytest", *options, *self._undoing, *dict.fromkeys(names)]

    @hook(hookwrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> _Wrapper:
        leave = self._rerun.enter_fixture(fixture_name(fixturedef.argname), fixturedef.scope != "function")
        outcome = yield
        if outcome.excinfo:
            self._rerun.failed_with(outcome.excinfo[1])
        value = None if outcome.excinfo else outcome.get_result()
        fixturedef.addfinalizer(leave(getattr(fixturedef.func, "__code__", None), value))

    @hook(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        self._rerun.before_call(self._test)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.outcome in ("failed", "skipped") and self._outcome != "failed":
            self._outcome = report.outcome

    def pytest_exception_interact(self, call: Any) -> None:
        self._rerun.failed_with(call.excinfo.value)
