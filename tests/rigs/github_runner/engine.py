"""A container engine, run by root outside the runner's process tree.

    engine.py FOLDER [--cgroups]

With --cgroups, which is only for the guest, each container gets a cgroup (v2) and a cgroup namespace.
"""

import contextlib
import json
import os
import select
import shutil
import signal
import socketserver
import subprocess
import sys
import time
from pathlib import Path

import namespaces

FOLDER, CGROUPS = Path(sys.argv[1]), Path("/sys/fs/cgroup/docker") if "--cgroups" in sys.argv else None
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def _join_cgroup(container):
    if CGROUPS:
        (CGROUPS / container / "cgroup.procs").write_text("0")


class Request(socketserver.StreamRequestHandler):
    """Each has a process of its own. That one is the parent of what it starts, and stays outside the container."""

    def handle(self):
        request = json.loads(self.rfile.readline())
        getattr(self, request.pop("action"))(**request)

    def _reply(self, **reply):
        with contextlib.suppress(OSError):  # the command goes on when its client has died
            self.wfile.write(json.dumps(reply).encode() + b"\n")

    def create(self, volumes, env, uid=0, memory_mib=None):
        container, env = os.urandom(32).hex(), {"PATH": PATH} | env
        root = FOLDER / container / "root"
        root.mkdir(parents=True)
        assert CGROUPS or not memory_mib, "a memory limit needs the guest"
        if CGROUPS:
            (CGROUPS / container).mkdir(parents=True)
            (CGROUPS / "cgroup.subtree_control").write_text("+memory +pids")
            (CGROUPS / container / "memory.max").write_text(f"{memory_mib}M" if memory_mib else "max")

        def prepare():
            _join_cgroup(container)
            namespaces.change_root(root, volumes, with_cgroup=bool(CGROUPS))
            _become(uid)

        namespaces.unshare(namespaces.PID)
        first = subprocess.Popen(["tail", "-f", "/dev/null"], env=env, preexec_fn=prepare, start_new_session=True)
        (root.parent / "state.json").write_text(json.dumps({"pid": first.pid, "env": env, "uid": uid}))
        self._reply(container=container)
        first.wait()  # the kernel ends it last of all the container's processes
        if CGROUPS:
            (CGROUPS / container).rmdir()
        shutil.rmtree(root.parent)  # its mounts were in the container's namespace only

    def exec(self, container, workdir, env, command):
        state = json.loads((FOLDER / container / "state.json").read_text())
        pids, *others = (os.open(f"/proc/{state['pid']}/ns/{kind}", os.O_RDONLY) for kind in ("pid", "cgroup", "mnt"))

        def prepare():
            _join_cgroup(container)
            for descriptor in others if CGROUPS else others[1:]:
                namespaces.enter(descriptor)
            os.chdir(workdir)
            _become(state["uid"])

        namespaces.enter(pids)
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        step = subprocess.Popen(command, env=state["env"] | env, preexec_fn=prepare, start_new_session=True, **pipes)
        output = step.stdout.fileno()
        # It doesn't wait for a background child that holds the pipe.
        while select.select([output], [], [], 0.2)[0] or step.poll() is None:
            if select.select([output], [], [], 0)[0]:
                if not (chunk := os.read(output, 65536)):
                    break
                self._reply(output=chunk.decode("latin-1"))
        self._reply(exit_code=step.returncode if step.wait() >= 0 else 128 - step.returncode)
        while os.read(output, 65536):  # nor does that child get SIGPIPE
            pass

    def remove(self, container):
        os.kill(json.loads((FOLDER / container / "state.json").read_text())["pid"], signal.SIGKILL)
        while (FOLDER / container).exists():
            time.sleep(0.02)
        self._reply()


def _become(uid):
    os.setgroups([])
    os.setgid(uid)
    os.setuid(uid)


class Engine(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    pass


if __name__ == "__main__":
    address = FOLDER / "engine.sock"
    address.unlink(missing_ok=True)
    os.umask(0o117)  # whoever can connect is as good as root
    engine = Engine(str(address), Request)
    os.umask(0o022)
    engine.serve_forever()
