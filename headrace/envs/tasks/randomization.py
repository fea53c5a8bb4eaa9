"""Domain randomisation, sampled at each reset and carried in the episode's state."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.tree_util import KeyPath, keystr

from headrace.core.errors import BadInput
from headrace.envs.api import Array
from headrace.envs.sources.base import RawEnv

Fields = dict[str, jax.Array]  # a model's arrays by their paths, such as ".body_mass"
Model = Any  # Brax's `System`, MJX's `Model`, or another pytree


class Randomizer:
    """Applies a user's randomisation function to one env's model.

    The function is `function(model, keys) -> (batched model, in_axes)`, as Brax and Playground
    define it, and is called with a batch of one key. The sampled fields are inputs of the step like
    any other state, so a new sample needs no new compile.
    """

    def __init__(self, env: RawEnv, function: Callable[[Model, Array], Any]) -> None:
        self._env = getattr(env, "unwrapped", env)
        self._function = function
        names = [name for name in ("_mjx_model", "sys") if hasattr(self._env, name)]
        if not names:
            raise BadInput("randomize: the env keeps no model in `sys` or `_mjx_model`.")
        self._model_attribute = names[0]

    def sample(self, key: jax.Array) -> Fields:
        """One episode's values of the fields that the function randomises."""
        model, axes = self._batch_of_one(key)
        leaves = {keystr(path): x for path, x in jax.tree.leaves_with_path(model)}
        for name, axis in axes.items():
            if leaves[name].shape[axis:][:1] != (1,):
                raise BadInput(
                    f"randomize: given one key, model{name} has shape {leaves[name].shape}. "
                    f"Its axis {axis} must have one entry for each key."
                )
        return {name: leaves[name].squeeze(axis) for name, axis in axes.items()}

    @contextlib.contextmanager
    def using(self, fields: Fields) -> Iterator[None]:
        """A context in which the env's model has these fields."""

        def substitute(path: KeyPath, value: Array) -> Array:
            return fields.get(keystr(path), value)

        # Calling the function again keeps the changes that it makes for all envs alike.
        model, _ = self._batch_of_one(np.zeros(2, np.uint32))
        original = getattr(self._env, self._model_attribute)
        setattr(self._env, self._model_attribute, jax.tree.map_with_path(substitute, model))
        try:
            yield
        finally:
            setattr(self._env, self._model_attribute, original)

    def _batch_of_one(self, key: Array) -> tuple[Model, dict[str, int]]:
        """The randomised model, and the batch axis of each field that has one."""
        result = self._function(getattr(self._env, self._model_attribute), key[None])
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise BadInput("randomize: the function must return the model and its in_axes.")
        model, in_axes = result
        return model, {keystr(path): axis for path, axis in jax.tree.leaves_with_path(in_axes)}
