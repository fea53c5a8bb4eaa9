"""The keywords of a walking task. Each goes over a guess, and None leaves the guess."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.config import loader
from headrace.config.keywords import flattened
from headrace.config.kinds import Choice, Kind, Real, Switch, Text
from headrace.core.errors import BadInput, suggestion

PerJoint = float | dict[str, float]  # one for all, or by the glob patterns of joints' names

AXES = ("x", "y", "z", "-x", "-y", "-z")
TERRAINS = ("flat", "rough")
_ORIGIN = "env: "  # how each message starts


class Unfit(BadInput):
    """A model or a keyword that no walking task can be made from."""

    def __str__(self) -> str:
        return _ORIGIN + super().__str__()


@dataclass(frozen=True)
class Options:
    """docs/walking.md says what each one means."""

    trunk: str | None = None
    feet: list[str] | None = None
    forward: str | None = None
    pose: str | dict[str, float] | None = None
    joints: list[str] | None = None
    stiffness: PerJoint | None = None
    damping: PerJoint | None = None
    max_torque: PerJoint | None = None
    action_scale: PerJoint | None = None
    control_period: float | None = None
    gait_period: float | None = None
    top_speed: float | None = None
    top_turn: float | None = None
    mirror: bool = True
    terrain: str = "flat"
    randomize: float = 1.0
    noise: float = 1.0
    pushes: float = 1.0
    weights: dict[str, float] = field(default_factory=dict)

    @classmethod
    def parse(cls, keywords: Mapping[str, Any]) -> "Options":
        """Takes `weights.slip=0` and `weights={slip=0}` alike."""
        known = [each.name for each in fields(cls)]
        values: dict[str, Any] = {}
        for path, value in flattened(keywords).items():
            name, _, key = path.partition(".")
            if name not in known:
                hint = suggestion(name, known) or f" It takes {', '.join(known)}."
                raise Unfit(f"a walking task has no keyword {name!r}.{hint}")
            if value is None:
                continue
            if name == "weights" and not key:
                raise Unfit("weights is a table. Give a term's as weights.NAME=0.5.")
            if not key:
                values[name] = loader.parse(name, value, _KINDS[name], _ORIGIN)
            elif name not in _TABLES:
                raise Unfit(f"{name} takes one value, and no table.")
            else:
                table = values.get(name, {})
                table = table if isinstance(table, dict) else {"*": table}
                values[name] = table | {key: loader.parse(path, value, _TABLES[name], _ORIGIN)}
        return cls(**values)


class _Names:
    """A list of names, or one text with commas or spaces between them."""

    placeholder = "NAME,NAME"

    def parse(self, value: Any) -> list[str]:
        names = value.replace(",", " ").split() if isinstance(value, str) else value
        if not (isinstance(names, list | tuple) and names):
            raise ValueError("Give a list of names.")
        return [str(each) for each in names]


_POSITIVE = Real(0, above_low=True)
_PER_JOINT: dict[str, Kind] = {
    "stiffness": _POSITIVE,
    "damping": Real(0),
    "max_torque": _POSITIVE,
    "action_scale": _POSITIVE,
}
_TABLES = _PER_JOINT | {"pose": Real(), "weights": Real()}  # the kind of each one's values
_KINDS: dict[str, Kind] = _PER_JOINT | {
    "trunk": Text("NAME"),
    "feet": _Names(),
    "forward": Choice(AXES),
    "pose": Text("KEYFRAME"),
    "joints": _Names(),
    "control_period": Real(0, 0.1, above_low=True),
    "gait_period": _POSITIVE,
    "top_speed": _POSITIVE,
    "top_turn": _POSITIVE,
    "mirror": Switch(),
    "terrain": Choice(TERRAINS),
    "randomize": Real(0, 2),
    "noise": Real(0),
    "pushes": Real(0),
}


def matching(keyword: str, pattern: str, names: list[str], kind: str) -> list[int]:
    """The indices of the names that are `pattern`, or that match it as a glob."""
    found = [index for index, name in enumerate(names) if name == pattern]
    found = found or [index for index, name in enumerate(names) if fnmatchcase(name, pattern)]
    if not found:
        nearest = get_close_matches(pattern, [name for name in names if name], n=4, cutoff=0.2)
        hint = f" The nearest names are {', '.join(nearest)}." if nearest else ""
        raise Unfit(f"{keyword}: the robot has no {kind} called {pattern!r}.{hint}")
    return found


def by_joint(
    keyword: str, options: Options, joints: list[str], guesses: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Each joint's guess, unless the keyword gives it a value. A later pattern wins."""
    given = getattr(options, keyword)
    values = guesses.astype(np.float64)
    if isinstance(given, dict):
        for pattern, value in given.items():
            values[matching(keyword, pattern, joints, "joint with a motor")] = value
    elif given is not None:
        values[:] = given
    return values
