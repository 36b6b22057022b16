"""Maps pytest's hooks to the recorder's boundaries. They observe; pytest runs the tests."""

from __future__ import annotations

import functools
import inspect
import os
import re
from typing import Any, Callable, Generator, TypeVar, cast

from .debug import log_fault
from .portable_recorder import PortableRecorder
from .project_settings import project_settings
from .pytest_names import fixture_name, is_path, reporters, subtest_of
from .safe_names import text

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Wrapper = Generator[None, Any, None]
_LONGEST_TIME_LIMIT = 1e9
_LONG_PHASE = 0.02  # beside which two more readings cost next to nothing
_MUCH_OUTPUT = 16 << 10
_FORKED_DEATH = re.compile(r"running the test (?:CRASHED with signal (\d+)|EXITED with status (\d+))")


def hook(**options: bool) -> Callable[[_Function], _Function]:
    """`pytest.hookimpl`, which doesn't exist yet when this module is imported."""

    def mark(function: _Function) -> _Function:
        vars(function)["pytest_impl"] = options
        return function

    return mark


def _safely(method: _Function) -> _Function:
    """A fault of ours must not become the test's."""

    @functools.wraps(method)  # pluggy reads the argument names through this
    def guarded(self: SessionHooks, *arguments: Any) -> None:
        try:
            if not self._recorder.silenced:
                method(self, *arguments)
        except Exception:
            log_fault()

    vars(guarded)["__signature__"] = inspect.signature(method)  # and pluggy 1.0 through this
    return cast("_Function", guarded)


class SessionHooks:
    def __init__(self, recorder: PortableRecorder) -> None:
        self._recorder = recorder
        self._finished = False
        self._time_limit: float | None = None
        self._reporters = ""
        self._captured = 0
        self._shared_fixtures: set[str] = set()
        self._in_use: set[str] = set()

    @_safely
    def pytest_sessionstart(self, session: Any) -> None:
        if hasattr(session.config, "workerinput"):
            self._recorder.mark("named", name=text(os.environ["PYTEST_XDIST_WORKER"], 200))
        self._recorder.credit_new_threads("harness", "conftest.py and plugins")
        settings = project_settings(str(session.config.rootpath))
        if settings:
            self._recorder.mark("settings", **settings)

    @hook(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> _Wrapper:
        self._start_collecting(collector)
        self._end_collecting(collector, (yield))

    @_safely
    def _start_collecting(self, collector: Any) -> None:
        if is_path(collector.nodeid):
            self._recorder.measured_mark("collect", path=text(collector.nodeid))

    @_safely
    def _end_collecting(self, collector: Any, outcome: Any) -> None:
        if not is_path(collector.nodeid) or outcome.excinfo:
            return
        report = outcome.get_result()
        if report.failed:
            self._recorder.failed_with(report.call.excinfo.value)
        self._recorder.measured_mark("collected")
        self._recorder.credit_new_threads("harness", text(collector.nodeid))

    @_safely
    def pytest_collection_finish(self, session: Any) -> None:
        self._recorder.is_loading = False
        root = os.path.relpath(session.config.rootpath, session.config.invocation_params.dir)
        self._recorder.mark("plan", tests=len(session.items), root=text(root) * (root != "."))

    @_safely
    def pytest_plugin_registered(self) -> None:
        self._reporters = ""

    @hook(optionalhook=True, tryfirst=True)
    @_safely
    def pytest_timeout_set_timer(self, settings: Any) -> None:
        if 0 < settings.timeout < _LONGEST_TIME_LIMIT:
            self._time_limit = float(settings.timeout)

    # An attempt starts here and not at `logstart`, which also fires in xdist's controller and
    # in the parent of a forked test. A wrapper, because other plugins' hooks raise to skip.
    @hook(hookwrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: Any) -> _Wrapper:
        self._start_test(item)
        yield

    @_safely
    def _start_test(self, item: Any) -> None:
        self._recorder.start_test(item.nodeid, self._time_limit)
        if self._shared_fixtures:
            self._note_use(self._shared_fixtures.intersection(getattr(item, "fixturenames", ())))
        if self._recorder.forked and not item.config.pluginmanager.has_plugin(_ForkedHooks.NAME):
            item.config.pluginmanager.register(_ForkedHooks(self), _ForkedHooks.NAME)

    def _note_use(self, fixtures: set[str]) -> None:
        if fixtures != self._in_use:
            self._in_use = fixtures
            self._recorder.mark("uses", fixtures=sorted(map(fixture_name, fixtures))[:200])

    @hook(tryfirst=True)
    @_safely
    def pytest_runtest_call(self) -> None:
        self._recorder.start_phase("call")

    @hook(tryfirst=True)
    @_safely
    def pytest_runtest_teardown(self) -> None:
        self._recorder.start_phase("teardown")

    @hook(tryfirst=True)
    @_safely
    def pytest_runtest_makereport(self, item: Any, call: Any) -> None:
        """What plugins keep of a report is measured only where it may matter: a quick test would pay double."""
        skipped = call.excinfo and call.excinfo.typename == "Skipped"
        self._reporters = self._reporters or reporters(item.config.hook)
        is_affordable = call.duration > _LONG_PHASE and self._reporters != "pytest"  # which keeps little of a pass
        if self._recorder.growing or is_affordable or (call.excinfo and not skipped):
            self._recorder.begin_aside("report", self._reporters)
        if call.excinfo:
            self._recorder.note_exception(call.excinfo)
        if skipped and isinstance(call.excinfo.value.__context__, RuntimeError):
            self._recorder.note_gpu_error(call.excinfo.value.__context__)

    @hook(tryfirst=True)  # for real failures only, and before pdb
    @_safely
    def pytest_exception_interact(self, call: Any, report: Any) -> None:
        if self._recorder.in_test:
            self._recorder.set_outcome("failed")
            self._recorder.failed_with(call.excinfo.value, report.capstderr, subtest_of(report), report.capstdout)

    @hook(tryfirst=True)
    @_safely
    def pytest_internalerror(self, excinfo: Any) -> None:
        """With no descriptors or disk left, pytest may not get as far as reporting the test's error."""
        self._recorder.set_outcome("failed")
        self._recorder.failed_with(excinfo.value)

    @hook(trylast=True)
    @_safely
    def pytest_runtest_logreport(self, report: Any) -> None:
        if self._recorder.in_test:
            self._recorder.end_aside("report")
            if "context" in vars(report):
                self._recorder.allocators.end_subtest(lambda: subtest_of(report))
            if report.sections:  # each report has those of the phases before it too
                self._captured = sum(len(content) for _, content in report.sections)
            # Subtests report before their test does, so the last word on skipping is the test's.
            if report.outcome != "passed" or report.when == "call":
                self._recorder.set_outcome(report.outcome if report.outcome in ("passed", "skipped") else "failed")
        elif report.when == "???" and not hasattr(report, "node"):  # pytest-forked's, unless relayed by xdist
            death = _FORKED_DEATH.search(str(report.longrepr))
            if death:
                status = -int(death[1]) if death[1] else int(death[2])
                self._recorder.mark("died", id=text(report.nodeid), status=status)

    @hook(trylast=True)  # only now has pytest let go of the test's fixture values
    @_safely
    def pytest_runtest_logfinish(self) -> None:
        captured, self._captured, self._time_limit = self._captured, 0, None
        self._recorder.end_test(captured if captured >= _MUCH_OUTPUT else 0)

    @hook(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> _Wrapper:
        shared = fixturedef.scope != "function"  # a function's fixtures are part of its test
        if shared:
            self._start_fixture(fixturedef)
        outcome = yield
        if shared:
            self._end_fixture(fixturedef, outcome)
        elif fixturedef.argname == "tmp_path":
            self._note_folder(outcome)

    @_safely
    def _note_folder(self, outcome: Any) -> None:
        if not outcome.excinfo:
            self._recorder.give_folder(os.fspath(outcome.get_result()))

    @_safely
    def _start_fixture(self, fixturedef: Any) -> None:
        # Finalizers run last in, first out, so this one and the next enclose the fixture's own.
        fixturedef.addfinalizer(functools.partial(self._fixture_done, fixturedef))
        self._recorder.credit_threads_to_test()
        self._shared_fixtures.add(fixturedef.argname)
        self._note_use(self._in_use | {fixturedef.argname})
        self._recorder.measured_mark("fixture", name=fixture_name(fixturedef.argname), scope=fixturedef.scope)

    @_safely
    def _end_fixture(self, fixturedef: Any, outcome: Any) -> None:
        fixturedef.addfinalizer(functools.partial(self._tear_down, fixturedef))
        self._recorder.measured_mark("fixture_ready", failed=bool(outcome.excinfo))
        self._recorder.credit_new_threads("fixture", fixture_name(fixturedef.argname))

    @_safely
    def _tear_down(self, fixturedef: Any) -> None:
        self._recorder.tear_down_fixture(fixture_name(fixturedef.argname), fixturedef.scope)

    @_safely
    def _fixture_done(self, fixturedef: Any) -> None:
        self._recorder.mark("fixture_done", name=fixture_name(fixturedef.argname), scope=fixturedef.scope)

    @_safely
    def pytest_keyboard_interrupt(self, excinfo: Any) -> None:
        # pytest also comes here for `--maxfail`, collection errors and `pytest.exit()`.
        if self._recorder.in_test or excinfo.type is KeyboardInterrupt:
            self._recorder.interrupted_by(excinfo.value)

    @hook(tryfirst=True)
    @_safely
    def pytest_sessionfinish(self, exitstatus: int | None) -> None:
        if not self._finished:
            self._finished = True
            self._recorder.end_session(None if exitstatus is None else int(exitstatus))


class _ForkedHooks:
    """A forked child logs no reports: it hands them to its parent, and is gone."""

    NAME = "civitals-forked"

    def __init__(self, hooks: SessionHooks) -> None:
        self._hooks = hooks

    @hook(hookwrapper=True, tryfirst=True)  # outermost: after xfail and unittest have had their say
    def pytest_runtest_makereport(self, call: Any) -> _Wrapper:
        outcome = yield
        if not outcome.excinfo:
            self._hooks.pytest_runtest_logreport(outcome.get_result())
            if call.when == "teardown":
                self._hooks.pytest_runtest_logfinish()
