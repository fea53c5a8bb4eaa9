"""A behaviour that a test writes as one function."""

from collections.abc import Callable
from dataclasses import dataclass

from headrace.policies.exploring import Decision


@dataclass(frozen=True)
class Scripted:
    """Acts by `act(arrays, obs, noise) -> (action, extra_fields)`, and has no carry."""

    act: Callable

    def initial_carry(self, count):
        return {}

    def step(self, arrays, obs, noise, carry):
        return Decision(*self.act(arrays, obs, noise), carry)
