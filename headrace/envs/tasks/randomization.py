"""Domain randomisation, sampled at each reset and carried in the episode's state."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.tree_util import DictKey, GetAttrKey, KeyPath, keystr

from headrace.core.errors import BadInput
from headrace.envs.api import Array
from headrace.envs.sources.base import RawEnv
from headrace.envs.tasks.env_state import strongly_typed
from headrace.lanes.program import Program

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
        return {name: strongly_typed(leaves[name].squeeze(axis)) for name, axis in axes.items()}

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


def idle_fields(whole_reset: Program, live_reset: Program) -> Iterator[str]:
    """A warning for each randomised field that cannot make one episode differ from another.

    Both programs give an `Episode`. That of `live_reset` has None for what no step reads.
    """
    fields = whole_reset.result.model
    if not fields:
        yield "randomize: its in_axes name no field, so every env has the same model."
    paths = [path for path, _ in jax.tree.leaves_with_path(whole_reset.result)]
    live_paths = {path for path, _ in jax.tree.leaves_with_path(live_reset.result)}
    # A field that no step reads may still shape the start, as `qpos0` does.
    variables_read = {id(var) for eqn in live_reset.jaxpr.eqns for var in eqn.invars}
    variables_read |= {id(var) for var in live_reset.jaxpr.outvars}
    for name in fields:
        path = (GetAttrKey("model"), DictKey(name))
        variable = whole_reset.jaxpr.outvars[paths.index(path)]
        no_inputs = [False] * len(whole_reset.inputs)
        _, (uses_key, *_) = whole_reset.keeping(no_inputs, [other == path for other in paths])
        if not uses_key:
            yield (
                f"randomize: model{name} does not depend on rng, so it is the same in every env. "
                "Draw it with jax.random, from rng."
            )
        elif path not in live_paths and id(variable) not in variables_read:
            yield (
                f"randomize: nothing reads model{name}, so it has no effect. Randomise the field "
                "that the env or its backend reads: mjx reads MuJoCo's names, such as "
                "actuator_gear, and the other backends Brax's, such as actuator.gear."
            )
