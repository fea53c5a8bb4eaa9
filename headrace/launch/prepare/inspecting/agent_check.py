"""Traces a user's algorithm and networks as the learner will, to refuse a fault before a run.

This module imports JAX.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from headrace.agents.agent import AlgorithmAgent
from headrace.agents.parts.state import State, named_arrays
from headrace.config.settings import Settings
from headrace.core.agent import Reads
from headrace.core.errors import BadInput
from headrace.core.events import RUN_METRIC_PREFIXES
from headrace.data_mode import data_mode
from headrace.lanes.program import Program
from headrace.system.origins import place_of

_KEY = jax.ShapeDtypeStruct((2,), np.uint32)
_PROGRESS = jax.ShapeDtypeStruct((), np.float32)


class _Method(NamedTuple):
    """One method of an algorithm."""

    place: str  # its own if the user wrote it, and otherwise their class's
    called: Callable[..., Any]  # as the learner calls it

    @classmethod
    def of(cls, agent: AlgorithmAgent, name: str) -> "_Method":
        written = getattr(agent.algorithm, name)
        is_built_in = written.__module__.startswith("headrace.")
        return cls(
            place_of(type(agent.algorithm) if is_built_in else written), getattr(agent, name)
        )

    def refusal(self, problem: str) -> BadInput:
        return BadInput(f"algo: {self.place} {problem}")


def check_algorithm(agent: AlgorithmAgent, settings: Settings) -> None:
    """Raises `BadInput` if a method gives a wrong shape, or is not a pure function."""
    with jax.enable_x64(False):
        state = _checked_init(agent)
        mode = data_mode(settings)
        layout = mode.layout(agent.env_spec, agent.extra_fields)
        rows = jax.ShapeDtypeStruct((*mode.block_spec.row_axes, layout.width), np.float32)
        columns = jax.eval_shape(layout.unpack, rows)
        if agent.reads == Reads.TRAJECTORIES:
            columns = _checked_prepare(agent, state, columns, settings.block_rows)
            batch = {name: _with_rows(x, 1, settings.batch_size) for name, x in columns.items()}
        else:
            batch = {name: _with_rows(x, 2, settings.batch_size) for name, x in columns.items()}
        if settings.prioritised:
            batch["weight"] = batch["reward"]
        update = _Method.of(agent, "update")
        result = _trace_pure(agent, update, state, batch, _KEY, _PROGRESS)
    _check_update(update, state, result, settings)


def _with_rows(column: Any, leading_axes: int, rows: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((rows, *column.shape[leading_axes:]), column.dtype)


def _checked_init(agent: AlgorithmAgent) -> State:
    init = _Method.of(agent, "init")
    state = jax.eval_shape(agent.init, _KEY)
    if not (isinstance(state, State) and "policy" in state.learned):
        raise init.refusal('must return self.new_state({"policy": self.new_policy(key), ...}).')
    for name, array in named_arrays(state).items():
        if not (isinstance(array.dtype, np.dtype) and array.dtype.kind in "biuf"):
            raise init.refusal(
                f"gave {name} the type {array.dtype}, which cannot be saved. Give float32, "
                "integers or booleans."
            )
    return state


def _checked_prepare(agent: AlgorithmAgent, state: State, trajectories: Any, steps: int) -> Any:
    prepare = _Method.of(agent, "prepare")
    result = _trace_pure(agent, prepare, state, trajectories)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise prepare.refusal("must return (state, columns), where columns is a dict.")
    _require_same_state(prepare, state, result[0])
    for name, column in result[1].items():
        shape = getattr(column, "shape", ())
        if shape[:1] != (steps,):
            raise prepare.refusal(
                f"gave {name} the shape {shape}. Give an array with a row for each of the "
                f"rollout's {steps:,} steps."
            )
    return result[1]


def _check_update(update: _Method, state: State, result: Any, settings: Settings) -> None:
    if not (type(result) is tuple and len(result) == 3 and isinstance(result[2], dict)):
        raise update.refusal("must return (state, priorities, metrics), where metrics is a dict.")
    new_state, priorities, metrics = result
    _require_same_state(update, state, new_state)
    if priorities is None and settings.prioritised:
        raise update.refusal("gave no priorities, and priority_exponent asks for them.")
    shape = getattr(priorities, "shape", None)
    if priorities is not None and shape != (settings.batch_size,):
        raise update.refusal(
            f"gave priorities of shape {shape}. Give ({settings.batch_size},), or None."
        )
    for name, metric in metrics.items():
        if not isinstance(name, str) or getattr(metric, "shape", None) != ():
            raise update.refusal(
                f"gave the metric {name!r} the shape {getattr(metric, 'shape', None)}. Give one "
                "number, under a name that is text."
            )
        if name.startswith(RUN_METRIC_PREFIXES):
            raise update.refusal(f"gave the metric {name!r} a name like the run's own. Rename it.")


def _require_same_state(method: _Method, old: State, new: Any) -> None:
    if not isinstance(new, State):
        raise method.refusal(f"must return the state first, and gave a {type(new).__name__}.")
    before = _types(old)
    after = _types(new)
    for name in sorted(before | after):
        if before.get(name) != after.get(name):
            raise method.refusal(
                f"changes the state: {name} is {before.get(name, 'missing')} from init, and "
                f"{after.get(name, 'missing')} after it. Keep every array's shape and type."
            )
    structure: object = jax.tree.structure(old)
    if structure != jax.tree.structure(new):
        raise method.refusal("changes the type of a container in the state. Keep those of init.")


def _types(state: State) -> dict[str, str]:
    return {name: f"{x.dtype}{list(x.shape)}" for name, x in named_arrays(state).items()}


def _trace_pure(agent: AlgorithmAgent, method: _Method, state: State, *arguments: Any) -> Any:
    """The shapes of a method's results. The learner traces it once, so it must be pure."""

    def call(state: State, *arguments: Any) -> Any:
        leaves = jax.tree.leaves(state)
        result = method.called(state, *arguments)
        if list(map(id, leaves)) != list(map(id, jax.tree.leaves(state))):
            raise method.refusal("is impure: it edits the state that it is given. Use _replace.")
        return result

    before = _attributes(agent)
    first = Program(call, state, *arguments)
    second = Program(call, state, *arguments)
    changed = [name for name, value in _attributes(agent).items() if before.get(name) != value]
    if changed:
        raise method.refusal(
            f"is impure: it changes self.{changed[0]}, which would happen once in the whole run. "
            "Keep what changes in the state's extra."
        )
    if first.digest != second.digest:
        raise method.refusal(
            "is impure: two calls with the same arguments compute different things. It is traced "
            "once, so take randomness from its key, and keep what changes in the state's extra."
        )
    return first.result


def _attributes(agent: AlgorithmAgent) -> dict[str, object]:
    """Something for each attribute of the algorithm that changes if the attribute does."""

    def fingerprint(value: object) -> object:
        if isinstance(value, int | float | str):
            return value
        if isinstance(value, dict):
            return [(key, fingerprint(item)) for key, item in value.items()]
        if isinstance(value, list | set):
            return [fingerprint(item) for item in value]
        return id(value)

    return {name: fingerprint(value) for name, value in vars(agent.algorithm).items()}
