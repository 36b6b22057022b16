"""A pid namespace on this machine, for programs that read other processes' environments. They see only the test's."""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

from rigs import missing, program
from rigs.machine import Machine


class PidNamespace(Machine):
    """Only `sh`, `read`, `write` and `wait_for` are for use here: cgroups and systemd belong in the guest."""

    def __init__(self, pid, env):
        namespaces = [f"--pid=/proc/{pid}/ns/pid_for_children", f"--mount=/proc/{pid}/ns/mnt"]
        self.enter = [program("nsenter"), *namespaces, "--"]  # put it before any command
        self.env = env
        self.proc = Path(f"/proc/{pid}/root/proc")  # to look in without starting a process there

    def sh(self, script, check=True):
        # A file, not a pipe, so that a script may leave a process running.
        with tempfile.TemporaryFile() as file:
            command = [*self.enter, "bash", "-ec", script]
            code = subprocess.call(command, env=self.env, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
            file.seek(0)
            output = file.read().decode(errors="replace")
        assert code == 0 or not check, f"exit {code} from: {script}\n{output}"
        return output

    def read(self, path):
        return Path(path).read_bytes()


@contextlib.contextmanager
def pid_namespace(env=None):
    """Everything in it is killed at the end. Its processes get PATH and `env`, and none of this machine's variables."""
    unshare = [program("unshare"), "--pid", "--fork", "--kill-child", "--mount-proc"]
    if subprocess.call([*unshare, "true"], stderr=subprocess.DEVNULL):
        missing("the right to make a pid namespace")
    env = {"PATH": os.environ["PATH"]} | (env or {})
    # bash reaps the orphans that it inherits, and ends when its input does.
    first = ["bash", "-c", "echo; cat >/dev/null; exit"]
    with subprocess.Popen([*unshare, *first], env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as outside:
        outside.stdout.readline()
        yield PidNamespace(outside.pid, env)
