"""`Settings`, made of the groups of settings and the options of every listed algorithm.

Flags, TOML keys, keywords and docs/settings.md all come from `SETTINGS`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace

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
    "agent_code",
    "is_read_by",
    "marked",
]


_OPTIONS = {algo: declared_in(algorithms.built_in(algo).Options) for algo in ALGOS}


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


def _with_algorithm_options[Class: type](cls: Class) -> Class:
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
    def hidden_activation(self) -> str:
        """`activation`, with what "auto" stands for."""
        if self.activation == "auto":
            return "tanh" if self.on_policy else "relu"
        return self.activation

    @property
    def is_fusable(self) -> bool:
        """Whether `headrace.fused` has passes for the built-in networks, as they are set."""
        is_plain = self.precision == "float32" and not self.layer_norm
        return is_plain and self.hidden_activation in ("relu", "tanh", "elu")

    @property
    def algorithm_options(self) -> AlgorithmOptions:
        """The settings that are options of `algo`, in the built-in class that has them."""
        options_class = algorithms.options_class(self.algo)
        values = {field.name: getattr(self, field.name) for field in fields(options_class)}
        return options_class(**values)


def _with_readers(name: str, setting: Setting) -> Setting:
    """The setting with its `only_for` filled in."""
    if setting.only_with is None:
        readers = [algo for algo in ALGOS if name in _OPTIONS[algo]]
    else:
        readers = [algo for algo in ALGOS if algorithms.described(algo).reads == setting.only_with]
    return replace(setting, only_for=tuple(readers))


SETTINGS = {name: _with_readers(name, setting) for name, setting in declared_in(Settings).items()}


def marked(marks: Mark) -> tuple[str, ...]:
    """The names of the settings that carry any of these marks, in the order of `SETTINGS`."""
    return tuple(name for name, setting in SETTINGS.items() if setting.marks & marks)


def is_read_by(name: str, algo: str) -> bool:
    """Whether an algorithm reads a setting. A user's that has not been loaded may read any."""
    setting = SETTINGS[name]
    description = algorithms.description(algo)
    if description is None or not setting.only_for:
        return True
    return description.reads == setting.only_with or name in description.flags


def agent_code(settings: Settings) -> dict[str, str]:
    """The names of a user's algorithm and networks, by their settings."""
    built_in = [("algo", algo) for algo in ALGOS]
    values = {name: getattr(settings, name) for name in marked(Mark.AGENT_CODE)}
    return {
        name: value for name, value in values.items() if value and (name, value) not in built_in
    }


# Those that alter the experiment come last, as `headrace resume --help` lists them.
CHANGEABLE = tuple(
    sorted(marked(Mark.CHANGEABLE), key=lambda name: Mark.CHANGE_NOTED in SETTINGS[name].marks)
)
