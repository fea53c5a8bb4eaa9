"""The penalty ramp: which of a reward's terms it scales, and by how much at each step of a run."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

TERM_PREFIX = "reward/"  # of the metrics that are a reward's terms


class RewardTerms(NamedTuple):
    """The reward's terms, as indices into the env's metrics."""

    task: tuple[int, ...]  # those that count in full from the start
    ramped: tuple[int, ...]

    @classmethod
    def among(cls, metrics: Sequence[str], task_rewards: str) -> "RewardTerms":
        """`task_rewards` is glob patterns, joined by commas."""
        patterns = [TERM_PREFIX + each.strip() for each in task_rewards.split(",")]
        terms = [index for index, name in enumerate(metrics) if name.startswith(TERM_PREFIX)]
        task = [n for n in terms if any(fnmatchcase(metrics[n], each) for each in patterns)]
        return cls(tuple(task), tuple(n for n in terms if n not in task))


def penalty_scale(env_steps: int, ramp_steps: int) -> float:
    """The weight of the ramped terms, which rises evenly from 0 to 1."""
    return min(1.0, env_steps / ramp_steps) if ramp_steps else 1.0
