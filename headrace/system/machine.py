"""The cores, memory and GPU that this process may use, within its affinity and cgroup limits."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from headrace.system import gpus as system_gpus
from headrace.system.gpus import NO_GPUS, Gpus


class Machine(NamedTuple):
    """The resources that a run is sized for."""

    cores: int
    free_bytes: int
    gpus: Gpus = NO_GPUS  # that JAX can use; of a cluster, the free ones of the node with the most
    name: str = "this machine"
    is_cluster: bool = False  # then it is the sum of the nodes, and may grow

    @property
    def has_gpu(self) -> bool:
        return bool(self.gpus.ids)

    def share(self, runs: int, index: int = 0) -> "Machine":
        """The part that one of `runs` simultaneous runs gets."""
        return self._replace(
            cores=self.cores // runs,
            free_bytes=self.free_bytes // runs,
            gpus=self.gpus.share(runs, index),
        )


def local(wants_gpu: bool) -> Machine:
    """This machine. The slow probe for GPUs is made only if one is wanted."""
    return Machine(cores(), free_bytes(), system_gpus.usable() if wants_gpu else NO_GPUS)


def cores(root: Path = Path("/")) -> int:
    """The cores that this process may use. /proc and /sys are read under `root`."""
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for group in _cgroups(root):
        numbers = _numbers(group / "cpu.max")
        if not numbers:  # version 1 of cgroups
            numbers = _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        if len(numbers) == 2:  # "max" and -1 mean no limit, and are not read as numbers
            quota, period = numbers
            allowed = min(allowed, max(1, quota // period))
    return allowed


def free_bytes(root: Path = Path("/")) -> int:
    """The memory that this process may still take. /proc and /sys are read under `root`."""
    free = psutil.virtual_memory().available
    for group in _cgroups(root):
        for limit in _numbers(group / "memory.max") or _numbers(group / "memory.limit_in_bytes"):
            free = min(free, limit - _used_bytes(group))
    return max(free, 0)


def _used_bytes(group: Path) -> int:
    """A cgroup's anonymous memory. Its file cache gives way, and so does not count."""
    words = _words(group / "memory.stat")
    counters = dict(zip(words[::2], words[1::2], strict=False))
    return int(counters.get("anon", counters.get("total_rss", 0)))


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _numbers(path: Path) -> list[int]:
    return [int(word) for word in _words(path) if word.isdigit()]


def _cgroups(root: Path) -> Iterator[Path]:
    """This process's cgroup folders and their parents, in versions 1 and 2. None off Linux."""
    for line in _words(root / "proc/self/cgroup"):
        if line.count(":") >= 2:
            _, controllers, name = line.split(":", 2)
            inner = Path(name.lstrip("/"))
            for part in (inner, *inner.parents):
                yield root / "sys/fs/cgroup" / controllers / part


def lacks_shared_memory(needed_bytes: int) -> bool:
    """Whether /dev/shm exists and is too small for `needed_bytes`, with a tenth to spare."""
    return Path("/dev/shm").is_dir() and shutil.disk_usage("/dev/shm").free < 1.1 * needed_bytes
