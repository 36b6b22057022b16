"""The things that a job can run out of. One accounting serves them all; this is what differs."""

from typing import NamedTuple

from civitals.monitor.model.report import Unit
from civitals.monitor.model.units import MIB, count, size


class Resource(NamedTuple):
    name: str
    noun: str  # of what is counted; empty for bytes
    noise: int  # readings are not to be trusted below this
    remedy: str  # for a leak, given {amount} and {holder}
    more: str = "raise the limit"
    freed: str = "freed"
    hint: str = ""  # where such a leak usually is

    @property
    def unit(self) -> Unit:
        return "count" if self.noun else "bytes"

    def show(self, amount: float) -> str:
        return count(round(amount), self.noun) if self.noun else size(amount)


MEMORY = Resource(
    "memory",
    "",
    MIB,
    "Free the {amount} that {holder} leaves behind.",
    hint="Look for a global, a cache or a class attribute, and clear it in teardown.",
)
GPU_MEMORY = Resource(
    "GPU memory",
    "",
    MIB // 4,
    "Free the {amount} that {holder} leaves on the GPU.",
    "run it on a GPU with more room",
    hint=MEMORY.hint,
)
ADDRESS_SPACE = MEMORY._replace(name="address space")
HEAP = MEMORY._replace(name="heap", more="give it a larger heap")
DESCRIPTORS = Resource(
    "descriptors", "descriptor", 4, "Close the {amount} that {holder} leaves open.", "raise `ulimit -n`", "closed"
)
THREADS = Resource("threads", "thread", 4, "Stop and join the {amount} that {holder} leaves running.", freed="stopped")
# A pids limit counts threads, whichever process they are in.
TASKS = THREADS._replace(name="tasks", more="raise the limit (TasksMax, --pids-limit or `ulimit -u`)")
PROCESSES = Resource("processes", "process", 1, "Make {holder} end its children and wait for them.", freed="stopped")
DISK = Resource(
    "disk space",
    "",
    MIB,
    "Delete the {amount} that {holder} leaves behind.",
    freed="deleted",
    hint='pytest keeps every tmp_path, unless tmp_path_retention_policy = "failed" is set.',
)
INODES = DISK._replace(name="inodes", noun="file", noise=64)
SHM = Resource(
    "shared memory",
    "",
    MIB,
    "Close and unlink the {amount} of shared memory that {holder} leaves behind.",
    "enlarge /dev/shm (Docker's --shm-size)",
)


def limit_in_words(name: str, amount: int) -> str:
    """A process's own limit on memory, with the flag that sets it."""
    return f"{size(amount)} limit (`ulimit {'-d' if name == 'RLIMIT_DATA' else '-v'}`)"
