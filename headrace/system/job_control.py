"""Extends the shell's job control to processes that are outside this one's process group.

A stopped process can do nothing, and one that waits on a stopped process may not even run its
signal handlers. So a small child process does the watching.
"""

import os
import queue
import threading
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import psutil

from headrace.system.child import Child, ChildEnded, Parent

_POLL_SECONDS = 0.25
LONGEST_STOP_SECONDS = 5.0  # for which a vital follower may be stopped while its leader runs


class _Follower(NamedTuple):
    pid: int
    vital_name: str | None


class Followers:
    """Processes that are stopped, with all their descendants, for as long as this one is."""

    def __init__(self) -> None:
        self._watcher = Child(_watch, os.getpid())

    def add(self, pid: int, vital_name: str | None = None) -> None:
        """Make a process follow this one.

        Give `vital_name` if this process may block on it. If someone else then stops it for
        `LONGEST_STOP_SECONDS`, it is continued, and `take_woken` gives that name.
        """
        self._watcher.send(_Follower(pid, vital_name))

    def take_woken(self) -> str | None:
        """The name of a vital follower that had to be continued, if there is a new one."""
        with suppress(ChildEnded):
            return self._watcher.receive(timeout=0)
        return None

    def close(self) -> None:
        self._watcher.kill()


class _Watcher:
    """The child's side. It counts time in polls, so time in which it was stopped is left out."""

    def __init__(self, leader: psutil.Process) -> None:
        self._leader = leader
        self._followers: dict[psutil.Process, str | None] = {}  # with their vital names
        self._paused: set[psutil.Process] = set()
        self._polls_stopped: Counter[psutil.Process] = Counter()

    def add(self, follower: _Follower) -> None:
        with suppress(psutil.Error):
            self._followers[psutil.Process(follower.pid)] = follower.vital_name

    def poll(self) -> list[str]:
        """Bring the followers into the leader's state. Returns the vital ones that were woken."""
        if _is_stopped(self._leader):
            self._pause()
            return []
        self.resume()
        return self._wake_vital()

    def resume(self) -> None:
        while self._paused:
            with suppress(psutil.Error):
                self._paused.pop().resume()

    def _pause(self) -> None:
        for follower in self._followers.keys() - self._paused:
            with suppress(psutil.Error):
                self._suspend(follower)  # first, so that it starts no more
                for descendant in follower.children(recursive=True):
                    self._suspend(descendant)

    def _suspend(self, process: psutil.Process) -> None:
        self._paused.add(process)
        with suppress(psutil.Error):
            process.suspend()

    def _wake_vital(self) -> list[str]:
        woken = []
        for follower, name in self._followers.items():
            if name is None or not _is_stopped(follower):
                self._polls_stopped[follower] = 0
                continue
            self._polls_stopped[follower] += 1
            if self._polls_stopped[follower] * _POLL_SECONDS > LONGEST_STOP_SECONDS:
                with suppress(psutil.Error):
                    follower.resume()
                woken.append(name)
        return woken


def _is_stopped(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.status() == psutil.STATUS_STOPPED
    return False


def _watch(parent: Parent, leader_pid: int) -> None:
    """Poll until the leader has gone, and leave no follower stopped then."""
    inbox: queue.SimpleQueue[_Follower | None] = queue.SimpleQueue()

    def read() -> None:
        for follower in parent.messages():
            inbox.put(follower)
        inbox.put(None)

    threading.Thread(target=read, daemon=True).start()
    with suppress(psutil.NoSuchProcess):
        watcher = _Watcher(psutil.Process(leader_pid))
        while True:
            with suppress(queue.Empty):
                follower = inbox.get(timeout=_POLL_SECONDS)
                if follower is None:
                    break
                watcher.add(follower)
            for name in watcher.poll():
                parent.send(name)
        watcher.resume()
