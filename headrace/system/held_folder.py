"""A path that keeps leading to the same folder when that folder is renamed or moved."""

import os
import weakref
from contextlib import suppress
from pathlib import Path

_DELETED = " (deleted)"  # how Linux marks the target of a link in /proc


class HeldFolder:
    """Holds a folder open. `path` leads to it, for other processes too, while this object lives.

    That takes Linux's /proc. Without it, `path` is the folder's first name.
    """

    def __init__(self, folder: Path) -> None:
        self.path = folder
        self._first_path = folder
        self._first_target = ""
        self._descriptor: int | None = None
        with suppress(OSError):
            process = Path("/proc/self").resolve(strict=True)
            descriptor = os.open(folder, os.O_RDONLY)
            weakref.finalize(self, os.close, descriptor)
            link = process / "fd" / str(descriptor)
            self._first_target = os.readlink(link)
            self._descriptor = descriptor
            self.path = link

    def current_path(self) -> Path:
        """The path to show: as it was given, unless the folder has moved. This reads no disk."""
        if self._descriptor is None:
            return self._first_path
        target = os.readlink(self.path)
        if target == self._first_target or target.endswith(_DELETED):
            return self._first_path
        return Path(target)

    def close(self) -> None:
        """Lets go of the folder, so that `path` leads nowhere.

        The descriptor's number stays taken, or a thread that still uses `path` might reach
        whichever folder is opened next.
        """
        if self._descriptor is None:
            return
        self._first_path = self.current_path()
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), self._descriptor, inheritable=False)
        self._descriptor = None
