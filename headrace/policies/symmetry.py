"""An env's left-right symmetry, as what its `mirror` does to each number."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from headrace.policies.spaces import Array


class Reflection(NamedTuple):
    """Its own inverse, on a vector: element `i` becomes `signs[i] * x[sources[i]] + offsets[i]`."""

    sources: tuple[int, ...]
    signs: tuple[float, ...]
    offsets: tuple[float, ...]

    @classmethod
    def permuting(cls, sources: Sequence[int]) -> "Reflection":
        return cls(tuple(sources), (1.0,) * len(sources), (0.0,) * len(sources))

    def __call__(self, x: Array) -> Array:
        """Reflects the last axis of a NumPy or JAX array."""
        moved = x[..., np.array(self.sources, np.int32)]
        return moved * np.array(self.signs, np.float32) + np.array(self.offsets, np.float32)

    @property
    def linear(self) -> "Reflection":
        """What it does to a difference, and so to an observation that has been centred."""
        return self._replace(offsets=(0.0,) * len(self.sources))

    @property
    def unsigned(self) -> "Reflection":
        """What it does to a spread."""
        return Reflection.permuting(self.sources)

    def followed_by(self, other: "Reflection") -> "Reflection":
        """The reflection of a vector that has this one's elements, and then the other's."""
        shifted = tuple(len(self.sources) + source for source in other.sources)
        return Reflection(
            self.sources + shifted, self.signs + other.signs, self.offsets + other.offsets
        )

    def restricted_to(self, elements: Sequence[int]) -> "Reflection | None":
        """The reflection of these elements, in this order. None if it takes from any other."""
        position = {element: index for index, element in enumerate(elements)}
        if any(self.sources[element] not in position for element in elements):
            return None
        return Reflection(
            tuple(position[self.sources[element]] for element in elements),
            tuple(self.signs[element] for element in elements),
            tuple(self.offsets[element] for element in elements),
        )


class Symmetry(NamedTuple):
    """What an env's `mirror` does."""

    obs: Reflection  # of all its observations, flattened and joined in the order of `EnvSpec.obs`
    action: Reflection
