"""Rough ground: a table of heights, read under each foot in training, and solid in C MuJoCo."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from numpy.typing import NDArray

from headrace.envs.walking.model.scene import add_ground

_SIDE = 256  # points
# In leg lengths.
_CELL = 0.8
_HIGHEST = 0.15


@dataclass(frozen=True)
class Terrain:
    """A square about the origin. Each cell is two triangles, as in MuJoCo's height fields."""

    heights: NDArray[np.float32]  # [y, x], above the floor
    cell: float

    @classmethod
    def rough(cls, leg_length: float) -> "Terrain":
        heights = np.random.default_rng(0).uniform(0, _HIGHEST * leg_length, (_SIDE, _SIDE))
        heights[[0, -1]] = 0  # the edges meet the floor
        heights[:, [0, -1]] = 0
        return cls(heights.astype(np.float32), _CELL * leg_length)

    @property
    def radius(self) -> float:
        return self.cell * (_SIDE - 1) / 2

    def under(self, points: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The heights [n] and the slopes [n, 2] at the x and y of [n, 3] points."""
        in_cells = ((points[:, :2] + self.radius) / self.cell).clip(0, _SIDE - 1.001)
        column, row = in_cells.astype(jnp.int32).T
        x, y = (in_cells % 1).T
        table = jnp.asarray(self.heights)
        first = table[row, column]
        last = table[row + 1, column + 1]
        is_lower = x > y
        middle = table[row + ~is_lower, column + is_lower]
        along_x = jnp.where(is_lower, middle - first, last - middle)
        along_y = jnp.where(is_lower, last - middle, middle - first)
        return first + x * along_x + y * along_y, jnp.stack([along_x, along_y], 1) / self.cell

    def add_to(self, spec: mujoco.MjSpec, floor_height: float) -> None:
        name = "headrace_terrain"
        size = [self.radius, self.radius, self.heights.max(), self.cell]
        spec.add_hfield(name=name, nrow=_SIDE, ncol=_SIDE, size=size, userdata=self.heights.ravel())
        ground = add_ground(spec, name)
        ground.type = mujoco.mjtGeom.mjGEOM_HFIELD
        ground.hfieldname = name
        ground.pos = [0, 0, floor_height]
