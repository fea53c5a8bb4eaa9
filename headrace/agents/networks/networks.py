"""Makes a run's networks as its settings ask: built in or the user's, with memory, symmetric."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import flax.linen as nn

from headrace.agents.networks.inputs import Inputs
from headrace.agents.networks.memory import Memory
from headrace.agents.networks.mlp import Mlp, MlpRunner
from headrace.agents.networks.network import Network
from headrace.agents.networks.policy_network import PolicyNetwork
from headrace.agents.networks.tying import swapped_halves
from headrace.config.settings import Settings
from headrace.core.errors import BadInput
from headrace.policies.spaces import EnvSpec
from headrace.policies.symmetry import Reflection, Symmetry

Factory = Callable[[int], Any]  # a user's, from the number of outputs to a flax module


class Reflections(NamedTuple):
    """What the env's `mirror` does to the networks' inputs."""

    obs: Reflection  # of `Inputs.flatten`'s observations
    policy_obs: Reflection  # of the policy's part of those
    action: Reflection


class Networks:
    """The policy network, and a maker of critics."""

    def __init__(
        self,
        settings: Settings,
        spec: EnvSpec,
        outputs_per_action: int,
        policy_factory: Factory | None = None,
        critic_factory: Factory | None = None,
        symmetry: Symmetry | None = None,
        runner: MlpRunner | None = None,
    ) -> None:
        self.inputs = Inputs(settings, spec)
        self.reflections = _reflections(self.inputs, symmetry) if symmetry else None
        self.critics: list[Network] = []  # those that the algorithm has asked for
        self._settings = settings
        self._critic_factory = critic_factory
        self._runner = runner
        self.policy = self._policy(outputs_per_action, policy_factory)

    def critic(self, outputs: int, takes_action: bool) -> Network:
        """Its input is the observation, then the policy's memory if any, then the action."""
        memory = self.policy.memory
        size = self.inputs.size + (memory.width if memory else 0)
        if takes_action:
            size += self.inputs.env_spec.action_size
        module = self._module("critic_layers", outputs, self._critic_factory)
        reflections = None
        if self.reflections:
            inputs = _with_memory(self.reflections.obs.linear, memory)
            if takes_action:
                inputs = inputs.followed_by(self.reflections.action)
            reflections = inputs, Reflection.permuting(range(outputs))
        self.critics.append(Network(module, size, outputs, reflections, self._runner))
        return self.critics[-1]

    def _policy(self, outputs_per_action: int, factory: Factory | None) -> PolicyNetwork:
        settings = self._settings
        spec = self.inputs.env_spec
        obs_size = self.inputs.policy_size
        outputs = outputs_per_action * (spec.choices or spec.action_size)
        module = self._module("policy_layers", outputs, factory)
        obs_reflection = self.reflections.policy_obs.linear if self.reflections else None
        memory = None
        if settings.memory:
            memory = Memory(settings.memory, settings.policy_layers[0], obs_size, obs_reflection)
        reflections = None
        if self.reflections and obs_reflection:
            action = self.reflections.action
            spreads = [action.unsigned] * (outputs_per_action - 1)
            of_outputs = reduce(Reflection.followed_by, spreads, action)
            reflections = _with_memory(obs_reflection, memory), of_outputs
        size = obs_size + (memory.width if memory else 0)
        head = Network(module, size, outputs, reflections, self._runner)
        return PolicyNetwork(head, obs_size, memory)

    def _module(self, layers_setting: str, outputs: int, factory: Factory | None) -> nn.Module:
        if factory:
            return factory(outputs)
        settings = self._settings
        widths = getattr(settings, layers_setting)
        if self.reflections and any(width % 2 for width in widths):
            raise BadInput(
                f"{layers_setting}: symmetry swaps the two halves of each layer, and "
                f"{','.join(map(str, widths))} has an odd width. Give even ones."
            )
        activation = settings.hidden_activation
        return Mlp(widths, outputs, activation, settings.precision, settings.layer_norm)


def _with_memory(reflection: Reflection, memory: Memory | None) -> Reflection:
    return reflection.followed_by(swapped_halves(memory.width)) if memory else reflection


def _reflections(inputs: Inputs, symmetry: Symmetry) -> Reflections:
    obs = symmetry.obs.restricted_to(inputs.positions)
    policy_obs = symmetry.obs.restricted_to(inputs.positions[: inputs.policy_size])
    if policy_obs is None or obs is None:
        setting, network = (
            ("policy_obs", "policy") if policy_obs is None else ("critic_obs", "critic")
        )
        raise BadInput(
            f"{setting}: the env's mirror swaps a key that the {network} sees with one that it "
            "does not. Give it both, or drop --symmetry."
        )
    return Reflections(obs, policy_obs, symmetry.action)
