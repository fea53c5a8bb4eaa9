"""The list of algorithms. All else about an algorithm is in its own module."""

import pkgutil
from functools import cache
from typing import Protocol

from headrace.config.declaration import AlgorithmOptions
from headrace.core.agent import Reads

_IMPORT_STRINGS = {
    "sac": "headrace.agents.sac:Sac",
    "td3": "headrace.agents.td3:Td3",
    "ddpg": "headrace.agents.ddpg:Ddpg",
    "ppo": "headrace.agents.ppo:Ppo",
}

ALGOS = tuple(_IMPORT_STRINGS)
DEFAULT_ALGO = ALGOS[0]


class Description(Protocol):
    """What settings need to know of an algorithm's class. `agents.Algorithm` has the rest."""

    options_class: type[AlgorithmOptions]
    reads: Reads


@cache
def load(algo: str) -> Description:
    """The class of the algorithm with this name. Loading it imports neither JAX nor NumPy."""
    return pkgutil.resolve_name(_IMPORT_STRINGS[algo])
