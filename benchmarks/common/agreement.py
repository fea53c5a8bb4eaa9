"""Measures how far lanes are from XLA after one step, and where that is far, how far float32 is."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from headrace.config.settings import Settings
from headrace.envs import sources
from headrace.envs.engines.lane_envs import LaneEnvs
from headrace.envs.tasks.jax_task import Episode, JaxTask
from headrace.lanes import frames
from headrace.lanes.cache import Build
from headrace.lanes.jaxprs import wrap_keys
from headrace.lanes.reference import compile_quickly
from headrace.policies.spaces import EnvSpec

TOLERANCE = 1e-4  # for the 99th percentile
_WARM_UP_STEPS = 20

Actions = NDArray[np.float32]
Tree = Any  # of arrays, each with a row for each env


class Agreement(NamedTuple):
    """The relative errors of the lanes' observations, as cells of a table."""

    percentile_99: str
    worst: str
    note: str = ""  # for errors above the tolerance


def warmed_up_envs(
    build: Build, spec: EnvSpec, count: int
) -> tuple[LaneEnvs, Callable[[], Actions]]:
    """Envs that are some random steps into their episodes, and a source of further actions."""
    rng = np.random.default_rng(0)

    def random_actions() -> Actions:
        return rng.random((count, spec.action_size), np.float32) * 2 - 1

    envs = LaneEnvs(build, spec, count)
    envs.reset(np.arange(count), np.random.default_rng(1))
    for _ in range(_WARM_UP_STEPS):
        envs.step(random_actions())
    return envs, random_actions


def whole_episodes(task: JaxTask, words: frames.Words) -> Episode:
    """The lanes' episodes as the env's own states, with zeros for what no step reads."""
    raw_arrays = frames.from_words(task.reset.outputs, words)
    arrays = map(wrap_keys, task.reset.jaxpr.out_avals, raw_arrays)
    paths = [path for path, _ in jax.tree.leaves_with_path(task.reset.result)]
    kept = dict(zip(paths, arrays, strict=True))

    def fill(path: jax.tree_util.KeyPath, leaf: jax.ShapeDtypeStruct) -> Any:
        if path in kept:
            return kept[path]
        return np.zeros((len(words), *leaf.shape), leaf.dtype)

    return jax.device_put(jax.tree.map_with_path(fill, task.whole))


def measure_agreement(
    lanes_obs: Tree, xla_obs: Tree, settings: Settings, start: Episode, action: Actions
) -> Agreement:
    """Compares the two engines' observations after `action` from `start`."""
    percentile, worst = _errors(lanes_obs, xla_obs)
    agreement = Agreement(_format(percentile), _format(worst))
    if percentile < TOLERANCE or settings.randomize:
        return agreement
    try:
        exact = _step_in_float64(settings, start, action)
    except (TypeError, ValueError) as error:
        reason = str(error).splitlines()[0]
        return agreement._replace(note=f"it does not run in float64: {reason}")
    of_lanes, _ = _errors(lanes_obs, exact)
    of_xla, _ = _errors(xla_obs, exact)
    errors = f"{_format(of_lanes)} for lanes and {_format(of_xla)} for XLA"
    return agreement._replace(note=f"against float64, the 99th percentile is {errors}")


def _errors(got: Tree, expected: Tree) -> tuple[float, float]:
    """The 99th percentile and the worst of |difference| / (1 + |expected|)."""
    values = _flatten(got)
    reference = _flatten(expected)
    both_nan = np.isnan(values) & np.isnan(reference)
    relative = np.where(both_nan, 0, abs(values - reference) / (1 + abs(reference)))
    return float(np.percentile(relative, 99)), float(relative.max())


def _flatten(tree: Tree) -> NDArray[np.floating]:
    return np.hstack([np.asarray(leaf).reshape(len(leaf), -1) for leaf in jax.tree.leaves(tree)])


def _format(error: float) -> str:
    return f"{error:.0e}".replace("e-0", "e-") if error else "0"


def _step_in_float64(settings: Settings, start: Episode, action: Actions) -> Tree:
    """The next observations, from a model and arithmetic in double precision."""
    with jax.enable_x64():
        env = sources.load(settings)
        shapes, structure = jax.tree.flatten(jax.eval_shape(env.reset, jax.random.PRNGKey(0)))
        pairs = zip(jax.tree.leaves(start.state), shapes, strict=True)
        widened = [np.asarray(array, shape.dtype) for array, shape in pairs]
        inputs = jax.tree.unflatten(structure, widened), action.astype(np.float64)
        step = jax.jit(jax.vmap(lambda state, action: env.step(state, action).obs))
        compiled = compile_quickly(step.lower(*inputs))
        return jax.device_get(compiled(*inputs))
