"""Fast reinforcement learning on Brax.

The names in `__all__` are the whole public API, and every submodule is internal. Importing this
package starts neither JAX nor Ray.
"""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from headrace.core.errors import BadInput, RunFailed, UnsupportedOperation

if TYPE_CHECKING:
    from gymnasium.vector import VectorEnv

    from headrace.policies.policy import Policy

__all__ = [
    "BadInput",
    "Result",
    "RunFailed",
    "UnsupportedOperation",
    "lane_map",
    "load_policy",
    "make_vec_env",
    "resume",
    "train",
]


class Result(NamedTuple):
    summary: dict[str, Any]  # summary.json
    metrics: list[dict[str, Any]]  # the lines of metrics.jsonl
    policy: Policy  # the final one, as `load_policy` gives it


def train(
    env: str | Callable[..., Any] | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Callable[[dict[str, Any]], object] | None = None,
    **settings: Any,
) -> Result:
    """Train, as `headrace train` does, with its settings as keywords.

    `env` and `randomize` may be functions, from a script or a notebook. `progress` is called with
    each line of metrics; if it raises, the run is saved and stops.
    With `seeds`, the summary is seeds.json, each line of metrics has its `seed`, and the policy is
    the best seed's. Raises `BadInput` before anything is written, or `RunFailed`.
    """
    started = time.time()
    from headrace.config.loader import gather

    return _train(gather({"env": env, **settings}, config), started, progress)


def resume(
    dir: str | os.PathLike[str],
    *,
    progress: Callable[[dict[str, Any]], object] | None = None,
    **settings: Any,
) -> Result:
    """Go on from a run's last checkpoint, as `headrace resume` does, with its flags as keywords.

    A run that has finished is returned as it is, unless it is given more `steps` or `seconds`.
    """
    started = time.time()
    from headrace.launch.prepare.resume import choices

    return _train(choices(dir, settings), started, progress)


def _train(overrides: dict[str, Any], started: float, progress: Any) -> Result:
    if not (progress is None or callable(progress)):
        raise BadInput(f"progress: {progress!r} is not allowed. Give a function of one dict.")
    from headrace.launch import multi_seed, run
    from headrace.runs.logs import read_metrics
    from headrace.system.signals import Interrupted

    try:
        if "seeds" in overrides:
            group, summary = multi_seed.train(overrides, progress)
            lines = [{"seed": n} | line for n in group.seeds for line in read_metrics(group.run(n))]
            done = (seed for seed in summary["runs"] if seed["status"] == "done")
            best = max(done, key=lambda seed: seed["eval_return"])
            return Result(summary, lines, load_policy(group.run(best["seed"])))
        path, summary = run.train(overrides, started, progress=progress)
    except Interrupted as interrupt:  # the run is saved: now the program's own handler decides
        signal.raise_signal(interrupt.number)
        raise
    return Result(summary, read_metrics(path), load_policy(path))


def load_policy(dir: str | os.PathLike[str], checkpoint: str | int = "final") -> Policy:
    """A callable from raw observations, single or batched, to deterministic actions.

    `checkpoint` is "final", "best" or a saved step. It imports neither JAX nor the env.
    """
    from headrace.runs import checkpoints, folder

    return checkpoints.load(folder.open_run(dir), checkpoint).policy


def make_vec_env(
    env: str | Callable[..., Any],
    num_envs: int,
    backend: str | None = None,
    *,
    env_args: dict[str, Any] | None = None,
    randomize: str | Callable[..., Any] | None = None,
    episode_length: int | None = None,
    action_repeat: int | None = None,
    engine: str = "auto",
) -> VectorEnv:
    """The simulator alone, in this process, as a Gymnasium `VectorEnv` with actions in [-1, 1].

    The arguments are the settings of the same names. It needs the `gymnasium` extra.
    """
    given = dict(locals())
    from headrace.config import loader
    from headrace.envs import sources

    sources.require("gymnasium", "make_vec_env")
    from headrace.tools.vector_env import SimulatorVectorEnv

    count = loader.parse("num_envs", given.pop("num_envs"), loader.KINDS["envs_per_actor"])
    return SimulatorVectorEnv(sources.locate(loader.resolve(given | {"envs_per_actor": count})))


def lane_map(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Stands in for `jax.jit(jax.vmap(fn))` on the CPU, with one row in each SIMD lane.

    Every array of every argument has the same leading axis, of any length. The first call with new
    shapes compiles, or reads the disk cache, and raises `UnsupportedOperation` for what lanes
    cannot compile. A new kernel is compared with XLA on that call's rows; if they disagree, it
    warns and uses XLA.
    """
    from headrace.lanes import mapping

    return mapping.lane_map(fn)
