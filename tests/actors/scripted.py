"""Behaviours and policies whose actions a test can work out."""

from collections.abc import Callable
from dataclasses import asdict, dataclass

import numpy as np

from headrace.policies.exploring import Decision
from headrace.policies.policy import Policy, PolicySpec
from tests import saved


@dataclass(frozen=True)
class Scripted:
    """Acts by `act(arrays, obs, noise) -> (action, extra_fields)`, and has no carry."""

    act: Callable

    def initial_carry(self, count):
        return {}

    def step(self, arrays, obs, noise, carry):
        return Decision(*self.act(arrays, obs, noise), carry)


class StepCounter(PolicySpec):
    """A policy with memory. Its one output is 0.1 at an episode's first step, then 0.2, and so on.

    It ignores its observations and its weights.
    """

    def initial_carry(self, count):
        return {"step": np.ones((count, 1), np.float32)}

    def outputs(self, arrays, obs, carry):
        return carry["step"] / 10, {"step": carry["step"] + 1}


def step_counter(obs_shape):
    plain = saved.policy(obs_shape, 1)
    return Policy(StepCounter(**asdict(plain.spec)), plain.arrays)
