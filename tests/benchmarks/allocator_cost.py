"""CPU time that reading PyTorch's allocator adds to a test that allocates. The goal is at most 0.2 ms.

As in probe_cost.py, one pytest process takes turns: a block of tests with the allocators read, then a block without.
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from probe_cost import added_and_base

from rigs.gpu import FakeGpu, gpu_python

GOAL_SECONDS = 0.0002
TOGGLE = """
        recorder = probe._recorder
        session.other = getattr(session, "other", Idle())
        recorder.allocators, session.other = session.other, recorder.allocators
"""
IDLE = "class Idle:\n    def read(self): pass\n"


def main():
    for devices in (1, 4):
        body = f"[torch.empty(1024, device=f'cuda:{{each}}') for each in range({devices})]"
        with tempfile.TemporaryDirectory() as folder:
            env = FakeGpu(folder, [1024] * devices).env
            added, _ = added_and_base(gpu_python(), TOGGLE, "import torch\n" + IDLE, body, env)
        print(
            f"allocators, {devices} in use: {added * 1e3:.3f} ms of CPU a test, {added / GOAL_SECONDS:.2f} of the goal"
        )


if __name__ == "__main__":
    main()
