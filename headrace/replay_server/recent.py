"""Remembers the ids of the latest chunks, so that a retried chunk is not stored twice."""

from collections import OrderedDict
from collections.abc import Hashable

_REMEMBERED = 65_536


class RecentIds:
    """A set of bounded size, which forgets its oldest id first."""

    def __init__(self) -> None:
        self._ids: OrderedDict[Hashable, None] = OrderedDict()

    def add(self, chunk_id: Hashable) -> bool:
        """Remember this id, and return whether it is new."""
        if chunk_id in self._ids:
            return False
        self._ids[chunk_id] = None
        if len(self._ids) > _REMEMBERED:
            self._ids.popitem(last=False)
        return True
