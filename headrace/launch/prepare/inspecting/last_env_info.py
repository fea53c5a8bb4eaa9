"""Keeps the `EnvInfo` from an env's last load, as a forecast of the next one.

The forecast says that the env is likely to load and how to size the run, so Ray need not wait for
the env. Nothing is trained on it: the env is loaded and inspected all the same.
"""

import hashlib
import pickle
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from headrace.config.settings import Settings
from headrace.launch.plan import EnvInfo
from headrace.launch.prepare.inspecting.inspection_cache import inspected_settings, package_stamps
from headrace.system.files import cache_folder, read_checked, write_checked


def load(settings: Settings) -> EnvInfo | None:
    """None if the env has not loaded with such settings before."""
    path = _path_for(settings)
    body = read_checked(path) if path else None
    return pickle.loads(body) if body else None


def save(settings: Settings, env_info: EnvInfo) -> None:
    if path := _path_for(settings):
        with suppress(OSError):
            write_checked(path, pickle.dumps(replace(env_info, origin=None)))


def _path_for(settings: Settings) -> Path | None:
    """Settings that differ only in the numbers of their `env_args` share one file."""
    if settings.env.startswith("<"):  # a function from a notebook or a script has no lasting name
        return None
    inspected = inspected_settings(settings)
    for name in ("env_args", "eval_env_args"):
        inspected[name] = _without_numbers(inspected[name])
    try:
        key = (inspected, package_stamps("headrace"))
        return cache_folder("last-env-info") / hashlib.sha256(repr(key).encode()).hexdigest()
    except OSError:
        return None


def _without_numbers(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_numbers(value[key]) for key in sorted(value)}
    if isinstance(value, list | tuple):
        return [_without_numbers(item) for item in value]
    if isinstance(value, int | float) and not isinstance(value, bool):
        return "a number"
    return value
