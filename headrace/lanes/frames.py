"""Lane layout: a batch as 32-bit words, [group, slot, lane]. Row `r` is lane `r % width`."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.int32]


class Leaf(NamedTuple):
    """One array of one row."""

    shape: tuple[int, ...]
    dtype: str

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def slot_count(leaves: Sequence[Leaf]) -> int:
    return sum(leaf.size for leaf in leaves)


def allocate(*shape: int) -> Words:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    raw = np.zeros(size + 16, np.int32)
    start = -raw.ctypes.data % 64 // 4
    return raw[start : start + size].reshape(shape)


def to_words(leaves: Sequence[Leaf], arrays: Sequence[Any], rows: int) -> Words:
    """Arrays with a leading axis of `rows`, side by side as [row, slot]."""
    words = np.empty((rows, slot_count(leaves)), np.int32)
    start = 0
    for leaf, array in zip(leaves, arrays, strict=True):
        flat = np.asarray(array, leaf.dtype).reshape(rows, leaf.size)
        flat = flat.view(np.int32) if flat.itemsize == 4 else flat.astype(np.int32)
        words[:, start : start + leaf.size] = -flat if leaf.dtype == "bool" else flat
        start += leaf.size
    return words


def from_words(leaves: Sequence[Leaf], words: Words) -> list[NDArray[Any]]:
    """The inverse of `to_words`, for any leading axes."""
    arrays, start = [], 0
    for leaf in leaves:
        flat = words[..., start : start + leaf.size]
        is_word = np.dtype(leaf.dtype).itemsize == 4
        flat = flat.view(leaf.dtype) if is_word else flat.astype(leaf.dtype)
        arrays.append(flat.reshape(words.shape[:-1] + leaf.shape))
        start += leaf.size
    return arrays


def to_lanes(words: Words, width: int) -> Words:
    """[row, slot] to frames. Spare lanes copy the last row, so that they loop no longer than it."""
    rows, slots = words.shape
    groups = -(-rows // width)
    if rows % width:
        words = np.concatenate([words, np.repeat(words[-1:], groups * width - rows, axis=0)])
    frames = allocate(groups, slots, width)
    frames[:] = words.reshape(groups, width, slots).transpose(0, 2, 1)
    return frames


def from_lanes(frames: Words, rows: int) -> Words:
    """Frames to a new [row, slot] array."""
    groups, slots, width = frames.shape
    return frames.transpose(0, 2, 1).copy().reshape(groups * width, slots)[:rows]
