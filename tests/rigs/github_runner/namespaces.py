"""Makes and enters a container's namespaces. Its image is the machine's own system folders, read-only."""

import ctypes
import os
from pathlib import Path

MOUNT, CGROUP, PID = 0x20000, 0x2000000, 0x20000000
_RDONLY, _REMOUNT, _BIND, _MOVE, _RECURSIVE, _PRIVATE = 1, 32, 0x1000, 0x2000, 0x4000, 0x40000
_IMAGE = ("/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64")
_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result, what):
    if result:
        raise OSError(ctypes.get_errno(), f"{what}: {os.strerror(ctypes.get_errno())}")


def unshare(kinds):
    _checked(_libc.unshare(kinds), "unshare")


def enter(descriptor):
    _checked(_libc.setns(descriptor, 0), "setns")


def _mount(source, target, kind="", flags=0):
    Path(target).mkdir(parents=True, exist_ok=True)
    arguments = map(os.fsencode, (source, target, kind))
    _checked(_libc.mount(*arguments, ctypes.c_ulong(flags), None), f"mount {source} on {target}")


def change_root(root, volumes, with_cgroup):
    """For the first process of a new pid namespace. A volume is a folder: `SOURCE:TARGET`, with `:ro` if read-only."""
    unshare(MOUNT | (CGROUP if with_cgroup else 0))
    _mount("", "/", flags=_RECURSIVE | _PRIVATE)
    _mount(root, root, flags=_BIND)
    image = [f"{path}:{path}:ro" for path in _IMAGE if os.path.isdir(path)]
    for volume in [*image, *volumes]:
        source, target, *options = volume.split(":")
        _mount(source, f"{root}{target}", flags=_BIND | _RECURSIVE)
        if options == ["ro"]:
            _mount("", f"{root}{target}", flags=_REMOUNT | _BIND | _RDONLY)
    _mount("/dev", f"{root}/dev", flags=_BIND | _RECURSIVE)
    _mount("shm", f"{root}/dev/shm", "tmpfs")
    _mount("proc", f"{root}/proc", "proc")
    if with_cgroup:
        _mount("cgroup", f"{root}/sys/fs/cgroup", "cgroup2", _RDONLY)
    (root / "tmp").mkdir(exist_ok=True)
    (root / "tmp").chmod(0o1777)
    os.chdir(root)
    _mount(".", "/", flags=_MOVE)
    os.chroot(".")
