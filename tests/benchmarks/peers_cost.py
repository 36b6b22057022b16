"""CPU time added to a trivial test, by the probe and the agent together. The goal is 1/100 of each peer's."""

import sys
import tempfile
from pathlib import Path
from statistics import median

from measuring import RUN, against, measured, peers_python, trivial_suite
from probe_cost import TOGGLE, added_and_base

ROUNDS, PEERS_TESTS, OUR_TESTS = 3, 300, 10_000
PEERS = {
    "pytest-memray": ["-p", "pytest_memray.plugin", "--memray"],
    "pytest-monitor": ["-p", "pytest_monitor.pytest_monitor"],
}
# Runs a command, and writes down the CPU time of itself and that.
METER = "import os, subprocess, sys; subprocess.run(sys.argv[1:]); open('cpu', 'w').write(str(sum(os.times()[:4])))"


def per_test(cpu_seconds_in, tests):
    """What a session costs whatever its size is left out."""
    seconds = []
    for number in (1, tests + 1):
        with tempfile.TemporaryDirectory() as folder:
            trivial_suite(folder, number)
            seconds.append(cpu_seconds_in(Path(folder)))
    return (seconds[1] - seconds[0]) / tests


def main():
    pytest = [peers_python(), "-m", "pytest", "-q"]

    def of_the_agent(folder):
        total = measured([*RUN, sys.executable, "-c", METER, *pytest], folder).cpu_seconds
        return total - float((folder / "cpu").read_text())

    rounds = {name: [] for name in ("probe", "agent", *PEERS)}
    for _ in range(ROUNDS):
        probe, bare = added_and_base(pytest[0], TOGGLE)
        rounds["probe"].append(probe)
        for name, flags in PEERS.items():
            with_it = per_test(lambda folder, flags=flags: measured([*pytest, *flags], folder).cpu_seconds, PEERS_TESTS)
            rounds[name].append(with_it - bare)
        rounds["agent"].append(per_test(of_the_agent, OUR_TESTS))
    added = {name: median(seconds) * 1000 for name, seconds in rounds.items()}
    ours = added["probe"] + added["agent"]
    print(f"CPU added to a trivial test: {ours:.3f} ms (probe {added['probe']:.3f}, agent {added['agent']:.3f})")
    for name in PEERS:
        print(f"  1/{added[name] / ours:.0f} of {name}'s {added[name]:.1f} ms, {against(added[name] / 100, ours)}")


if __name__ == "__main__":
    main()
