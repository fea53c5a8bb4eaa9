"""`headrace eval`: scores a saved policy."""

import math
import time
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from headrace.actors.collectors import Chunk
from headrace.actors.episode_tracker import EpisodeTracker
from headrace.actors.evaluator import Evaluator
from headrace.actors.opening import collector_for
from headrace.config.settings import Settings
from headrace.core.messages import Checkpoint, EpisodeSums
from headrace.envs.api import Task
from headrace.launch.prepare.same_spaces import require_same_spaces
from headrace.policies.curriculum import initial_numbers
from headrace.runs.origin import Origin
from headrace.tools.episode_recorder import EpisodeRecorder
from headrace.tools.simulator import MUJOCO, prepare, prepare_in_mujoco, show_phase

_PROGRESS_SECONDS = 10.0


@dataclass(frozen=True)
class EvalResult:
    """A policy's score. The fields are the keys of `headrace eval --json`."""

    env: str
    backend: str | None
    engine: str
    env_steps: int  # that the policy was trained for
    episodes: int
    eval_bad_episodes: int  # that gave NaN or huge numbers. The next three leave them out
    eval_return: float | None
    eval_return_std: float | None
    eval_episode_length: float | None
    returns: list[float | None]  # None for a bad episode
    stats: dict[str, float | None]  # the means that a curriculum is given. None if not finite
    curriculum: dict[str, float] | None  # the stage that was played


class _EpisodeLog:
    """Follows the evaluator's episodes, for their `stats` and, if asked, for a recording."""

    def __init__(self, task: Task, episodes: int, record: bool) -> None:
        self._tracker = EpisodeTracker(episodes, task.spec.metrics)
        self._sums = EpisodeSums()
        self.steps = 0  # of each episode that is still playing
        self.recorder = EpisodeRecorder(task) if record else None

    def add(self, chunk: Chunk, counted: NDArray[np.bool_]) -> None:
        self._sums = self._sums.plus(self._tracker.add(chunk.result, counted))
        self.steps += len(counted)
        if self.recorder:
            self.recorder.add(chunk, counted)

    def stats(self) -> dict[str, float | None]:
        means = self._sums.means()
        return {name: mean if math.isfinite(mean) else None for name, mean in means.items()}


def evaluate(
    settings: Settings,
    checkpoint: Checkpoint,
    trained_on: Origin | None = None,
    record: bool = False,
    in_mujoco: bool = False,
) -> tuple[EvalResult, bytes | None]:
    """Plays the checkpoint's policy as a run's evaluator does, in this process.

    With `record`, it also returns an .npz file of every step.
    """
    load = prepare_in_mujoco if in_mujoco else prepare
    task, engine = load(settings, trained_on=trained_on)
    require_same_spaces(checkpoint.policy.spec, task.spec, settings.env)
    log = _EpisodeLog(task, settings.eval_episodes, record)
    open_collector = partial(collector_for, task, engine, settings.eval_episodes)
    evaluator = Evaluator(settings, open_collector, log.add)
    evaluator.submit(0, checkpoint.policy)
    _play_out(evaluator, log, math.ceil(task.episode_length / task.action_repeat))
    evaluation = evaluator.status().evaluation
    assert evaluation is not None
    episodes = zip(evaluation.returns.tolist(), evaluation.bad, strict=True)
    result = EvalResult(
        env=settings.env,
        backend=None if in_mujoco else task.spec.backend,
        engine=MUJOCO if in_mujoco else engine.name,
        env_steps=checkpoint.env_steps,
        episodes=settings.eval_episodes,
        eval_bad_episodes=evaluation.score.bad_episodes,
        eval_return=evaluation.score.eval_return,
        eval_return_std=evaluation.return_std,
        eval_episode_length=evaluation.mean_length,
        returns=[None if is_bad else value for value, is_bad in episodes],
        stats=log.stats(),
        curriculum=initial_numbers(task.spec.curriculum),
    )
    return result, log.recorder.archive() if log.recorder else None


def _play_out(evaluator: Evaluator, log: _EpisodeLog, most_steps: int) -> None:
    """Steps the evaluator until it is done. If that is slow, says now and then how far it is."""
    shown_at = time.monotonic()
    while evaluator.step():
        if time.monotonic() - shown_at >= _PROGRESS_SECONDS and log.steps < most_steps:
            show_phase(f"playing step {log.steps:,} of {most_steps:,}")
            shown_at = time.monotonic()
