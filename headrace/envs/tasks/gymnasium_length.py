"""Finds a time limit that a Gymnasium env keeps in its own `step`, which only play can show."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from headrace.core.errors import BadInput
from headrace.envs.tasks.gymnasium_task import GymnasiumTask

_MOST_STEPS = 10_000


class _End(NamedTuple):
    steps: int
    truncated: bool


def length_warnings(task: GymnasiumTask, is_length_given: bool) -> list[str]:
    """Says so if the env, left to itself, has episodes of another length than the task's.

    It is never played past a length that the user gave.
    """
    length = task.episode_length
    most_steps = min(length, _MOST_STEPS) if is_length_given else _MOST_STEPS
    end = _play(task, most_steps, seed=0)
    if end is None:
        return []
    if end.steps > length:
        return [
            f"the env itself ended an episode after {end.steps:,} steps, and episodes are cut at "
            f"{length:,}. Wrap it in a TimeLimit, or use --episode-length {end.steps}"
        ]
    # A truncation that comes at no fixed step is not a time limit.
    if end.truncated and end.steps < length and end == _play(task, most_steps, seed=1):
        return [
            f"the env itself truncates its episodes after {end.steps:,} steps, so none lasts "
            f"{length:,}. For longer ones, raise the limit inside {task.owner}"
        ]
    return []


def _play(task: GymnasiumTask, most_steps: int, seed: int) -> _End | None:
    """How one episode of random actions ended, or None if it did not."""
    rng = np.random.default_rng(seed)
    env = task.make()
    try:
        # Training stops sooner, so an error here need not be one there.
        with suppress(BadInput), task.calling_env():
            env.reset(seed=seed)
            for steps in range(1, most_steps + 1):
                (action,) = task.actions.for_env(rng.uniform(-1, 1, (1, task.spec.action_size)))
                _, _, terminated, truncated, _ = env.step(action)
                if terminated or truncated:
                    return _End(steps, bool(truncated))
        return None
    finally:
        task.close_env(env)
