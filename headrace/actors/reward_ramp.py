"""Scales down a reward's other terms beside its task's, in the rows that are trained on."""

import numpy as np

from headrace.envs.api import StepResult
from headrace.policies.penalty_ramp import RewardTerms


class RewardRamp:
    """Works from the terms that the env logs, so the env and its kernels stay as they are.

    A reward is taken to be its terms' sum times a constant, such as the control period, and perhaps
    cut off at 0. The constant is fitted to the steps.
    """

    def __init__(self, terms: RewardTerms) -> None:
        self._task = list(terms.task)
        self._ramped = list(terms.ramped)
        self._unit = 0.0  # the reward for a sum of 1

    def scaled(self, steps: StepResult, scale: float) -> StepResult:
        """The steps, with the ramped terms of their rewards multiplied by `scale`."""
        if scale >= 1:
            return steps
        metrics = np.where(np.isfinite(steps.metrics), steps.metrics, 0)
        task = metrics[..., self._task].sum(-1, dtype=float)
        ramped = metrics[..., self._ramped].sum(-1, dtype=float)
        is_cut_off = steps.reward == 0
        is_fitted = ~is_cut_off & ~steps.bad
        sums = (task + ramped)[is_fitted]
        if sums.any():
            self._unit = float((sums * steps.reward[is_fitted]).sum() / (sums * sums).sum())
        reward = np.where(
            is_cut_off,
            np.maximum(self._unit * (task + scale * ramped), 0),
            steps.reward - self._unit * (1 - scale) * ramped,
        )
        return steps._replace(reward=np.where(steps.bad, 0, reward).astype(np.float32))
