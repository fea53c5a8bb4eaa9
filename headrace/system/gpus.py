"""The GPUs that JAX can use, how runs share them, and what NVIDIA's driver says of the cards."""

import json
import math
import os
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import entry_points
from pathlib import Path
from typing import NamedTuple

JAX_SHARE_OF_MEMORY = 0.75  # of a card's, unless the user sets JAX's own variable

_OLDEST_DRIVER = {13: 580, 12: 525}  # for each CUDA version that JAX has a build for
_OLDEST_CARD_FOR_CUDA_13 = 7.5  # its compute capability
_EXTRAS = {13: "cuda13", 12: "cuda"}
_PROBE = """
import json, jax
limit = lambda gpu: (gpu.memory_stats() or {}).get("bytes_limit", 0)
print(json.dumps({gpu.local_hardware_id: limit(gpu) for gpu in jax.local_devices(backend="gpu")}))
"""


class Gpus(NamedTuple):
    """Some cards of one machine, which a learner may use."""

    ids: tuple[str, ...] = ()  # as CUDA_VISIBLE_DEVICES names them
    bytes_each: int = 0  # that JAX may take on the smallest; 0 if that is not known
    runs_each: int = 1  # how many runs have a share of each

    def share(self, runs: int, index: int) -> "Gpus":
        """The part that one of `runs` simultaneous runs gets: its own cards, if they go round."""
        cards = len(self.ids)
        if not cards:
            return self
        if cards >= runs:
            each = cards // runs
            return self._replace(ids=self.ids[index * each : (index + 1) * each])
        runs_each = math.ceil(runs / cards)
        return Gpus((self.ids[index % cards],), self.bytes_each // runs_each, runs_each)


NO_GPUS = Gpus()


def usable() -> Gpus:
    """The GPUs that JAX can use here. Another process is asked, so that this one holds none."""
    if not entry_points(group="jax_plugins"):
        return NO_GPUS
    env = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    probe = [sys.executable, "-c", _PROBE]
    try:
        output = subprocess.check_output(probe, env=env, stderr=subprocess.DEVNULL, timeout=120)
    except subprocess.SubprocessError:
        return NO_GPUS
    bytes_by_ordinal = json.loads(output.splitlines()[-1])
    ids = tuple(bytes_by_ordinal)
    if visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
        ids = tuple(visible.split(",")[int(ordinal)].strip() for ordinal in ids)
    return Gpus(ids, min(bytes_by_ordinal.values()))


class Nvidia(NamedTuple):
    """A machine's NVIDIA cards, whether or not JAX can use them."""

    cards: list[str]
    card_bytes: int = 0  # the smallest one's memory; 0 if that is not known
    newest_cuda: int | None = None  # that the driver and every card can run; 0 if JAX has none

    @property
    def has_jax_build(self) -> bool:
        """Whether a CUDA build of JAX is installed that is not too new for the driver."""
        newest = max(_EXTRAS) if self.newest_cuda is None else self.newest_cuda
        installed = entry_points(group="jax_plugins").names
        return any(f"xla_cuda{version}" in installed for version in _EXTRAS if version <= newest)


def nvidia(root: Path = Path("/")) -> Nvidia:
    """Asks nvidia-smi. Without it, cards are known only by their device files under `root`."""
    device_files = list(root.glob("dev/nvidia[0-9]*"))
    if any(root.glob("usr/lib/wsl/lib/libcuda.*")):  # under WSL2, any maker's card is /dev/dxg
        device_files += root.glob("dev/dxg")
    found = Nvidia(["NVIDIA card" for _ in device_files])
    with suppress(OSError, subprocess.SubprocessError, ValueError):
        found = Nvidia(_query("name"))
        driver = min(int(text.partition(".")[0]) for text in _query("driver_version"))
        versions = [version for version, oldest in _OLDEST_DRIVER.items() if driver >= oldest]
        found = found._replace(newest_cuda=max(versions, default=0))
        if versions and min(map(float, _query("compute_cap"))) < _OLDEST_CARD_FOR_CUDA_13:
            found = found._replace(newest_cuda=min(versions))
        found = found._replace(card_bytes=min(map(int, _query("memory.total"))) * 2**20)
    return found


def _query(field: str) -> list[str]:
    """One field of each card."""
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader,nounits"]
    output = subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True, timeout=10)
    return output.strip().splitlines()


def cuda_advice(newest_cuda: int | None) -> str:
    """How to let JAX use the cards of a machine whose driver can run this CUDA version."""
    if newest_cuda == 0:
        return f"Update NVIDIA's driver to version {min(_OLDEST_DRIVER.values())} or later."
    extra = _EXTRAS[newest_cuda or min(_EXTRAS)]
    return f"Install JAX's CUDA build: pip install '.[{extra}]' in Headrace's checkout."
