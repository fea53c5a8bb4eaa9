"""Behaviours and policies whose actions a test can work out."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from headrace.policies.exploring import Decision
from headrace.policies.graph import Graph, Node
from headrace.policies.policy import Policy
from tests import saved


@dataclass(frozen=True)
class Scripted:
    """Acts by `act(arrays, obs, noise) -> (action, extra_fields)`, and has no carry."""

    act: Callable

    def initial_carry(self, count):
        return np.zeros((count, 0), np.float32)

    def step(self, arrays, obs, noise, carry):
        return Decision(*self.act(arrays, obs, noise), carry)


def step_counter(obs_shape):
    """A policy with memory, whose output is 0.1 at an episode's first step, then 0.2, and on."""
    plain = saved.policy(obs_shape, 1)
    graph = Graph(
        inputs=(("obs", math.prod(obs_shape)), ("carry", 1)),
        nodes=(
            Node("steps", "add", ("carry", 1.0), 1),
            Node("tenth", "divide", ("steps", 10.0), 1),
        ),
        outputs=(("outputs", "tenth"), ("carry", "steps")),
    )
    return Policy(replace(plain.spec, graph=graph), plain.arrays)
