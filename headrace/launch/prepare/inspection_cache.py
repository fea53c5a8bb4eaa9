"""What was found of a built-in env before, so that a run need not load Brax to find it again.

Only there is all that matters known without running the env's code: some settings, the CPU, JAX's
variables, and the files of a few packages.
"""

import hashlib
import importlib.util
import os
import pickle
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from headrace.config.declaration import Mark
from headrace.config.settings import Settings, marked
from headrace.envs import sources
from headrace.lanes.machine import host
from headrace.launch.plan import Finding
from headrace.runs.origin import versions
from headrace.system.files import cache_folder, read_checked, write_checked

_PACKAGES = ("headrace", "brax", "mujoco", "jax", "jaxlib", "flax", "optax", "numpy", "llvmlite")


def _stamps(folder: str) -> Iterator[tuple[str, int, int]]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if not entry.is_dir():
            yield entry.path, entry.stat().st_size, entry.stat().st_mtime_ns
        elif entry.name != "__pycache__":
            yield from _stamps(entry.path)


def package_stamps(package: str) -> list[tuple[str, int, int]]:
    """The path, size and time of each of its files."""
    spec = importlib.util.find_spec(package)
    folders = (spec and spec.submodule_search_locations) or ()
    return [stamp for folder in folders for stamp in _stamps(folder)]


def shaping(settings: Settings) -> dict[str, object]:
    """The settings that an env's findings depend on."""
    return {name: getattr(settings, name) for name in marked(Mark.INSPECTED)}


def place(settings: Settings) -> Path | None:
    """The file for these findings. None if they cannot be remembered."""
    if settings.env not in sources.BUILT_IN or settings.env_args or settings.randomize:
        return None
    facts: list[object] = [shaping(settings), host(), versions()]
    facts += sorted(item for item in os.environ.items() if item[0].startswith(("JAX_", "XLA_")))
    try:
        facts += map(package_stamps, _PACKAGES)
        return cache_folder("surveys") / hashlib.sha256(repr(facts).encode()).hexdigest()
    except OSError:
        return None


def recall(path: Path | None) -> list[Finding]:
    """A survey and a trusted engine, or nothing."""
    body = path and read_checked(path)
    return pickle.loads(body) if body else []


def keep(path: Path, findings: list[Finding]) -> None:
    with suppress(OSError):
        write_checked(path, pickle.dumps(findings))
