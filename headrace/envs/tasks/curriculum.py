"""An env's curriculum: finds its three methods, and holds what they give to one structure."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from inspect import Parameter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from headrace.core.errors import BadInput
from headrace.envs import compat
from headrace.envs.sources import user_code
from headrace.envs.sources.base import RawEnv
from headrace.envs.tasks.env_layers import INITIAL, UPDATE, find_method, layers_of
from headrace.envs.tasks.env_state import EnvState
from headrace.policies.curriculum import CurriculumSpec, Stage
from headrace.system.origins import place_of

Tree = Any  # the user's pytree of numbers

_BARE_NAME = "value"  # of a curriculum that is one number or one array
_THE_THREE = (
    "A curriculum needs initial_curriculum(self), update_curriculum(self, curriculum, stats) and "
    "reset(self, key, curriculum)."
)


class EnvCurriculum:
    """Calls the curriculum methods of an env, which may be inside wrappers.

    `spec` is None if the env has none of them, or if its `initial_curriculum` returns None.
    """

    def __init__(self, env: RawEnv) -> None:
        self.spec: CurriculumSpec | None = None
        self._env = env
        initial = find_method(env, INITIAL)
        update = find_method(env, UPDATE)
        self._reset_layer = _layer_that_takes_it(env, has_methods=bool(initial and update))
        if initial is None or update is None:
            self._refuse_incomplete(initial, update)
            return
        self._update = update
        self._initial = initial()
        if self._initial is None:
            return
        if self._reset_layer is None:
            reset = layers_of(env)[-1].reset
            raise BadInput(f"env: {place_of(reset)} takes no curriculum. {_THE_THREE}")
        self.spec = _describe(self._initial, place_of(initial))

    def _refuse_incomplete(
        self, initial: Callable[..., Any] | None, update: Callable[..., Any] | None
    ) -> None:
        if initial:
            raise BadInput(f"env: it has {place_of(initial)}, and no {UPDATE}. {_THE_THREE}")
        if update:
            raise BadInput(f"env: it has {place_of(update)}, and no {INITIAL}. {_THE_THREE}")
        if self._reset_layer is not None:
            reset = place_of(self._reset_layer.reset)
            raise BadInput(
                f"env: {reset} takes a curriculum, and it has no {INITIAL}. {_THE_THREE}"
            )

    def reset(self, key: jax.Array, stage: jax.Array | None) -> EnvState:
        """Traces the env's `reset`. `stage` is a float32 vector, or None if `spec` is."""
        if self._reset_layer is None:
            return self._env.reset(key)
        with _passing(self._reset_layer, None if stage is None else self._traced_tree(stage)):
            return self._env.reset(key)

    def update(self, stage: Stage, stats: Mapping[str, float]) -> Stage:
        """The env's next stage. Raises `BadInput` if its code fails, or gives what does not fit."""
        place = place_of(self._update)
        cpu = jax.devices("cpu")[0]
        with user_code.as_bad_input("env", UPDATE), jax.default_device(cpu):
            with compat.old_clip_keywords:
                updated = self._update(self._tree(stage), dict(stats))
            _require_same_form(self._initial, updated, place)
            return _stage_of(updated, place)

    def _tree(self, stage: Stage) -> Tree:
        """The stage in the structure and the types that `initial_curriculum` gave."""
        assert self.spec is not None
        examples, structure = jax.tree.flatten(self._initial)
        leaves = map(_like, examples, self.spec.arrays(stage).values())
        return jax.tree.unflatten(structure, leaves)

    def _traced_tree(self, stage: jax.Array) -> Tree:
        examples, structure = jax.tree.flatten(self._initial)
        leaves = []
        start = 0
        for example in examples:
            end = start + np.size(example)
            dtype = jax.dtypes.canonicalize_dtype(np.asarray(example).dtype)
            leaves.append(stage[start:end].reshape(np.shape(example)).astype(dtype))
            start = end
        return jax.tree.unflatten(structure, leaves)


def _layer_that_takes_it(env: RawEnv, has_methods: bool) -> RawEnv | None:
    """The outermost of the env and its wrappers whose `reset` has a parameter for a curriculum."""
    positional = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
    for layer in layers_of(env):
        try:
            parameters = list(inspect.signature(layer.reset).parameters.values())
        except (AttributeError, TypeError, ValueError):
            continue
        if len(parameters) < 2 or parameters[1].kind not in positional:
            continue
        is_named = parameters[1].name == "curriculum"
        is_required = parameters[1].default is Parameter.empty
        if has_methods and (is_named or is_required or hasattr(type(layer), INITIAL)):
            return layer
        if layer is env and is_named and is_required:
            return layer
    return None


@contextmanager
def _passing(layer: RawEnv, curriculum: Tree) -> Iterator[None]:
    """A context in which `layer.reset` needs only a key, which is all that wrappers pass on."""
    reset = layer.reset
    attributes = layer.__dict__
    had_own = "reset" in attributes
    attributes["reset"] = lambda key, given=curriculum: reset(key, given)
    try:
        yield
    finally:
        del attributes["reset"]
        if had_own:
            attributes["reset"] = reset


def _named_leaves(tree: Tree) -> list[tuple[str, Any]]:
    return [
        (jax.tree_util.keystr(path, simple=True, separator="/") or _BARE_NAME, leaf)
        for path, leaf in jax.tree.leaves_with_path(tree)
    ]


def _describe(initial: Tree, place: str) -> CurriculumSpec:
    leaves = _named_leaves(initial)
    stage = _stage_of(initial, place)
    if not stage.size:
        raise BadInput(f"env: {place} gave no numbers. Return some, such as {{'level': 0.0}}.")
    shapes = {name: np.shape(leaf) for name, leaf in leaves}
    if len(shapes) < len(leaves):
        raise BadInput(f"env: {place} gave two parts with the same path. Rename one.")
    return CurriculumSpec(shapes, tuple(stage.tolist()))


def _stage_of(tree: Tree, place: str) -> Stage:
    numbers = [np.zeros(0)]
    for name, leaf in _named_leaves(tree):
        array = np.asarray(leaf)
        if not np.can_cast(array.dtype, np.float64):
            raise BadInput(f"env: {place} gave {name} = {leaf!r}. A curriculum holds only numbers.")
        values = array.astype(np.float64).ravel()
        if not (abs(values) <= np.finfo(np.float32).max).all():
            raise BadInput(f"env: {place} gave {name} = {leaf}. Keep every number finite.")
        numbers.append(values)
    return np.concatenate(numbers)


def _require_same_form(initial: Tree, updated: Tree, place: str) -> None:
    structure: object = jax.tree.structure(initial)
    if structure != jax.tree.structure(updated):
        raise BadInput(
            f"env: {place} returned {updated!r:.200}, and {INITIAL} {initial!r:.200}. Return the "
            "next curriculum, with the same structure."
        )
    for (name, example), leaf in zip(_named_leaves(initial), jax.tree.leaves(updated), strict=True):
        if np.shape(leaf) != np.shape(example):
            raise BadInput(
                f"env: {place} gave {name} the shape {np.shape(leaf)}, and {INITIAL} "
                f"{np.shape(example)}. Give it one shape in both."
            )
        dtype = np.asarray(example).dtype
        if dtype.kind in "biu" and not _fits(_stage_of({name: leaf}, place), dtype):
            raise BadInput(
                f"env: {place} gave {name} = {leaf}, which its type {dtype} cannot hold. In "
                f"{INITIAL}, make it a float, as in 0.0."
            )


def _fits(values: Stage, dtype: np.dtype[Any]) -> bool:
    with np.errstate(invalid="ignore"):
        return bool((values.astype(dtype) == values).all())


def _like(example: Any, values: Stage) -> Any:
    """The values as a JAX array, a NumPy one or a Python number, whichever `example` is."""
    array = values.astype(np.asarray(example).dtype)
    if isinstance(example, jax.Array):
        return jnp.asarray(array)
    if isinstance(example, np.ndarray):
        return array
    return array[()] if isinstance(example, np.generic) else array.item()
