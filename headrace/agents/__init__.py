"""Internal: the algorithms, one to a module."""

from collections.abc import Callable

from headrace.agents.sac import Sac
from headrace.core.agent import Agent
from headrace.core.settings import Settings
from headrace.core.specs import EnvSpec

AGENTS: dict[str, Callable[[Settings, EnvSpec], Agent]] = {"sac": Sac}


def make_agent(settings: Settings, spec: EnvSpec) -> Agent:
    return AGENTS[settings.algo](settings, spec)
