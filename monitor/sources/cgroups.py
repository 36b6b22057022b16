"""Limits, use and OOM counters of the cgroups that a job's processes are in, v2 or v1."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from civitals.monitor.model.containers import container_id
from civitals.monitor.model.readings import CgroupReading, CpuQuota, TaskLimit
from civitals.monitor.sources import Unavailable
from civitals.monitor.sources.kernel_files import OpenFiles, field, raise_if_ours, stalled_seconds

_V1_NO_LIMIT = 1 << 62
_MAX_CGROUPS = 64


class Membership(NamedTuple):
    memory: str | None = None
    cpu: str | None = None
    pids: str | None = None


def parse_membership(content: bytes) -> Membership:
    """From /proc/PID/cgroup. A controller that has a v1 line isn't on v2's, whose name is empty."""
    paths = {}
    for line in content.decode(errors="replace").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        paths.update(dict.fromkeys(controllers.split(","), path.removesuffix(" (deleted)")))
    return Membership(*(paths.get(controller, paths.get("")) for controller in Membership._fields))


class _Mount(NamedTuple):
    folder: Path
    root: PurePosixPath  # a container may see only a part of the hierarchy
    v2: bool

    def lineage(self, path: str) -> Iterator[tuple[str, Path]]:
        """The cgroup and its visible ancestors: the limit may sit on any of them."""
        cgroup = PurePosixPath(path)
        for each in (cgroup, *cgroup.parents):
            if each.is_relative_to(self.root) and ".." not in each.parts:
                yield str(each), self.folder / each.relative_to(self.root)


def _find_mount(mountinfo: str, controller: str) -> _Mount | None:
    found = None
    for line in mountinfo.splitlines():
        left, _, right = line.partition(" - ")
        filesystem, options = right.split(" ")[0], right.split(" ")[-1].split(",")
        if filesystem == "cgroup2" or (filesystem == "cgroup" and controller in options):
            root, folder = (part.replace("\\134", "\\") for part in left.split(" ")[3:5])
            mount = _Mount(Path(folder), PurePosixPath(root), filesystem == "cgroup2")
            if not mount.v2:
                return mount
            found = mount  # a later mount hides an earlier one
    return found


class CgroupSource:
    """Goes on reading a cgroup that the job has left, whose counter may be what says why."""

    def __init__(self, mountinfo: Path = Path("/proc/self/mountinfo")) -> None:
        self._mountinfo = mountinfo
        self._mounts: list[_Mount | None] | None = None
        self._known: set[Membership] = set()
        self._memory: dict[str, OpenFiles] = {}
        self._cpu: dict[str, OpenFiles] = {}
        self._pids: dict[str, OpenFiles] = {}
        self._limits: dict[str, tuple[int | None, int | None]] = {}

    def follow(self, memberships: set[Membership]) -> None:
        if self._mounts is None:
            mountinfo = self._mountinfo.read_text(errors="replace")
            self._mounts = [_find_mount(mountinfo, controller) for controller in Membership._fields]
        for membership in memberships - self._known:
            self._known.add(membership)
            for mount, path, folders in zip(
                self._mounts, membership, (self._memory, self._cpu, self._pids), strict=True
            ):
                for name, folder in mount.lineage(path) if mount and path else ():
                    if len(folders) < _MAX_CGROUPS:
                        folders.setdefault(name, OpenFiles(folder))

    def read_memory(self, everything: bool) -> list[CgroupReading]:
        """Limits are read again only with `everything`."""
        v2 = self._mounts and self._mounts[0] and self._mounts[0].v2
        read, limit_file = (_read_v2, "memory.max") if v2 else (_read_v1, "memory.limit_in_bytes")
        readings = []
        for path, files in list(self._memory.items()):
            try:
                if everything or path not in self._limits:
                    self._limits[path] = _limit(files.read(limit_file)), _limit(files.read_optional("memory.high"))
                readings.append(read(path, files, *self._limits[path]))
            except OSError as error:  # removed, or without the memory controller
                raise_if_ours(error)
                self._memory.pop(path).close()
                if path in self._limits:  # a container that restarts has the same one
                    self._known = {each for each in self._known if each.memory != path}
        if not self._limits:
            raise Unavailable("the job is in no memory cgroup that can be read")
        return readings

    def swap_allowed(self, path: str) -> int:
        """v1 limits memory and swap together."""
        limits = []
        for name, files in self._memory.items():
            if PurePosixPath(path).is_relative_to(name) or PurePosixPath(name).is_relative_to(path):
                together = _limit(files.read_optional("memory.memsw.limit_in_bytes"))
                limits.append(_limit(files.read_optional("memory.swap.max")))
                limits.append(together and together - (self._limits.get(name, (0,))[0] or 0))
        return min((each for each in limits if each is not None), default=_V1_NO_LIMIT)

    def read_cpu_quota(self, container: str | None = None) -> CpuQuota | None:
        """The tightest one. Like the next, it leaves out the job's containers other than that one."""
        quotas = []
        for files in (files for path, files in self._cpu.items() if container_id(path) in (None, container)):
            files.look_again()
            allowance = files.read_optional("cpu.max").split() or [
                files.read_optional(name).strip() for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")
            ]
            if all(part.isdigit() for part in allowance):
                stat = files.read_optional("cpu.stat")
                throttled = (field(stat, b"throttled_usec ") or 0) / 1e6
                throttled += (field(stat, b"throttled_time ") or 0) / 1e9  # v1's name
                quotas.append(CpuQuota(int(allowance[0]) / int(allowance[1]), throttled))
        return min(quotas, key=lambda quota: quota.cores, default=None)

    def read_task_limit(self, container: str | None = None) -> TaskLimit | None:
        """The one with the least room. A refusal is counted on the cgroup that asked, or on the limit's."""
        limits, refusals = [], 0
        for path, files in self._pids.items():
            if container_id(path) not in (None, container):
                continue
            files.look_again()
            refusals += field(files.read_optional("pids.events"), b"max ") or 0
            if (limit := _limit(files.read_optional("pids.max"))) is not None:
                limits.append((path, limit, int(files.read_optional("pids.current") or 0)))
        return TaskLimit(*min(limits, key=lambda each: each[1] - each[2]), refusals) if limits else None

    def close(self) -> None:
        for files in (*self._memory.values(), *self._cpu.values(), *self._pids.values()):
            files.close()


def _limit(content: bytes) -> int | None:
    return int(content) if content.strip().isdigit() and int(content) < _V1_NO_LIMIT else None


def _read_v2(path: str, files: OpenFiles, limit: int | None, high: int | None) -> CgroupReading:
    events = files.read("memory.events")
    kills, hits = field(events, b"oom_kill "), field(events, b"oom ")
    if limit is None and high is None:
        return CgroupReading(path, kills, hits)
    stat = files.read("memory.stat")
    unreclaimable = (b"kernel_stack ", b"pagetables ", b"slab_unreclaimable ", b"sock ")
    return CgroupReading(
        path,
        kills,
        hits,
        limit,
        throttled_above=high,
        refaults=_refaults(stat, b""),
        anonymous=field(stat, b"anon ") or 0,
        shared=field(stat, b"shmem ") or 0,
        kernel=sum(field(stat, key) or 0 for key in unreclaimable),
        swap=int(files.read_optional("memory.swap.current") or 0),
        memory_pressure=stalled_seconds(files.read_optional("memory.pressure")),
    )


def _read_v1(path: str, files: OpenFiles, limit: int | None, _high: int | None) -> CgroupReading:
    kills = field(files.read("memory.oom_control"), b"oom_kill ")
    if limit is None:
        return CgroupReading(path, kills)
    stat = files.read("memory.stat")
    return CgroupReading(
        path,
        kills,
        limit=limit,
        anonymous=field(stat, b"total_rss ") or 0,
        shared=field(stat, b"total_shmem ") or 0,
        swap=field(stat, b"total_swap ") or 0,
        refaults=_refaults(stat, b"total_"),
    )


def _refaults(stat: bytes, prefix: bytes) -> int | None:
    """Linux 5.9 split the counter in two."""
    counts = [field(stat, prefix + b"workingset_refault" + kind) for kind in (b" ", b"_file ", b"_anon ")]
    return sum(each or 0 for each in counts) if any(each is not None for each in counts) else None
