"""The survey of an env from when it last loaded, as a forecast of the next one.

It says that the env is likely to load, and how to size the run, so Ray need not wait for the env.
Nothing is trained on it: the env is loaded and surveyed all the same.
"""

import hashlib
import pickle
from contextlib import suppress
from pathlib import Path

from headrace.config.settings import Settings
from headrace.launch.plan import EnvInfo
from headrace.launch.prepare import inspection_cache
from headrace.system.files import cache_folder, read_checked, write_checked


def recall(settings: Settings) -> EnvInfo | None:
    path = _path(settings)
    body = path and read_checked(path)
    return pickle.loads(body) if body else None


def keep(settings: Settings, env_info: EnvInfo) -> None:
    if path := _path(settings):
        with suppress(OSError):
            write_checked(path, pickle.dumps(env_info._replace(origin=None)))


def _path(settings: Settings) -> Path | None:
    """One for all settings that differ only in the numbers of their `env_args`."""
    if settings.env.startswith("<"):  # a function with no name that lasts
        return None
    facts = inspection_cache.shaping(settings) | {"env_args": _without_numbers(settings.env_args)}
    try:
        key = repr((facts, inspection_cache.package_stamps("headrace")))
        return cache_folder("last-surveys") / hashlib.sha256(key.encode()).hexdigest()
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
