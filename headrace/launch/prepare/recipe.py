"""What a preset adds to a stock task: says it in words, and checks it against the env."""

from collections.abc import Iterator, Mapping
from typing import Any

from headrace.config.formatting import short
from headrace.config.kinds import MetricWeights
from headrace.config.settings import Settings
from headrace.core.errors import BadInput
from headrace.launch.plan import EnvInfo
from headrace.policies.penalty_ramp import TERM_PREFIX, RewardTerms
from headrace.policies.spaces import EnvSpec


def refuse_unfit(settings: Settings, spec: EnvSpec) -> None:
    for name in MetricWeights.as_dict(settings.reward_bonus):
        if name not in spec.metrics:
            known = ", ".join(spec.metrics) or "none"
            raise BadInput(f"reward_bonus: {settings.env} has no metric {name!r}. It has {known}.")
    if not settings.penalty_ramp:
        return
    terms = RewardTerms.among(spec.metrics, settings.task_rewards)
    if not (terms.task or terms.ramped):
        raise BadInput(
            f"penalty_ramp: {settings.env} logs no term of its reward. Put each in its metrics, "
            f"with its weight, as {TERM_PREFIX}NAME."
        )
    if not terms.task:
        raise BadInput(
            f"task_rewards: {settings.task_rewards} names no term of the reward, so the ramp would "
            f"begin with none. Choose from {_names(spec, terms.ramped)}."
        )


def in_words(settings: Settings, overrides: Mapping[str, Any], env_info: EnvInfo) -> Iterator[str]:
    """Each part of the recipe that the user did not ask for."""
    spec = env_info.spec
    if settings.penalty_ramp and "penalty_ramp" not in overrides:
        kept = _names(spec, RewardTerms.among(spec.metrics, settings.task_rewards).task)
        yield f"a ramp over {short(settings.penalty_ramp)} steps of every reward term but {kept}"
    if "reward_bonus" not in overrides:
        for name, weight in MetricWeights.as_dict(settings.reward_bonus).items():
            yield f"a bonus of {weight:g} times {name}"
    if env_info.symmetry and "symmetry" not in overrides:
        yield "left-right symmetry"


def _names(spec: EnvSpec, indices: tuple[int, ...]) -> str:
    return ", ".join(spec.metrics[index].removeprefix(TERM_PREFIX) for index in indices)
