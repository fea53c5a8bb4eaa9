"""How a setting is declared: its default, its kind of value, its help text and its marks."""

import dataclasses
from collections.abc import Container
from dataclasses import dataclass
from enum import Flag, StrEnum, auto
from typing import Any, Self

from headrace.config.kinds import Kind, Real
from headrace.core.agent import Reads

_METADATA_KEY = "setting"


class Group(StrEnum):
    """The heading that a setting is listed under, in `--help` and in docs/settings.md."""

    TASK = "task"
    RUN = "run"
    PLACEMENT = "placement"
    SAFETY = "safety"
    DATA = "data"
    AGENT = "agent"
    EXTENDING = "extending"


class Mark(Flag):
    """What a setting implies. `settings.marked` lists the settings that carry a mark."""

    NONE = 0
    CHANGEABLE = auto()  # a resumed run may be given another value
    CHANGE_NOTED = auto()  # such a change alters the experiment, so the run's log notes it
    START_ONLY = auto()  # says where the run is or what it starts from; resuming never compares it
    LIMIT = auto()  # the run ends when it is reached
    NAMES_ENV = auto()  # says which env to load
    USER_CODE = auto()  # may name a user's function that the env is made from
    AGENT_CODE = auto()  # may name a user's algorithm or network
    SHAPES_NETWORKS = auto()  # `init_from` takes it from the other run, and refuses another value
    INHERITED = auto()  # `init_from` takes it from the other run, unless it is given
    INSPECTED = auto()  # an env's inspection depends on it, so it is in that cache's key
    NOT_STORED = auto()  # left out of config.toml, so that `--config` can repeat the run elsewhere


@dataclass(frozen=True)
class Setting:
    """The description of one setting, from which its flag, key, keyword and docs are made."""

    group: Group
    default: Any
    kind: Kind
    help: str
    marks: Mark = Mark.NONE
    only_with: Reads | None = None  # it applies only to algorithms that learn from this
    only_for: tuple[
        str, ...
    ] = ()  # in `SETTINGS`, the built-in algorithms that read it, unless all do

    def as_field(self) -> Any:
        """A dataclass field that carries this description."""
        return dataclasses.field(default=self.default, metadata={_METADATA_KEY: self})


def setting(
    group: Group,
    default: Any,
    kind: Kind,
    help: str,
    marks: Mark = Mark.NONE,
    only_with: Reads | None = None,
) -> Any:
    """Declares a setting, as a field of one of the groups that make up `Settings`.

    The default is what a stored config means when it lacks the key, so it never changes. Tuned
    values go in presets.toml.
    """
    return Setting(group, default, kind, help, marks, only_with).as_field()


def option(default: Any, kind: Kind, help: str, marks: Mark = Mark.NONE) -> Any:
    """Declares a setting of one algorithm, as a field of its `AlgorithmOptions`."""
    if not isinstance(kind, Real):  # anything but a real number may change the agent's shapes
        marks |= Mark.INSPECTED
    return setting(Group.AGENT, default, kind, help, marks)


@dataclass(frozen=True)
class AlgorithmOptions:
    """The base of an algorithm's own settings: a frozen dataclass of `option` fields.

    Algorithms share an option by inheriting it from one class.
    """

    def reconciled(self, given: Container[str]) -> Self:
        """Makes the options agree with each other, or raises `BadInput`.

        `given` has the names of those that the user set, which must keep their values.
        """
        return self


def declared_in(settings_class: Any) -> dict[str, Setting]:
    """The settings of a dataclass by name, in order.

    A user's plain field is not a setting, unless it gives an inherited one another default.
    """
    declared = {}
    for base in filter(dataclasses.is_dataclass, reversed(settings_class.__mro__)):
        for field in dataclasses.fields(base):
            if _METADATA_KEY in field.metadata:
                declared[field.name] = field.metadata[_METADATA_KEY]
    return declared
