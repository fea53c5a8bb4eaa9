"""DDPG, from Lillicrap et al., "Continuous control with deep reinforcement learning"."""

from headrace.agents.algorithm import AgentContext
from headrace.agents.td3 import NoiseOptions, Td3, Td3Options


class Ddpg(Td3):
    """TD3 without its three additions: a second critic, a smoothed target and a delayed policy."""

    options_class = NoiseOptions
    critic_count = 1

    def __init__(self, options: NoiseOptions, context: AgentContext) -> None:
        super().__init__(Td3Options(**vars(options), target_noise=0.0, policy_delay=1), context)
