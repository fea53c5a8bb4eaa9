"""How far lanes are from XLA after one step, and where that is far, how far float32 itself is."""

from typing import Any, NamedTuple

import jax
import numpy as np

from headrace.config.settings import Settings
from headrace.envs import sources
from headrace.envs.tasks.jax_task import Episode, JaxTask
from headrace.lanes import frames
from headrace.lanes.jaxprs import wrap_keys
from headrace.lanes.reference import compile_quickly

BAR = 1e-4  # for the 99th percentile


def whole_episodes(task: JaxTask, words: frames.Words) -> Episode:
    """The lanes' episodes as the env's own states, with zeros for what no step reads."""
    arrays = map(
        wrap_keys, task.reset.jaxpr.out_avals, frames.from_words(task.reset.outputs, words)
    )
    paths = (path for path, _ in jax.tree.leaves_with_path(task.reset.result))
    kept = dict(zip(paths, arrays, strict=True))

    def fill(path: Any, leaf: Any) -> Any:
        return kept[path] if path in kept else np.zeros((len(words), *leaf.shape), leaf.dtype)

    return jax.device_put(jax.tree.map_with_path(fill, task.whole))


def _errors(got: Any, expected: Any) -> tuple[float, float]:
    """The 99th percentile and the worst of |difference| / (1 + |reference|)."""
    a, b = (
        np.hstack([np.asarray(x).reshape(len(x), -1) for x in jax.tree.leaves(side)])
        for side in (got, expected)
    )
    relative = np.where(np.isnan(a) & np.isnan(b), 0, abs(a - b) / (1 + abs(b)))
    return np.percentile(relative, 99), relative.max()


def _shown(error: float) -> str:
    return f"{error:.0e}".replace("e-0", "e-") if error else "0"


def _in_float64(settings: Settings, start: Episode, action: Any) -> Any:
    """The next observations, from a model and arithmetic in double precision."""
    with jax.enable_x64():
        env = sources.load(settings)
        shapes, tree = jax.tree.flatten(jax.eval_shape(env.reset, jax.random.PRNGKey(0)))
        arrays = zip(jax.tree.leaves(start.state), shapes, strict=True)
        wide = jax.tree.unflatten(tree, [np.asarray(x, shape.dtype) for x, shape in arrays])
        step, inputs = jax.vmap(lambda *args: env.step(*args).obs), (wide, np.float64(action))
        return jax.device_get(compile_quickly(jax.jit(step).lower(*inputs))(*inputs))


class Agreement(NamedTuple):
    cells: str
    note: str = ""

    @classmethod
    def of(
        cls, lanes: Any, xla: Any, settings: Settings, start: Episode, action: Any
    ) -> "Agreement":
        """Both sides' observations after `action` from `start`."""
        errors = _errors(lanes, xla)
        cells = " | ".join(map(_shown, errors))
        if errors[0] < BAR or settings.randomize:
            return cls(cells)
        try:
            exact = _in_float64(settings, start, action)
        except (TypeError, ValueError) as error:
            return cls(cells, f"it does not run in float64: {str(error).splitlines()[0]}")
        ours, theirs = (_shown(_errors(side, exact)[0]) for side in (lanes, xla))
        return cls(
            cells, f"against float64, the 99th percentile is {ours} for lanes and {theirs} for XLA"
        )
