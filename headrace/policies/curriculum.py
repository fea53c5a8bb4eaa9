"""The form in which an env's curriculum passes between roles: one vector of numbers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Stage = NDArray[np.float64]  # a curriculum's numbers at one time, leaf after leaf

_MOST_LOGGED_ELEMENTS = 32  # a longer array is logged as its mean


@dataclass(frozen=True)
class CurriculumSpec:
    """Names the numbers of a curriculum, for the roles that do not load the env."""

    shapes: dict[str, tuple[int, ...]]  # of each leaf, by its path
    initial: tuple[float, ...]

    @property
    def initial_stage(self) -> Stage:
        return np.array(self.initial)

    def arrays(self, stage: Stage) -> dict[str, NDArray[np.float64]]:
        """A copy of each leaf, by its path."""
        arrays = {}
        start = 0
        for name, shape in self.shapes.items():
            end = start + math.prod(shape)
            arrays[name] = stage[start:end].reshape(shape).copy()
            start = end
        return arrays

    def restored(self, saved: Mapping[str, NDArray[Any]]) -> Stage:
        """The inverse of `arrays`. A leaf that is new, or has a new shape, starts afresh."""
        arrays = self.arrays(self.initial_stage)
        for name, shape in self.shapes.items():
            if name in saved and saved[name].shape == shape:
                arrays[name] = saved[name]
        return np.concatenate([array.ravel() for array in arrays.values()])

    def numbers(self, stage: Stage) -> dict[str, float]:
        """The numbers to log. An element's name is its array's, and then its index."""
        numbers = {}
        for name, array in self.arrays(stage).items():
            if array.size == 1:
                numbers[name] = array.item()
            elif array.size > _MOST_LOGGED_ELEMENTS:
                numbers[f"{name}/mean"] = float(array.mean())
            else:
                for index, value in np.ndenumerate(array):
                    numbers["/".join([name, *map(str, index)])] = float(value)
        return numbers


def initial_numbers(spec: CurriculumSpec | None) -> dict[str, float] | None:
    """The stage that evaluations play, by name. None for an env with no curriculum."""
    return spec.numbers(spec.initial_stage) if spec else None


def stage_in_words(numbers: Mapping[str, float]) -> str:
    return ", ".join(f"{name}={value:g}" for name, value in numbers.items())
