"""MuJoCo Playground's envs, by name or through a user's own factory."""

import importlib.abc
import importlib.machinery
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from headrace.core.errors import BadInput, suggestion
from headrace.envs.robots.menagerie import Menagerie

_BASE_MODULE = "mujoco_playground._src.mjx_env"


def load(name: str, /, **overrides: Any) -> Any:
    from flax.traverse_util import flatten_dict
    from mujoco_playground import registry

    names = {known.lower(): known for known in registry.ALL_ENVS}
    if name.lower() not in names:
        hint = suggestion(name, names.values())
        raise BadInput(f"env: Playground has no {name!r}.{hint} `headrace envs` lists them.")
    name = names[name.lower()]
    overrides = flatten_dict(overrides, sep=".")
    if overrides.get("impl") in ("jax", "warp"):  # both run on JAX, and Aero has no such key
        del overrides["impl"]
    return registry.load(name, config_overrides=overrides)


def adapt() -> None:
    """Give Playground its robot models, now or whenever it is imported.

    Importing it just in case would slow every other env, and it imports PyTorch where it can.
    """
    if _BASE_MODULE in sys.modules:
        _adapt(sys.modules[_BASE_MODULE])
    elif not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())


def _adapt(mjx_env: Any) -> None:
    import mujoco

    own_copy = Path(mjx_env.EXTERNAL_DEPS_PATH, "mujoco_menagerie")
    present = mjx_env.MENAGERIE_PATH
    if not isinstance(present, Menagerie) and Path(present) == own_copy:  # else the user chose it
        mjx_env.MENAGERIE_PATH = Menagerie(own_copy, mjx_env.MENAGERIE_COMMIT_SHA)
    if not hasattr(mujoco.MjSpec, "find_body"):
        # Playground's reachers compare versions as text, and so take MuJoCo 3.17 to be before 3.3.
        mujoco.MjSpec.find_body = mujoco.MjSpec.body


class _Finder(importlib.abc.MetaPathFinder):
    """Has Playground's base module adapted as it is imported."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != _BASE_MODULE:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _adapt(module)
