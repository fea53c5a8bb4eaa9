"""The shapes of what flows between the parts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

Obs = dict[str, Any]  # always a dict inside; an env's plain array goes under STATE
STATE = "state"


@dataclass(frozen=True)
class EnvSpec:
    obs: dict[str, tuple[int, ...]]
    plain_obs: bool  # the env gives an array, not a dict
    action_size: int
    backend: str | None
    control_period: float | None  # seconds between policy decisions
    metrics: tuple[str, ...] = ()
    action_bounds: tuple[tuple[float, ...], tuple[float, ...]] | None = None  # if not -1 and 1
    choices: int | None = None  # for one discrete action, whose bounds are its first and last


def choice_to_action(choice: Any, choices: int) -> Any:
    """Inside, a discrete action is the middle of its choice's equal part of [-1, 1]."""
    return (2 * choice + 1) / choices - 1


def action_to_choice(action: Any, choices: int) -> Any:
    return ((action + 1) / 2 * choices).astype("int32").clip(0, choices - 1)


class Field(NamedTuple):
    name: str
    shape: tuple[int, ...] = ()
    dtype: str = "float32"  # any 32-bit type


@dataclass(frozen=True)
class RowLayout:
    """Named fields packed side by side, so that a row is one run of 32-bit words."""

    fields: tuple[Field, ...]

    @property
    def width(self) -> int:
        return sum(math.prod(field.shape) for field in self.fields)

    @property
    def row_bytes(self) -> int:
        return 4 * self.width

    @property
    def offsets(self) -> dict[str, int]:
        """The word at which each field starts."""
        sizes = (math.prod(field.shape) for field in self.fields)
        starts = accumulate(sizes, initial=0)
        return {field.name: start for field, start in zip(self.fields, starts, strict=False)}

    def unpack(self, rows: Any) -> dict[str, Any]:
        """The fields of [..., width] rows, in NumPy (as views) or JAX."""
        columns, start = {}, 0
        for name, shape, dtype in self.fields:
            end = start + math.prod(shape)
            columns[name] = rows[..., start:end].view(dtype).reshape(rows.shape[:-1] + shape)
            start = end
        return columns


def transition_layout(spec: EnvSpec, extra_fields: tuple[Field, ...] = ()) -> RowLayout:
    """`reward + discount * value(next_obs)` is a row's target. `discount` is 0 on termination."""
    return RowLayout(
        (
            *(Field(f"obs/{key}", shape) for key, shape in spec.obs.items()),
            *(Field(f"next_obs/{key}", shape) for key, shape in spec.obs.items()),
            Field("action", (spec.action_size,)),
            Field("reward"),
            Field("discount"),
            Field("truncated", dtype="int32"),
            *extra_fields,
        )
    )


def trajectory_layout(spec: EnvSpec, extra_fields: tuple[Field, ...] = ()) -> RowLayout:
    """One step a row. A bad step keeps its place, as a row of zeros that is not `valid`."""
    return transition_layout(spec, (*extra_fields, Field("version", dtype="int32"), Field("valid")))


def observation(columns: Mapping[str, Any], side: str = "obs") -> Obs:
    """The `obs` or `next_obs` dict of unpacked rows."""
    start = f"{side}/"
    return {name.removeprefix(start): x for name, x in columns.items() if name.startswith(start)}
