"""The processes that one test has started, and not those of a fixture or an earlier test."""

import contextlib
import os
import signal

from civitals.monitor.model.readings import Member
from civitals.monitor.run.guard.running_tests import RunningTest
from civitals.monitor.run.process_ancestry import send
from civitals.monitor.run.process_sizes import ProcessSizes
from civitals.monitor.sources.kernel_files import read_of_process
from civitals.monitor.sources.process import has_in_environment, is_alive, read_stat
from civitals.monitor.timeline.worker import START_TIME_RESOLUTION

_OF_THE_WHOLE_PROCESS = (b"from multiprocessing.resource_tracker ", b"from multiprocessing.forkserver ")


def children_of(test: RunningTest, processes: ProcessSizes) -> list[Member]:
    """With their descendants."""
    members, parents = processes.members().values(), {test.state.pid}
    own = []
    for member in members:
        if member.parent in parents and _serves_later_tests(member):
            parents.add(member.pid)
        elif member.parent in parents and _is_newer(member.pid, test):
            own.append(member.pid)
    return processes.with_descendants(own) if own else []


def orphans_of(test: RunningTest, step_entry: str) -> list[Member]:
    """pytest puts the test's id in the environment, which a process keeps when its parent has gone."""
    stats = {int(each): stat for each in os.listdir("/proc") if each.isdigit() and (stat := read_stat(each))}
    found: dict[int, Member] = {}
    its_id = os.fsencode(f"PYTEST_CURRENT_TEST={test.state.test} (")
    for pid, stat in sorted(stats.items(), key=lambda each: (each[1].start_tick, each[0])):
        if stat.parent in found or (
            _is_newer(pid, test)
            and has_in_environment(pid, step_entry.encode())
            and not has_in_environment(stat.parent, step_entry.encode())
            and any(each.startswith(its_id) for each in read_of_process(pid, "environ").split(b"\0"))
        ):
            found[pid] = Member(pid, stat.start_tick, stat.parent, stat.name)
    return [*found.values()]


def _is_newer(pid: int, test: RunningTest) -> bool:
    stat, state = read_stat(pid), test.state
    if stat is None or pid == state.pid:
        return False

    def began_after(t: float, last_pid: int) -> bool:
        """Start times are too coarse for a close call, which the pid counter decides."""
        return stat.started > t or (stat.started > t - START_TIME_RESOLUTION and pid > last_pid > 0)

    of_a_fixture = any(began_after(*start) and not began_after(*end) for start, end in state.of_fixtures)
    return began_after(*state.began) and not of_a_fixture


def _serves_later_tests(member: Member) -> bool:
    """Python starts these once, in whichever test first needs them."""
    words = read_of_process(member.pid, "cmdline")
    return any(each in words for each in _OF_THE_WHOLE_PROCESS) and words != read_of_process(member.parent, "cmdline")


def end(children: set[Member], number: signal.Signals) -> None:
    with contextlib.suppress(OSError):
        alive = [each.pid for each in children if is_alive(each.pid, each.start_tick)]
        send(number, alive)
        send(signal.SIGCONT, alive)
