"""Checks the arguments of a vector env's `reset` and `step`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space
from numpy.typing import ArrayLike, NDArray

Flags = NDArray[np.bool_]
Info = dict[str, Any]
Seed = int | Sequence[int | None] | None  # a sequence has one for each env

RESET_MASK = "reset_mask"  # the option that resets only some envs


def action_batch(actions: ArrayLike, space: Space, has_started: bool) -> NDArray[np.float64]:
    """The actions of one step, as an array with the shape of the batched action space."""
    if not has_started:
        raise RuntimeError("call reset before step")
    batch = np.asarray(actions, np.float64)
    if batch.shape != space.shape:
        raise ValueError(f"actions have shape {batch.shape}, not {space.shape}")
    return batch


def reset_mask(options: Info | None, count: int, has_started: bool) -> Flags:
    """Which of `count` envs a call of `reset` with these options is for."""
    if not options or RESET_MASK not in options:
        return np.ones(count, bool)
    mask = options[RESET_MASK]
    if not (isinstance(mask, np.ndarray) and mask.dtype == bool):
        raise TypeError(f"{RESET_MASK} must be a NumPy array of bools, not {mask!r}")
    if mask.shape != (count,) or not mask.any():
        raise ValueError(f"{RESET_MASK} must have shape ({count},) and a True in it, not {mask!r}")
    if not (has_started or mask.all()):
        raise RuntimeError(f"reset every env once, before a {RESET_MASK} leaves any out")
    return mask
