"""What a user's own algorithm imports. docs/extending.md says which of their methods are public."""

from headrace.agents.algorithm import Algorithm
from headrace.agents.ddpg import Ddpg
from headrace.agents.distill import Distill
from headrace.agents.ppo import Ppo
from headrace.agents.sac import Sac
from headrace.agents.td3 import Td3

__all__ = ["Algorithm", "Ddpg", "Distill", "Ppo", "Sac", "Td3"]
