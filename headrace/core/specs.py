"""The layout of replay's rows, and the shapes in which they reach the learner."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from headrace.policies.spaces import EnvSpec, Obs


class Field(NamedTuple):
    """One named array in a row."""

    name: str
    shape: tuple[int, ...] = ()
    dtype: str = "float32"  # any 32-bit type

    @property
    def words(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class RowLayout:
    """Packs named fields side by side, so that a row is one run of 32-bit words."""

    fields: tuple[Field, ...]

    @property
    def width(self) -> int:
        """The number of words in a row."""
        return sum(field.words for field in self.fields)

    @property
    def row_bytes(self) -> int:
        return 4 * self.width

    @property
    def offsets(self) -> dict[str, int]:
        """The word at which each field starts."""
        offsets = {}
        start = 0
        for field in self.fields:
            offsets[field.name] = start
            start += field.words
        return offsets

    def unpack(self, rows: Any) -> dict[str, Any]:
        """Split [..., width] rows into their fields. NumPy gives views; JAX arrays work too."""
        columns = {}
        start = 0
        for name, shape, dtype in self.fields:
            end = start + math.prod(shape)
            columns[name] = rows[..., start:end].view(dtype).reshape(rows.shape[:-1] + shape)
            start = end
        return columns


def transition_layout(spec: EnvSpec, extra_fields: tuple[Field, ...] = ()) -> RowLayout:
    """The layout of an n-step transition.

    A row's target is `reward + discount * value(next_obs)`. `discount` is 0 on termination.
    """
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
    """The layout of one step of a trajectory.

    `version` names the weights that acted. A bad step keeps its place, as a row of zeros that is
    not `valid`.
    """
    return transition_layout(spec, (*extra_fields, Field("version", dtype="int32"), Field("valid")))


def observation(columns: Mapping[str, Any], side: str = "obs") -> Obs:
    """Gather the `obs` or `next_obs` dict from unpacked rows."""
    prefix = f"{side}/"
    return {
        name.removeprefix(prefix): column
        for name, column in columns.items()
        if name.startswith(prefix)
    }


@dataclass(frozen=True)
class RowFormat:
    """Tells a collector how to write rows that the chunk builder can finish without a copy.

    Step `t` goes in row `prefix_steps + t`, and its next observation in row `t`. With a prefix
    of `n - 1`, that is the row whose n-step window ends there.
    """

    make_layout: Callable[[EnvSpec, tuple[Field, ...]], RowLayout] = transition_layout
    prefix_steps: int = 0


@dataclass(frozen=True)
class BlockSpec:
    """The shapes of a `DeviceBatch`, which the learner's update is compiled for."""

    block_updates: int  # K
    batch_size: int  # B
    row_axes: tuple[int, int]  # [K, B] for transitions, [T, N] for trajectories
    has_weights: bool = False
    has_order: bool = False


def devices_sharing(batch_size: int, devices: int) -> int:
    """The most of this many devices that can share a batch equally."""
    return max(count for count in range(1, devices + 1) if batch_size % count == 0)
