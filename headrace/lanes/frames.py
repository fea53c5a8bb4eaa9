"""Converts batches to and from lane layout, which is the layout of a kernel's inputs and outputs.

In lane layout a batch is an array of 32-bit words, [group, slot, lane]. A group is `width` rows,
one in each lane, and row `r` is lane `r % width` of group `r // width`. A slot is one vector, which
holds one scalar of each row. A frame is all the slots of one group.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.int32]


class Leaf(NamedTuple):
    """The shape and dtype of one array of a row, without the batch axis."""

    shape: tuple[int, ...]
    dtype: str

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def slot_count(leaves: Sequence[Leaf]) -> int:
    return sum(leaf.size for leaf in leaves)


def allocate(*shape: int) -> Words:
    """Allocates zeros that are aligned to a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    raw = np.zeros(size + 16, np.int32)
    start = -raw.ctypes.data % 64 // 4
    return raw[start : start + size].reshape(shape)


def to_words(leaves: Sequence[Leaf], arrays: Sequence[Any], rows: int) -> Words:
    """Packs arrays with a leading axis of `rows` into [row, slot]. True becomes all ones."""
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
    arrays = []
    start = 0
    for leaf in leaves:
        flat = words[..., start : start + leaf.size]
        is_word = np.dtype(leaf.dtype).itemsize == 4
        flat = flat.view(leaf.dtype) if is_word else flat.astype(leaf.dtype)
        arrays.append(flat.reshape(words.shape[:-1] + leaf.shape))
        start += leaf.size
    return arrays


def to_lanes(words: Words, width: int) -> Words:
    """Converts [row, slot] to lane layout.

    Spare lanes get a copy of the last row, so that they keep no loop running longer than it does.
    """
    rows, slots = words.shape
    groups = math.ceil(rows / width)
    if rows % width:
        words = np.concatenate([words, np.repeat(words[-1:], groups * width - rows, axis=0)])
    frames = allocate(groups, slots, width)
    frames[:] = words.reshape(groups, width, slots).transpose(0, 2, 1)
    return frames


def from_lanes(frames: Words, rows: int) -> Words:
    """Converts lane layout to a new array of [row, slot]."""
    groups, slots, width = frames.shape
    return frames.transpose(0, 2, 1).copy().reshape(groups * width, slots)[:rows]
