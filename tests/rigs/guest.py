"""A QEMU guest with systemd, in which the tests may create cgroups and run out of memory."""

import base64
import contextlib
import gzip
import json
import os
import platform
import socket
import subprocess

from rigs import missing, program
from rigs.guest_image import base_image, pack_checkout


class Guest:
    def __init__(self, connection):
        self._port = connection.makefile("rwb")
        assert json.loads(self._port.readline()) == "ready"

    def sh(self, script, check=True):
        """Runs a script as root and returns what it printed."""
        self._port.write(json.dumps(script).encode() + b"\n")
        self._port.flush()
        code, output = json.loads(self._port.readline())
        assert code == 0 or not check, f"exit {code} from: {script}\n{output}"
        return output

    def read(self, path):
        return gzip.decompress(base64.b64decode(self.sh(f"gzip -c {path} | base64 -w0")))


@contextlib.contextmanager
def boot(folder, cgroup_version):
    if platform.machine() != "x86_64" or os.geteuid() != 0:
        missing("root on x86_64, to build the guest's disk,")
    qemu, image = program("qemu-system-x86_64"), base_image()
    pack_checkout(folder / "checkout.tar")
    kernel_options = (
        "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet mitigations=off systemd.unit=basic.target "
        f"systemd.wants=guest-shell.service systemd.unified_cgroup_hierarchy={int(cgroup_version == 2)}"
    )
    ours, theirs = socket.socketpair()
    ours.settimeout(400)
    command = [
        *(qemu, "-accel", "tcg", "-m", "1024", "-smp", "2", "-nic", "none", "-display", "none", "-no-reboot"),
        *("-kernel", image / "vmlinuz", "-append", kernel_options),
        *("-drive", f"file={image / 'disk.img'},format=raw,if=none,id=disk,snapshot=on"),
        *("-drive", f"file={folder / 'checkout.tar'},format=raw,if=none,id=checkout"),
        *("-device", "nvme,id=nvme,serial=1"),
        *("-device", "nvme-ns,drive=disk,nsid=1", "-device", "nvme-ns,drive=checkout,nsid=2"),
        *("-chardev", f"socket,id=shell,fd={theirs.fileno()}"),
        *("-serial", f"file:{folder / 'console.log'}", "-serial", "chardev:shell"),
    ]
    with ours, subprocess.Popen(command, pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL) as machine:
        theirs.close()
        try:
            guest = Guest(ours)
            guest.sh(
                "tar -x --no-same-owner --no-overwrite-dir -f /dev/nvme0n2 -C /\n"
                "python3 -m compileall -q /usr/local/lib/python3*/dist-packages/civitals\n"
                "sysctl -q kernel.yama.ptrace_scope=1 kernel.dmesg_restrict=1\n"
                "systemctl start dbus"
            )
            yield guest
        finally:
            machine.kill()
