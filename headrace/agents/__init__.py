"""Internal: the algorithms, one to a module. `config.algorithms` lists them.

Importing this package or an algorithm's module loads neither JAX nor NumPy: see `deferred`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from headrace.agents.algorithm import Algorithm, Context
from headrace.config import algorithms
from headrace.core.errors import BadInput

if TYPE_CHECKING:  # `Settings` is made from the algorithms' modules, so they load before it
    from headrace.agents.agent import AlgorithmAgent
    from headrace.agents.networks.mlp import MlpRunner
    from headrace.config.settings import Settings
    from headrace.policies.policy import Policy
    from headrace.policies.spaces import EnvSpec
    from headrace.policies.symmetry import Symmetry


@dataclass(frozen=True)
class Supplied:
    """What the settings only name, and the caller has loaded. None where they name nothing."""

    algorithm: type[Algorithm] | None = None  # a user's
    policy_network: Callable[[int], Any] | None = None
    critic_network: Callable[[int], Any] | None = None
    symmetry: Symmetry | None = None
    teacher: Policy | None = None
    mlp_runner: MlpRunner | None = None  # for training only


_NOTHING = Supplied()


def make_agent(settings: Settings, spec: EnvSpec, supplied: Supplied = _NOTHING) -> AlgorithmAgent:
    """Builds the run's agent for an env. This loads JAX."""
    from headrace.agents.agent import AlgorithmAgent
    from headrace.agents.networks.networks import Networks
    from headrace.agents.options import options_for

    algorithm_class = supplied.algorithm or algorithms.built_in(settings.algo)
    if spec.choices and not algorithm_class.takes_discrete_actions:
        raise BadInput(
            f"algo: {settings.algo} cannot train the action space Discrete({spec.choices}). "
            "Use --algo ppo."
        )
    options = options_for(algorithm_class.Options, settings)

    def build(runner: MlpRunner | None) -> tuple[Algorithm, Networks]:
        networks = Networks(
            settings,
            spec,
            algorithm_class.outputs_per_action,
            supplied.policy_network,
            supplied.critic_network,
            supplied.symmetry,
            runner,
        )
        return algorithm_class(Context(options, settings, networks, supplied.teacher)), networks

    agent = AlgorithmAgent(*build(runner=None))
    if supplied.mlp_runner:
        agent.fast_algorithm, _ = build(supplied.mlp_runner)
    return agent
