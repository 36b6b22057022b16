"""Runs a planted suite for real. Each function gives the judgement and the report."""

import shlex

from rigs import machine
from rigs.planted import plant
from rigs.product import PYTEST

_HARNESS_MIB, _WORKER_MIB = 52, 30


def under_an_address_limit(civitals, seed):
    suite, folder = plant(seed, kernel=False), civitals.folder / f"planted{seed}"
    for name, text in suite.files.items():
        civitals.write(folder / name, text)
    env = {
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PLANTED_LOG": str(folder / "log"),
        "SCENARIO_RLIMIT": "RLIMIT_AS",
        "SCENARIO_ROOM_MIB": str(suite.room_mib),
        "MALLOC_ARENA_MAX": "1",  # or a thread's arena would take a third of the room
    }
    report = civitals.run(*PYTEST, "-p", "xdist", *suite.arguments, env=env, cwd=folder).report
    return suite, suite.judge(report, (folder / "log").read_text()), report


def under_a_cgroup_limit(guest, seed):
    suite, folder = plant(seed, kernel=True), f"/var/tmp/planted{seed}"
    for name, text in suite.files.items():
        guest.write(f"{folder}/{name}", text)
    guest.sh(f"chown -R ci {folder}")
    workers = int(suite.arguments[2]) if "-n" in suite.arguments else 0
    command = (
        f"env -C {folder} PLANTED_LOG={folder}/log SCENARIO_ROOM_MIB={suite.room_mib} "
        f"{machine.PYTEST} {shlex.join(suite.arguments)}"
    )
    job = guest.run(command, limit=suite.room_mib + _HARNESS_MIB + workers * _WORKER_MIB)
    return suite, suite.judge(job.report, guest.sh(f"cat {folder}/log")), job.report


def first_that_is_decided(run, seeds):
    """The heap's layout varies, so now and then another test than planned is hit, or the verdict is `unknown`."""
    judgements = (run(seed)[1] for seed in seeds)
    return next((each for each in judgements if each not in ("misfire", "unknown")), None)
