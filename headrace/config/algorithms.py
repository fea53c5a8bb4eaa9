"""The list of built-in algorithms, and what settings need to know of any algorithm.

All else about an algorithm is in its own module.
"""

import os
import pkgutil
from dataclasses import dataclass, fields
from functools import cache
from typing import Any

from headrace.config.declaration import AlgorithmOptions, declared_in
from headrace.config.kinds import Choice, Function
from headrace.core.agent import Reads

_IMPORT_STRINGS = {
    "sac": "headrace.agents.sac:Sac",
    "td3": "headrace.agents.td3:Td3",
    "ddpg": "headrace.agents.ddpg:Ddpg",
    "ppo": "headrace.agents.ppo:Ppo",
    "distill": "headrace.agents.distill:Distill",
}

ALGOS = tuple(_IMPORT_STRINGS)
DEFAULT_ALGO = ALGOS[0]


@dataclass(frozen=True)
class Description:
    """What settings need to know of an algorithm's class. A process can have it without that."""

    reads: Reads
    flags: tuple[str, ...]  # those of its options that are settings
    presets: tuple[str, ...]  # its names in presets.toml
    takes_memory: bool
    defaults: tuple[tuple[str, Any], ...]  # that a subclass gives to flags. They go over presets

    @classmethod
    def of(cls, algorithm: Any) -> "Description":
        flags = declared_in(algorithm.Options)
        redeclared = [x for x in fields(algorithm.Options) if x.name in flags and not x.metadata]
        return cls(
            reads=Reads(algorithm.reads),
            flags=tuple(flags),
            presets=algorithm._presets,
            takes_memory=algorithm._takes_memory,
            defaults=tuple((field.name, field.default) for field in redeclared),
        )


@cache
def built_in(algo: str) -> Any:
    """The class of the algorithm with this name. Loading it imports neither JAX nor NumPy."""
    return pkgutil.resolve_name(_IMPORT_STRINGS[algo])


def description(algo: str) -> Description | None:
    """None for a user's algorithm that has not been loaded, as when its run is only read."""
    if algo in ALGOS:
        return _built_in_description(algo)
    return getattr(algo, "description", None)


def described(algo: str) -> Description:
    """The description of an algorithm that is built in, or that a run has loaded."""
    found = description(algo)
    assert found is not None, f"{algo} has not been loaded"
    return found


@cache
def _built_in_description(algo: str) -> Description:
    return Description.of(built_in(algo))


def is_same(old: str, new: str) -> bool:
    """Whether two names are of one algorithm or network. It keeps its last name when it moves."""
    old_name, new_name = (name.rpartition(":")[2].strip("<>") for name in (old, new))
    return old_name == new_name and (old in ALGOS) == (new in ALGOS)


def options_class(algo: str) -> type[AlgorithmOptions]:
    """The largest class of built-in options that the algorithm has all of."""
    flags = set(described(algo).flags)
    classes = [AlgorithmOptions, *(built_in(name).Options for name in ALGOS)]
    fitting = [each for each in classes if declared_in(each).keys() <= flags]
    return max(fitting, key=lambda each: len(declared_in(each)))


class AlgorithmName:
    """A built-in algorithm's name, a user's `file.py:Class`, or in Python the class itself."""

    placeholder = "|".join([*ALGOS, "FILE.py:CLASS"])

    def parse(self, value: Any) -> str:
        for name in ALGOS:
            if value is built_in(name):
                return name
        is_text = isinstance(value, str | os.PathLike)
        if callable(value) or (is_text and any(mark in str(value) for mark in ":<")):
            return Function("").parse(value)
        try:
            return Choice(ALGOS).parse(value)
        except ValueError as error:
            raise ValueError(f"{error} Your own is named as file.py:Class.") from None
