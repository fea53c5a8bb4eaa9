"""Gives Playground's robots the `mirror` that they lack, from stock_mirrors.toml."""

import tomllib
from fnmatch import fnmatchcase
from functools import partial, reduce
from importlib.resources import files
from typing import Any

import mujoco
import numpy as np

from headrace.envs.robots import bilateral
from headrace.policies.spaces import Array, Obs
from headrace.policies.symmetry import Reflection

Layout = dict[str, str]  # a table of the file


def add_mirror(env: Any, name: str) -> None:
    """Leaves alone an env that has no entry under its registered `name`."""
    text = (files(__package__) / "stock_mirrors.toml").read_text("utf-8")
    for patterns, layout in tomllib.loads(text).items():
        if any(fnmatchcase(name, pattern) for pattern in patterns.split()):
            env.mirror = _StockMirror(env, layout).mirror


class _StockMirror:
    def __init__(self, env: Any, layout: Layout) -> None:
        model = env.mj_model
        data = mujoco.MjData(model)
        data.qpos = np.asarray(env._init_q)
        mujoco.mj_kinematics(model, data)
        sides = bilateral.find_sides(model, data.qpos)
        assert sides is not None
        feet = bilateral.swapping(data.site_xpos[env._feet_site_id])
        runs = {
            "scalar": Reflection.permuting([0]),
            "vector": bilateral.VECTOR,
            "spin": bilateral.SPIN,
            "command": bilateral.COMMAND,
            "joints": sides.joints,
            "motors": sides.motors,
            "feet": feet,
            "foot_vectors": bilateral.of_each_vector(feet),
        }
        joined = partial(reduce, Reflection.followed_by)
        state = joined(runs[word] for word in layout["state"].split())
        rest = joined(runs[word] for word in layout["privileged_state"].split())
        self._obs = {"state": state, "privileged_state": state.followed_by(rest)}
        self._action = sides.motors

    def mirror(self, obs: Obs, action: Array) -> tuple[Obs, Array]:
        return {key: self._obs[key](x) for key, x in obs.items()}, self._action(action)
