"""What the guards need of pytest and xdist: that an ended test fails, and that the others still run."""

from __future__ import annotations

import os
import sys
from types import TracebackType
from typing import Any, Generator

from .debug import log_fault
from .exceptions import line_of
from .guard import Guard, read_order
from .portable_recorder import PortableRecorder
from .pytest_hooks import hook
from .safe_names import text


class GuardHooks:
    def __init__(self, recorder: PortableRecorder, guard: Guard) -> None:
        self._recorder, self._guard = recorder, guard
        # It too is a BaseException, and pytest goes on to the other finalizers only after this kind.
        guard.error_class = type("EndedByGuard", (sys.modules["_pytest.outcomes"].Failed,), {"__module__": "builtins"})

    @hook(trylast=True)
    def pytest_collection_finish(self, session: Any) -> None:
        config = session.config
        try:
            if hasattr(config, "workerinput"):
                self._guard.share_orders_as(_name_of_worker(config.workerinput))
            else:
                root = os.path.relpath(config.rootpath, config.invocation_params.dir)
                self._guard.list_tests([text(each.nodeid) for each in session.items], root)
        except Exception:
            log_fault()

    def pytest_enter_pdb(self) -> None:
        self._guard.enter_debugger()

    @hook(hookwrapper=True, tryfirst=True)  # outermost: after xfail has had its say
    def pytest_runtest_makereport(self, call: Any) -> Generator[None, Any, None]:
        error = self._recorder.guard and self._guard.error
        if error:
            self._recorder.free_what_was_taken(call.excinfo and call.excinfo.value)
            _give_each_entry_a_line(call.excinfo.tb if call.excinfo else None)
        outcome = yield
        if error and not outcome.excinfo and not (report := outcome.get_result()).failed:
            report.outcome, report.longrepr = "failed", str(error)
            vars(report).pop("wasxfail", None)

    @hook(hookwrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> Generator[None, Any, None]:
        __tracebackhide__ = True
        outcome = yield
        if "context" in vars(report) and self._recorder.guard and (error := self._guard.error_again()):
            outcome.force_exception(error)  # pytest has subtests only with a pluggy that has this

    @hook(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Before xdist deals with the worker's tests."""
        try:
            if _order_for(node).get("is_killed"):
                session = node.config.pluginmanager.getplugin("dsession")
                session._failed_nodes_count -= node.config.option.maxworkerrestart is None
                if node in getattr(session.sched, "assigned_work", ()):
                    _pass_its_units_on(node, session)
        except Exception:
            log_fault()

    @hook(optionalhook=True)
    def pytest_handlecrashitem(self, report: Any) -> None:
        try:
            if (order := _order_for(report.node)).get("is_killed"):
                report.longrepr = f"{order['message']}\nIt could not be interrupted, so its worker was replaced."
        except Exception:
            log_fault()


def _name_of_worker(given: dict[str, str]) -> str:
    return f"{given['testrunuid']}-{given['workerid']}"


def _order_for(node: Any) -> dict[str, Any]:
    return read_order(f"{os.environ['CIVITALS_GUARD_DIR']}/{_name_of_worker(node.workerinput)}")


def _pass_its_units_on(node: Any, session: Any) -> None:
    """Under --dist loadfile and its like, xdist would give the test that was ended to the next worker."""
    scheduler = session.sched
    units, scheduler.assigned_work[node] = scheduler.assigned_work[node], {}
    unit, ended = next((unit, test) for unit in units.values() for test, is_done in unit.items() if not is_done)
    unit[ended] = True
    scheduler.workqueue.update({scope: each for scope, each in units.items() if not all(each.values())})
    session.handle_crashitem(ended, node)

    def reschedule(worker: Any) -> None:
        """A worker with only one test waits for another before it runs that."""
        for _ in range(2 * (worker in scheduler.registered_collections)):
            type(scheduler)._reschedule(scheduler, worker)

    scheduler._reschedule = reschedule


def _give_each_entry_a_line(entry: TracebackType | None) -> None:
    """A signal can land on an instruction that has none, and pytest would die of that."""
    while entry and entry.tb_next:
        after = entry.tb_next
        if after.tb_lineno is None:
            entry.tb_next = TracebackType(after.tb_next, after.tb_frame, after.tb_lasti, line_of(after.tb_frame))
        entry = entry.tb_next
