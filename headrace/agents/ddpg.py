"""DDPG, from Lillicrap et al., "Continuous control with deep reinforcement learning"."""

from dataclasses import replace

from headrace.agents.td3 import Td3
from headrace.config.settings import Settings
from headrace.core.specs import EnvSpec


class Ddpg(Td3):
    """TD3 without its three additions: a second critic, a smoothed target and a delayed policy."""

    def __init__(self, settings: Settings, spec: EnvSpec) -> None:
        super().__init__(replace(settings, target_noise=0.0, policy_delay=1), spec, critics=1)
