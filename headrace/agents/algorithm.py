"""What an algorithm's class says about itself, and what it is built from."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from headrace.agents.deferred import Acted, Arrays, PolicySpec
from headrace.config.algorithms import Description
from headrace.config.run_settings import TaskSettings
from headrace.config.training_settings import AgentSettings
from headrace.core.agent import Agent

if TYPE_CHECKING:
    from headrace.policies.spaces import EnvSpec

# `sample(arrays, outputs, noise, ranks)`, as `policies.exploring.Exploration` describes it. It is
# given NumPy, JAX or traced arrays, so it takes its functions from `outputs.__array_namespace__()`.
Sampler = Callable[[Arrays, Any, Any, Any], Acted]


class AgentContext(NamedTuple):
    """What an agent is built from, besides its own options."""

    spec: EnvSpec
    task: TaskSettings  # which parts of the observation each network sees
    training: AgentSettings
    n_step: int  # the steps that one transition spans


class Algorithm(Description, Protocol):
    """The class of an agent. All but calling it works without JAX.

    Besides these, it has the `options_class` and `reads` of `Description`.
    """

    takes_discrete_actions: bool  # as well as continuous ones

    def sampler(self, options: Any, policy_spec: PolicySpec) -> Sampler:
        """A static method: how actors turn the policy network's outputs into actions."""

    def __call__(self, options: Any, context: AgentContext) -> Agent:
        """The constructor. `options` is an instance of `options_class`."""
