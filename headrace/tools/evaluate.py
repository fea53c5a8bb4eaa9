"""`headrace eval`: scores a saved policy."""

from functools import partial
from typing import Any

from headrace.actors.evaluator import Evaluator
from headrace.actors.opening import collector_for
from headrace.config.settings import Settings
from headrace.core.errors import BadInput
from headrace.core.messages import Checkpoint
from headrace.tools.simulator import prepare


def evaluate(settings: Settings, candidate: Checkpoint) -> dict[str, Any]:
    task, engine = prepare(settings)
    policy_spec, spec = candidate.policy.spec, task.spec
    needed = (policy_spec.obs_shape, policy_spec.choices or len(policy_spec.action_low))
    offered = (spec.obs.get(policy_spec.obs_key), spec.choices or spec.action_size)
    if needed != offered or policy_spec.choices != spec.choices:
        raise BadInput(
            f"env: the policy maps {needed[0]} observations to {needed[1]} actions, and "
            f"{settings.env} has {offered[0]} and {offered[1]}."
        )
    evaluator = Evaluator(settings, partial(collector_for, task, engine, settings.eval_episodes))
    evaluator.submit(0, candidate.policy)
    while evaluator.step():
        pass
    score = evaluator.status().evaluation
    assert score is not None
    return {
        "env": settings.env,
        "backend": spec.backend,
        "engine": engine.name,
        "env_steps": candidate.env_steps,
        "episodes": settings.eval_episodes,
        "eval_return": float(score.returns.mean()),
        "eval_return_std": float(score.returns.std()),
        "eval_episode_length": float(score.lengths.mean()),
        "returns": score.returns.tolist(),
    }
