"""What this machine really offers: its affinity mask and cgroup limits count."""

import math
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
    cores: int
    free_bytes: int
    has_gpu: bool
    name: str = "this machine"
    is_cluster: bool = False  # then it is the sum of the nodes, and may grow

    def share(self, runs: int) -> "Machine":
        """What each of so many runs gets. They all use the GPU."""
        return self._replace(cores=self.cores // runs, free_bytes=self.free_bytes // runs)


def local(wants_gpu: bool) -> Machine:
    return Machine(cores(), free_bytes(), wants_gpu and jax_has_gpu())


def cores(root: Path = Path("/")) -> int:
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for group in _cgroups(root):
        quota = _numbers(group / "cpu.max") or [
            *_numbers(group / "cpu.cfs_quota_us"),
            *_numbers(group / "cpu.cfs_period_us"),
        ]
        if len(quota) == 2:  # "max" and -1 mean no limit, and are not read as numbers
            allowed = min(allowed, max(1, math.floor(quota[0] / quota[1])))
    return allowed


def free_bytes(root: Path = Path("/")) -> int:
    free = psutil.virtual_memory().available
    for group in _cgroups(root):
        for limit in _numbers(group / "memory.max") or _numbers(group / "memory.limit_in_bytes"):
            # File cache gives way, so only anonymous memory counts as used.
            stat = _words(group / "memory.stat")
            used = dict(zip(stat[::2], stat[1::2], strict=False))
            free = min(free, limit - int(used.get("anon", used.get("total_rss", 0))))
    return max(free, 0)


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
    """Asks in another process, which takes no lasting hold of the GPU."""
    if not entry_points(group="jax_plugins"):
        return False
    probe = [sys.executable, "-c", "import jax; jax.devices('gpu')"]
    env = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    try:
        return subprocess.run(probe, env=env, capture_output=True, timeout=120).returncode == 0
    except subprocess.TimeoutExpired:
        return False


def lacks_shared_memory(needed: int) -> bool:
    return Path("/dev/shm").is_dir() and shutil.disk_usage("/dev/shm").free < 1.1 * needed
