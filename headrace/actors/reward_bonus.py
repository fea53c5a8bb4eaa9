"""Adds some of an env's metrics to its reward, in the rows that are trained on."""

from collections.abc import Mapping, Sequence

import numpy as np

from headrace.envs.api import StepResult


class RewardBonus:
    def __init__(self, metrics: Sequence[str], weights: Mapping[str, float]) -> None:
        self._indices = [metrics.index(name) for name in weights]
        self._weights = np.array(list(weights.values()), np.float32)

    def added(self, steps: StepResult) -> StepResult:
        """A bad step, and a value that is not finite, add nothing."""
        if not self._indices:
            return steps
        values = steps.metrics[..., self._indices]
        is_counted = np.isfinite(values) & ~steps.bad[..., None]
        return steps._replace(reward=steps.reward + np.where(is_counted, values, 0) @ self._weights)
