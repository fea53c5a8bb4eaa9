"""Fast reinforcement learning on Brax.

The names in `__all__`, `headrace.ext` and `headrace.walking` are the whole public API, and the rest
is internal. Importing this package starts neither JAX nor Ray.
"""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from headrace.core.errors import BadInput, RunFailed, UnsupportedOperation

if TYPE_CHECKING:
    from gymnasium.vector import VectorEnv

    from headrace.launch.prepare.request import RunRequest
    from headrace.policies.policy import Policy
    from headrace.runs.store import Place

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

_Callback = Callable[[dict[str, Any]], object]


class Result(NamedTuple):
    """What `train` and `resume` return."""

    summary: dict[str, Any]  # summary.json
    metrics: list[dict[str, Any]]  # the lines of metrics.jsonl
    policy: Policy  # the final policy, as `load_policy` gives it


class _LongResult(Result):
    """The result of a long run. In the place of `metrics` it holds a function that reads them."""

    __slots__ = ()

    @property
    def metrics(self) -> list[dict[str, Any]]:  # type: ignore[override]
        read: Any = tuple.__getitem__(self, 1)
        return read()

    def __iter__(self) -> Iterator[Any]:
        return iter((self.summary, self.metrics, self.policy))

    def __getitem__(self, index: Any) -> Any:
        return tuple(self)[index]

    @classmethod
    def _make(cls, items: Any) -> Result:  # type: ignore[override]
        return Result(*items)

    def __reduce__(self) -> tuple[type[Result], tuple[Any, ...]]:
        return Result, tuple(self)


def train(
    env: object = None,
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Callable[[dict[str, Any]], object] | None = None,
    **settings: Any,
) -> Result:
    """Train a policy, as `headrace train` does, with its settings as keywords.

    `env`, `randomize` and the networks may be functions, and `algo` a class, from a script or a
    notebook. `env` may also be an env, of which the run steps copies. `progress` is called with
    each line of metrics; if it raises, the run is saved and stops.

    With `seeds`, the summary is seeds.json, each line of metrics has its `seed`, and the policy is
    the best seed's. Raises `BadInput` before anything is written, or `RunFailed` later.
    """
    started = time.time()
    from headrace.config import loader

    overrides = loader.gather({"env": env, **settings}, config)
    from headrace.launch.prepare.request import RunRequest

    return _launch(RunRequest(overrides), started, progress)


def resume(
    dir: str | os.PathLike[str],
    *,
    progress: Callable[[dict[str, Any]], object] | None = None,
    **settings: Any,
) -> Result:
    """Continue a run from its last checkpoint, as `headrace resume` does, with flags as keywords.

    A run that has finished is returned as it is, unless it is given more `steps` or `seconds`.
    """
    started = time.time()
    from headrace.launch.prepare.resume import request_for

    return _launch(request_for(dir, settings), started, progress)


def _launch(request: RunRequest, started: float, progress: _Callback | None) -> Result:
    if not (progress is None or callable(progress)):
        raise BadInput(f"progress: {progress!r} is not allowed. Give a function of one dict.")
    from headrace.system.signals import Interrupted

    try:
        if request.has_seeds:
            return _train_seeds(request, progress)
        return _train_one(request, started, progress)
    except Interrupted as interrupt:  # the run is saved, so the program's own handler may act
        signal.raise_signal(interrupt.number)
        raise


def _train_one(request: RunRequest, started: float, progress: _Callback | None) -> Result:
    from headrace.launch import run

    path, summary = run.train(request, started, progress=progress)
    return _result(summary, {path: {}}, load_policy(path))


def _train_seeds(request: RunRequest, progress: _Callback | None) -> Result:
    from headrace.launch import multi_seed
    from headrace.runs.seeds import best_seed

    group, summary = multi_seed.train(request, progress)
    runs = {group.run(seed): {"seed": seed} for seed in group.seeds}
    return _result(summary, runs, load_policy(group.run(best_seed(summary["runs"]))))


def _result(
    summary: dict[str, Any], runs: Mapping[Place, dict[str, int]], policy: Policy
) -> Result:
    """`runs` has each run folder, with the keys to add to its lines of metrics."""
    from headrace.runs.logs import HeldMetrics, has_long_metrics

    held = [(HeldMetrics(run), added) for run, added in runs.items()]

    def read() -> list[dict[str, Any]]:
        return [added | line for metrics, added in held for line in metrics.read()]

    if any(map(has_long_metrics, runs)):
        return _LongResult(summary, cache(read), policy)  # type: ignore[arg-type]
    return Result(summary, read(), policy)


def load_policy(dir: str | os.PathLike[str], checkpoint: str | int = "final") -> Policy:
    """Load a saved policy: a callable from raw observations to deterministic actions.

    It takes one observation or a batch. `checkpoint` is "final", "best" or a saved step. Loading
    imports neither JAX nor any code of the run's.

    A policy with memory is played by `action, carry = policy.step(obs, carry)`, starting from
    `policy.initial_carry(n)`. Any policy has those two.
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
    """Make a Gymnasium `VectorEnv` of the simulator alone, for use with another trainer.

    It steps in this process, and takes continuous actions in [-1, 1]. The arguments are the
    settings of the same names. It needs the `gymnasium` extra.
    """
    from headrace.config import loader
    from headrace.config.settings import SETTINGS
    from headrace.envs import sources
    from headrace.system.processes import environment, without_preallocation

    sources.require("gymnasium", "make_vec_env")
    given = {
        "env": env,
        "envs_per_actor": loader.parse("num_envs", num_envs, SETTINGS["envs_per_actor"].kind),
        "backend": backend,
        "env_args": env_args,
        "randomize": randomize,
        "episode_length": episode_length,
        "action_repeat": action_repeat,
        "engine": engine,
    }
    with environment(without_preallocation()):  # JAX may start here, and the GPU is the trainer's
        from headrace.tools.vector_env import open_vector_env

        return open_vector_env(sources.locate(loader.resolve(given)))


def lane_map(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Vectorise `fn` on the CPU, like `jax.jit(jax.vmap(fn))`, with one row in each SIMD lane.

    Every array of every argument has the same leading axis, of any length. The first call with new
    shapes compiles, or reads the disk cache, and raises `UnsupportedOperation` for what lanes
    cannot compile. A new kernel is compared with XLA on that call's rows; if they disagree, it
    warns and uses XLA.
    """
    from headrace.lanes import mapping

    return mapping.lane_map(fn)
