"""Internal: the algorithms, one to a module. `config.algorithms` lists them.

Importing this package or an algorithm's module loads neither JAX nor NumPy: see `deferred`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from headrace.agents.algorithm import AgentContext, Algorithm
from headrace.agents.deferred import PolicySpec, exploring
from headrace.config import algorithms
from headrace.core.agent import Agent
from headrace.core.errors import BadInput

if TYPE_CHECKING:  # `Settings` is made from the algorithms' modules, so they load before it
    from headrace.config.settings import Settings
    from headrace.policies.spaces import EnvSpec


def make_agent(settings: Settings, spec: EnvSpec) -> Agent:
    """Builds the run's agent for an env. This loads JAX."""
    algorithm = _load(settings.algo)
    if spec.choices and not algorithm.takes_discrete_actions:
        able = [algo for algo in algorithms.ALGOS if _load(algo).takes_discrete_actions]
        raise BadInput(
            f"algo: {settings.algo} cannot train the action space Discrete({spec.choices}). "
            f"Use --algo {' or '.join(able)}."
        )
    context = AgentContext(spec, task=settings, training=settings, n_step=settings.n_step)
    return algorithm(settings.algorithm_options, context)


def make_exploration(settings: Settings, policy_spec: PolicySpec) -> exploring.Exploration:
    """Builds the behaviour that actors run on the weights of `Agent.exploring`, without JAX."""
    sample = _load(settings.algo).sampler(settings.algorithm_options, policy_spec)
    return exploring.Exploration(policy_spec, sample)


def _load(algo: str) -> Algorithm:
    return cast(Algorithm, algorithms.load(algo))
