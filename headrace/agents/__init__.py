"""Internal: the algorithms, one to a module."""

from collections.abc import Callable

from headrace.agents.ddpg import Ddpg
from headrace.agents.ppo import Ppo
from headrace.agents.sac import Sac
from headrace.agents.td3 import Td3
from headrace.config.settings import Settings
from headrace.core.agent import Agent
from headrace.core.errors import BadInput
from headrace.core.specs import EnvSpec

AGENTS: dict[str, Callable[[Settings, EnvSpec], Agent]] = {
    "sac": Sac,
    "td3": Td3,
    "ddpg": Ddpg,
    "ppo": Ppo,
}


def make_agent(settings: Settings, spec: EnvSpec) -> Agent:
    if spec.choices and settings.algo != "ppo":
        raise BadInput(
            f"algo: {settings.algo} cannot train the action space Discrete({spec.choices}). "
            "Use --algo ppo."
        )
    return AGENTS[settings.algo](settings, spec)
