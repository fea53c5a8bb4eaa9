"""Domain randomisation, drawn at each reset and carried in the episode's state."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from headrace.core.errors import BadInput

Fields = dict[str, jax.Array]


class Randomizer:
    """`function(model, keys) -> (batched model, in_axes)`, as Brax and Playground define it.

    It is called with a batch of one key. The drawn fields are inputs of the step like any other
    state, so a new draw needs no new compile.
    """

    def __init__(self, env: Any, function: Callable[..., Any]) -> None:
        self._env, self._function = getattr(env, "unwrapped", env), function
        names = [name for name in ("_mjx_model", "sys") if hasattr(self._env, name)]
        if not names:
            raise BadInput("randomize: the env keeps no model in `sys` or `_mjx_model`.")
        self._attribute = names[0]

    def _batch_of_one(self, key: Any) -> tuple[Any, dict[str, int]]:
        """The model, and the batch axis of each field that has one."""
        result = self._function(getattr(self._env, self._attribute), key[None])
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise BadInput("randomize: the function must return the model and its in_axes.")
        axes = jax.tree.leaves_with_path(result[1])
        return result[0], {jax.tree_util.keystr(path): axis for path, axis in axes}

    def draw(self, key: jax.Array) -> Fields:
        model, axes = self._batch_of_one(key)
        leaves = {jax.tree_util.keystr(path): x for path, x in jax.tree.leaves_with_path(model)}
        for name, axis in axes.items():
            if leaves[name].shape[axis:][:1] != (1,):
                raise BadInput(
                    f"randomize: given one key, model{name} has shape {leaves[name].shape}. "
                    f"Its axis {axis} must have one entry for each key."
                )
        return {name: leaves[name].squeeze(axis) for name, axis in axes.items()}

    @contextlib.contextmanager
    def using(self, fields: Fields) -> Iterator[None]:
        # Calling the function again keeps the changes that it makes for all envs alike.
        model, _ = self._batch_of_one(np.zeros(2, np.uint32))
        model = jax.tree.map_with_path(lambda at, x: fields.get(jax.tree_util.keystr(at), x), model)
        original = getattr(self._env, self._attribute)
        setattr(self._env, self._attribute, model)
        try:
            yield
        finally:
            setattr(self._env, self._attribute, original)
