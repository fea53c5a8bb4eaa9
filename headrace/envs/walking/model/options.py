"""The keywords of a walking task. Each goes over a guess, and None leaves the guess."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.config.keywords import flattened
from headrace.core.errors import BadInput, suggestion

PerJoint = float | dict[str, float]  # one for all, or by the glob patterns of joints' names

AXES = ("x", "y", "z", "-x", "-y", "-z")
TERRAINS = ("flat", "rough")


class Unfit(BadInput):
    """A model or a keyword that no walking task can be made from."""

    def __str__(self) -> str:
        return f"env: {super().__str__()}"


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
            if not key:
                values[name] = _checked(name, value)
            elif name not in _TABLES:
                raise Unfit(f"{name} takes one value, and no table.")
            else:
                table = values.get(name, {})
                table = table if isinstance(table, dict) else {"*": table}
                values[name] = table | {key: _number(path, value, _TABLES[name])}
        return cls(**values)


_POSITIVE = math.ulp(0)
# The least value of each.
_NUMBERS = {
    "stiffness": _POSITIVE,
    "damping": 0.0,
    "max_torque": _POSITIVE,
    "action_scale": _POSITIVE,
    "control_period": _POSITIVE,
    "gait_period": _POSITIVE,
    "top_speed": _POSITIVE,
    "top_turn": _POSITIVE,
    "randomize": 0.0,
    "noise": 0.0,
    "pushes": 0.0,
}
_TABLES = {
    "stiffness": _POSITIVE,
    "damping": 0.0,
    "max_torque": _POSITIVE,
    "action_scale": _POSITIVE,
    "pose": -math.inf,
    "weights": -math.inf,
}
_MOST = {"control_period": 0.1, "randomize": 2.0}
_CHOICES = {"forward": AXES, "terrain": TERRAINS}


def _checked(name: str, value: Any) -> Any:
    if name in _NUMBERS:
        return _number(name, value, _NUMBERS[name])
    if name in _CHOICES:
        if value not in _CHOICES[name]:
            raise Unfit(f"{name} is one of {', '.join(_CHOICES[name])}, not {value!r}.")
    elif name in ("feet", "joints"):
        names = value.replace(",", " ").split() if isinstance(value, str) else value
        if not (isinstance(names, list | tuple) and names):
            raise Unfit(f"{name} is a list of names, not {value!r}.")
        return [str(each) for each in names]
    elif name == "mirror":
        if not isinstance(value, bool):
            raise Unfit(f"mirror is true or false, not {value!r}.")
    elif name == "weights":
        raise Unfit("weights is a table. Give a term's as weights.NAME=0.5.")
    elif not isinstance(value, str):
        raise Unfit(f"{name} is a name, not {value!r}.")
    return value


def _number(name: str, value: Any, least: float) -> float:
    most = _MOST.get(name, math.inf)
    if isinstance(value, int | float) and math.isfinite(value) and least <= value <= most:
        return float(value)
    bounds = {_POSITIVE: " above 0", 0.0: ", 0 or more"}.get(least, "")
    if math.isfinite(most):
        bounds += f" and at most {most:g}"
    raise Unfit(f"{name} is a number{bounds}, not {value!r}.")


def matching(keyword: str, pattern: str, names: list[str], kind: str) -> list[int]:
    """The indices of the names that are `pattern`, or that match it as a glob."""
    found = [index for index, name in enumerate(names) if name == pattern]
    found = found or [index for index, name in enumerate(names) if fnmatchcase(name, pattern)]
    if not found:
        nearest = get_close_matches(pattern, [name for name in names if name], n=4, cutoff=0.2)
        hint = f" The nearest names are {', '.join(nearest)}." if nearest else ""
        raise Unfit(f"{keyword}: the robot has no {kind} called {pattern!r}.{hint}")
    return found


def by_joint(keyword: str, given: PerJoint | None, joints: list[str]) -> NDArray[np.float64]:
    """A value for each joint, or NaN where none was given. A later pattern wins."""
    values = np.full(len(joints), np.nan)
    if isinstance(given, dict):
        for pattern, value in given.items():
            values[matching(keyword, pattern, joints, "joint with a motor")] = value
    elif given is not None:
        values[:] = given
    return values
