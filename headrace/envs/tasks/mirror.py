"""Calls an env's `mirror(obs, action)` on flat vectors, and finds what it does to each number."""

import math
from collections.abc import Callable
from contextlib import closing
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from headrace.core.errors import BadInput
from headrace.envs import compat
from headrace.envs.api import Task
from headrace.envs.sources import user_code
from headrace.envs.tasks.env_layers import find_method
from headrace.envs.tasks.gymnasium_task import GymnasiumTask
from headrace.envs.tasks.jax_task import JaxTask
from headrace.policies import nested
from headrace.policies.symmetry import Reflection, Symmetry
from headrace.system.origins import place_of

Vector = NDArray[np.float64]  # all the observations, flattened in order, and then the action

_TOLERANCE = 1e-4
_TRIALS = 3


class WrongMirror(BadInput):
    """A `mirror` that is no reflection at all, as against one that Headrace cannot use."""


class Mirror:
    """An env's `mirror`. Actions are in [-1, 1] here, and in the env's own bounds there."""

    def __init__(self, task: Task, method: Callable[..., Any], example_obs: Any) -> None:
        self.place = place_of(method)
        self._task = task
        self._method = method
        spec = task.spec
        self.obs_size = sum(math.prod(shape) for shape in spec.obs.values())
        self.names = [
            f"obs[{key!r}]{list(index) or ''}"
            for key, shape in spec.obs.items()
            for index in np.ndindex(shape)
        ]
        self.names += [f"action[{index}]" for index in range(spec.action_size)]
        low, high = np.array(spec.action_bounds or ([-1.0], [1.0]))
        self._centre = (high + low) / 2
        self._reach = (high - low) / 2
        # Each number of the env's own observation, replaced by its position in a vector.
        leaves, structure = jax.tree.flatten(example_obs)
        starts = np.cumsum([0, *(math.prod(leaf.shape) for leaf in leaves)])
        numbered = [
            np.arange(start, end).reshape(leaf.shape)
            for leaf, start, end in zip(leaves, starts, starts[1:], strict=False)
        ]
        positions = np.argsort(self._flat_obs(jax.tree.unflatten(structure, numbered)))
        self._positions = jax.tree.unflatten(
            structure, [positions[numbers] for numbers in numbered]
        )

    @classmethod
    def of(cls, task: Task) -> "Mirror | None":
        """None if the env has no `mirror`."""
        if isinstance(task, GymnasiumTask):
            with closing(task.make()) as env:
                method = find_method(env, "mirror")
            return cls(task, method, task.observation_space.sample()) if method else None
        jax_task = cast(JaxTask, task)
        method = find_method(jax_task.env, "mirror")
        return cls(task, method, jax_task.whole.state.obs) if method else None

    def __call__(self, vector: Vector) -> Vector:
        spec = self._task.spec
        as_array: Any = np.asarray if isinstance(self._task, GymnasiumTask) else jnp.asarray
        obs = jax.tree.map(lambda at: as_array(vector[at], np.float32), self._positions)
        action = self._centre + self._reach * vector[self.obs_size :]
        action = as_array(action.reshape(spec.action_shape or -1), np.float32)
        with user_code.as_bad_input("symmetry", self.place), compat.patched():
            result = self._method(obs, action)
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise WrongMirror(f"symmetry: {self.place} must return (obs, action).")
        shapes = {key: nested.array_shape(x) for key, x in nested.named_arrays(result[0])}
        if shapes != spec.obs or np.shape(result[1]) != action.shape:
            raise WrongMirror(
                f"symmetry: {self.place} gave observations {shapes} and an action "
                f"{np.shape(result[1])}. Give those that it takes: {spec.obs} and {action.shape}."
            )
        unit_action = (np.ravel(result[1]) - self._centre) / np.where(self._reach, self._reach, 1)
        return np.concatenate([self._flat_obs(result[0]), unit_action])

    def _flat_obs(self, obs: Any) -> Vector:
        arrays = dict(nested.named_arrays(obs))
        return np.concatenate(
            [np.asarray(arrays[key], float).ravel() for key in self._task.spec.obs]
        )

    def symmetry(self) -> Symmetry:
        """Raises `BadInput` unless it is its own inverse, and only swaps, negates and shifts."""
        if self._task.spec.choices:
            raise BadInput("symmetry: it needs continuous actions, and this env's are Discrete.")
        size = len(self.names)
        trials = np.random.default_rng(0).uniform(-1, 1, (_TRIALS, size))
        images = np.array([self(trial) for trial in trials])
        if name := self._first_difference(np.array([self(image) for image in images]), trials):
            raise WrongMirror(
                f"symmetry: {self.place} is not its own inverse: mirrored twice, {name} is not "
                "what it was."
            )
        offsets = self(np.zeros(size))
        offsets[self.obs_size :] = 0
        labels = np.nan_to_num((self(np.arange(1, size + 1) / size) - offsets) * size)
        sources = (abs(labels).round().astype(int) - 1).clip(0, size - 1)
        signs = np.where(labels < 0, -1.0, 1.0)
        whole = Reflection(tuple(sources.tolist()), tuple(signs.tolist()), tuple(offsets.tolist()))
        obs = whole.restricted_to(range(self.obs_size))
        action = whole.restricted_to(range(self.obs_size, size))
        name = self._first_difference(whole(trials), images)
        if name or obs is None or action is None:
            raise BadInput(
                f"symmetry: {self.place} does more to {name or 'its arguments'} than tied weights "
                "can follow. It may only swap and negate observations, and likewise actions, and "
                "add a constant to an observation."
            )
        return Symmetry(obs, action)

    def _first_difference(self, a: Vector, b: Vector) -> str | None:
        differing = np.flatnonzero(~(abs(a - b) <= _TOLERANCE).all(0))
        return self.names[differing[0]] if len(differing) else None


def symmetry_of(task: Task, env: str) -> Symmetry | None:
    """What `--symmetry` uses. Raises `BadInput` if the env has no `mirror` that it can use.

    None for a walking task whose robot is lopsided, since its preset asks before that is known.
    """
    mirror = Mirror.of(task)
    if mirror is None and task.spec.robot:
        return None
    if mirror is None:
        raise BadInput(
            f"symmetry: {env} has no method mirror(obs, action), which gives both with left and "
            "right swapped. Write one, or drop --symmetry."
        )
    return mirror.symmetry()
