"""The cores, memory and GPU that this process may use, within its affinity and cgroup limits."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from importlib.metadata import entry_points
from pathlib import Path
from typing import NamedTuple

import psutil

CUDA_ADVICE = "Install JAX's CUDA build: pip install '.[cuda]' in Headrace's checkout."


class Machine(NamedTuple):
    """The resources that a run is sized for."""

    cores: int
    free_bytes: int
    has_gpu: bool
    name: str = "this machine"
    is_cluster: bool = False  # then it is the sum of the nodes, and may grow

    def share(self, runs: int) -> "Machine":
        """The part that each of `runs` simultaneous runs gets. They all use the GPU."""
        return self._replace(cores=self.cores // runs, free_bytes=self.free_bytes // runs)


def local(wants_gpu: bool) -> Machine:
    """This machine. The slow probe for a GPU is made only if one is wanted."""
    return Machine(cores(), free_bytes(), wants_gpu and jax_has_gpu())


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


def has_nvidia_card() -> bool:
    return any(Path("/dev").glob("nvidia[0-9]*"))


def jax_has_gpu() -> bool:
    """Whether JAX can use a GPU. Another process is asked, so that this one does not hold it."""
    if not entry_points(group="jax_plugins"):
        return False
    probe = [sys.executable, "-c", "import jax; jax.devices('gpu')"]
    env = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    try:
        return subprocess.run(probe, env=env, capture_output=True, timeout=120).returncode == 0
    except subprocess.TimeoutExpired:
        return False


def lacks_shared_memory(needed_bytes: int) -> bool:
    """Whether /dev/shm exists and is too small for `needed_bytes`, with a tenth to spare."""
    return Path("/dev/shm").is_dir() and shutil.disk_usage("/dev/shm").free < 1.1 * needed_bytes
