"""DDPG, from Lillicrap et al., "Continuous control with deep reinforcement learning"."""

from headrace.agents.td3 import NoiseOptions, Td3


class Ddpg(Td3):
    """TD3 without its three additions: a second critic, a smoothed target and a delayed policy."""

    Options = NoiseOptions
    _presets = ("ddpg",)
    _critic_count = 1
    _target_noise = 0.0
    _policy_delay = 1
