"""`headrace eval`: scores a saved policy."""

from dataclasses import dataclass
from functools import partial

from headrace.actors.evaluator import Evaluator
from headrace.actors.opening import collector_for
from headrace.config.settings import Settings
from headrace.core.messages import Checkpoint
from headrace.runs.origin import Origin
from headrace.tools.same_spaces import require_same_spaces
from headrace.tools.simulator import prepare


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


def evaluate(
    settings: Settings, checkpoint: Checkpoint, trained_on: Origin | None = None
) -> EvalResult:
    """Plays the checkpoint's policy as a run's evaluator does, in this process."""
    task, engine = prepare(settings, trained_on=trained_on)
    require_same_spaces(checkpoint.policy.spec, task.spec, settings.env)
    evaluator = Evaluator(settings, partial(collector_for, task, engine, settings.eval_episodes))
    evaluator.submit(0, checkpoint.policy)
    while evaluator.step():
        pass
    evaluation = evaluator.status().evaluation
    assert evaluation is not None
    episodes = zip(evaluation.returns.tolist(), evaluation.bad, strict=True)
    return EvalResult(
        env=settings.env,
        backend=task.spec.backend,
        engine=engine.name,
        env_steps=checkpoint.env_steps,
        episodes=settings.eval_episodes,
        eval_bad_episodes=evaluation.score.bad_episodes,
        eval_return=evaluation.score.eval_return,
        eval_return_std=evaluation.return_std,
        eval_episode_length=evaluation.mean_length,
        returns=[None if is_bad else value for value, is_bad in episodes],
    )
