"""Maps a Gymnasium env's spaces to a policy's, and refuses spaces that cannot be trained.

Gymnasium is optional, so it is imported only once an env of its kind exists.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from headrace.core.errors import BadInput
from headrace.envs.api import MAX_MAGNITUDE
from headrace.policies.spaces import STATE, action_to_choice

if TYPE_CHECKING:
    from gymnasium import Space


class Actions:
    """A `Discrete` or a bounded `Box`, which a policy sees as a vector in [-1, 1].

    `owner` names the env in a refusal.
    """

    def __init__(self, space: "Space", owner: str) -> None:
        from gymnasium import spaces

        self.space: Any = space
        self.choices: int | None = None
        self.shape: tuple[int, ...] | None = None  # of a Box that is not a vector
        if isinstance(space, spaces.Discrete):
            self.choices = int(space.n)
            self.low = np.array([int(space.start)])
            self.high = self.low + self.choices - 1
        elif isinstance(space, spaces.Box) and space.dtype.kind == "f" and space.low.size:
            self.low = space.low.ravel()
            self.high = space.high.ravel()
            self._require_bounds(owner)
            if len(space.shape) != 1:
                self.shape = space.shape
        else:
            raise BadInput(
                f"env: the action space {space} cannot be trained. Give {owner} an action_space "
                "that is Discrete, or a Box of one or more floats with finite bounds. "
                "gymnasium.wrappers.TransformAction can convert its actions."
            )

    def for_env(self, actions: NDArray[np.floating]) -> list[int] | NDArray[np.floating]:
        """Scales a batch of vectors in [-1, 1] to what the env's `step` takes."""
        if self.choices:
            return (self.space.start + action_to_choice(actions[:, 0], self.choices)).tolist()
        scaled = self.low + (actions + 1) / 2 * (self.high - self.low)
        clipped = np.clip(scaled, self.low, self.high).astype(self.space.dtype)
        return clipped.reshape(len(actions), *self.space.shape)

    def _require_bounds(self, owner: str) -> None:
        """A huge bound, such as the largest float, is another way to write an infinite one."""
        largest = min(MAX_MAGNITUDE, float(np.finfo(self.space.dtype).max) / 2)
        if not float(np.abs([self.low, self.high]).max()) < largest:
            raise BadInput(
                f"env: the action space {self.space} cannot be trained, since actions are scaled "
                f"to its bounds, and these are infinite or huge. Give {owner} an action_space "
                "with the finite bounds that its actions really have. If "
                "gymnasium.wrappers.ClipAction took them away, leave it out."
            )


class ObsPart(NamedTuple):
    """One array of an observation."""

    key: str  # in Headrace's flat observation
    path: tuple[Any, ...]  # the keys and indices that lead to it in the env's own
    shape: tuple[int, ...]
    dtype: str

    @property
    def field(self) -> str:
        """How the env's author would write it."""
        return _field(self.path)


def obs_parts(space: "Space", owner: str) -> list[ObsPart]:
    """The arrays of an observation space, sorted by key. `owner` names the env in a refusal."""
    from gymnasium import spaces

    parts = []
    for path, leaf in _leaves(space, ()):
        if not isinstance(leaf, spaces.Box | spaces.MultiBinary):
            raise BadInput(
                f"env: {_field(path)} in the observation space of {owner} is {leaf}, and not a "
                "Box. Wrap the env in gymnasium.wrappers.FlattenObservation, or leave that part "
                "out with FilterObservation."
            )
        key = "/".join(map(str, path)) or STATE
        parts.append(ObsPart(key, path, leaf.shape, np.dtype(leaf.dtype).name))
    return sorted(parts, key=lambda part: part.key)


def _leaves(space: "Space", path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], "Space"]]:
    from gymnasium import spaces

    if isinstance(space, spaces.Dict):
        for key, child in space.spaces.items():
            yield from _leaves(child, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, child in enumerate(space.spaces):
            yield from _leaves(child, (*path, index))
    else:
        yield path, space


def _field(path: tuple[Any, ...]) -> str:
    return "obs" + "".join(f"[{step!r}]" for step in path)
