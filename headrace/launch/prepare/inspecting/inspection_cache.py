"""Keeps the inspection of a built-in env on disk, so that later runs need not load Brax for it.

A user's code is never cached, since it could depend on anything. A built-in env depends only
on some settings, the CPU, JAX's environment variables and the files of a few packages.
"""

import hashlib
import importlib.util
import os
import pickle
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from headrace.config.declaration import Mark
from headrace.config.settings import Settings, agent_code, marked
from headrace.envs import sources
from headrace.envs.engines.engine import Engine
from headrace.lanes import machine
from headrace.launch.plan import EnvInfo
from headrace.runs.origin import versions
from headrace.system.files import cache_folder, read_checked, write_checked

_PACKAGES = ("headrace", "brax", "mujoco", "jax", "jaxlib", "flax", "optax", "numpy", "llvmlite")

FileStamp = tuple[str, int, int]  # path, size and time of the last change


@dataclass(frozen=True)
class Inspection:
    """A finished inspection of an env, which other runs can use in place of their own."""

    settings: dict[str, object]  # as `inspected_settings` gives them
    env_info: EnvInfo
    engine: Engine  # a trusted one


def inspected_settings(settings: Settings) -> dict[str, object]:
    """The settings that an inspection depends on."""
    return {name: getattr(settings, name) for name in marked(Mark.INSPECTED)}


def path_for(settings: Settings, packages: Sequence[str] = _PACKAGES) -> Path | None:
    """The cache file for these settings, or None if their inspection cannot be cached."""
    has_arguments = settings.env_args or settings.eval_env_args or settings.randomize
    if settings.env not in sources.BUILT_IN or has_arguments or agent_code(settings):
        return None
    variables = [item for item in os.environ.items() if item[0].startswith(("JAX_", "XLA_"))]
    try:
        stamps = [package_stamps(package) for package in packages]
        key = (
            inspected_settings(settings),
            machine.native_target(),
            versions(),
            sorted(variables),
            stamps,
        )
        return cache_folder("inspections") / hashlib.sha256(repr(key).encode()).hexdigest()
    except OSError:
        return None


def load(path: Path) -> Inspection | None:
    """None if the file is absent or damaged."""
    body = read_checked(path)
    return pickle.loads(body) if body else None


def save(path: Path, inspection: Inspection) -> None:
    with suppress(OSError):
        write_checked(path, pickle.dumps(inspection))


def package_stamps(package: str) -> list[FileStamp]:
    """A stamp of each file of a package, so that any edit of it changes a cache key."""
    spec = importlib.util.find_spec(package)
    if spec is None or not spec.submodule_search_locations:
        return []
    return [stamp for folder in spec.submodule_search_locations for stamp in _stamps(folder)]


def _stamps(folder: str) -> Iterator[FileStamp]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if not entry.is_dir():
            yield entry.path, entry.stat().st_size, entry.stat().st_mtime_ns
        elif entry.name != "__pycache__":
            yield from _stamps(entry.path)
