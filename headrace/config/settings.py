"""`Settings`, made of the groups of settings and the options of every listed algorithm.

Flags, TOML keys, keywords and docs/settings.md all come from `SETTINGS`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import TypeVar

from headrace.config import algorithms
from headrace.config.algorithms import ALGOS
from headrace.config.declaration import AlgorithmOptions, Mark, Setting, declared_in
from headrace.config.run_settings import (
    BACKENDS,
    PlacementSettings,
    RunSettings,
    SafetySettings,
    TaskSettings,
)
from headrace.config.training_settings import AgentSettings, DataSettings

__all__ = [
    "ALGOS",
    "BACKENDS",
    "CHANGEABLE",
    "SETTINGS",
    "AgentSettings",
    "DataSettings",
    "PlacementSettings",
    "RunSettings",
    "SafetySettings",
    "Settings",
    "TaskSettings",
    "marked",
]

_Class = TypeVar("_Class", bound=type)

_OPTIONS = {algo: declared_in(algorithms.load(algo).options_class) for algo in ALGOS}


def merge_options(
    options_of_each: Iterable[dict[str, Setting]], taken: Iterable[str]
) -> dict[str, Setting]:
    """The options of several algorithms as one table. Flags are flat, so no name may clash."""
    merged: dict[str, Setting] = {}
    taken = set(taken)
    for options in options_of_each:
        for name, option in options.items():
            if name in taken or merged.setdefault(name, option) is not option:
                raise TypeError(
                    f"The option {name!r} is declared twice. Rename it, or inherit it from the "
                    "options class that has it."
                )
    return merged


def _with_algorithm_options(cls: _Class) -> _Class:
    """Adds a field for each option of each algorithm, before `dataclass` reads the class."""
    for name, option in merge_options(_OPTIONS.values(), taken=dir(cls)).items():
        cls.__annotations__[name] = type(option.default)
        setattr(cls, name, option.as_field())
    return cls


@dataclass(frozen=True)
@_with_algorithm_options
class Settings(
    AgentSettings, DataSettings, SafetySettings, PlacementSettings, RunSettings, TaskSettings
):
    """Every setting, as flat attributes. A layer asks for the group it reads, and is given this."""

    @property
    def algorithm_options(self) -> AlgorithmOptions:
        """The options of `algo` alone, as an instance of its own options class."""
        options_class = algorithms.load(self.algo).options_class
        values = {field.name: getattr(self, field.name) for field in fields(options_class)}
        return options_class(**values)


def _with_readers(name: str, setting: Setting) -> Setting:
    """The setting with its `only_for` filled in."""
    if setting.only_with is None:
        readers = [algo for algo in ALGOS if name in _OPTIONS[algo]]
    else:
        readers = [algo for algo in ALGOS if algorithms.load(algo).reads == setting.only_with]
    return replace(setting, only_for=tuple(readers))


SETTINGS = {name: _with_readers(name, setting) for name, setting in declared_in(Settings).items()}


def marked(marks: Mark) -> tuple[str, ...]:
    """The names of the settings that carry any of these marks, in the order of `SETTINGS`."""
    return tuple(name for name, setting in SETTINGS.items() if setting.marks & marks)


# Those that alter the experiment come last, as `headrace resume --help` lists them.
CHANGEABLE = tuple(
    sorted(marked(Mark.CHANGEABLE), key=lambda name: Mark.CHANGE_NOTED in SETTINGS[name].marks)
)
