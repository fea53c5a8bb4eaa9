"""Clocks for roles: one that books time to activities, and one that leaves out sleep."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

Clock = Callable[[], float]  # gives seconds, as `time.monotonic` does

_LONGEST_GAP_SECONDS = 3.0


class Stopwatch[ActivityT]:
    """Books every moment to one activity. A lock lets any thread switch it or read it."""

    def __init__(self, activity: ActivityT, clock: Clock = monotonic) -> None:
        self.activity = activity
        self._clock = clock
        self._since = clock()
        self._totals: dict[ActivityT, float] = defaultdict(float)
        self._lock = threading.Lock()

    def switch(self, activity: ActivityT) -> None:
        with self._lock:
            now = self._clock()
            self._totals[self.activity] += now - self._since
            self.activity = activity
            self._since = now

    @contextmanager
    def during(self, activity: ActivityT) -> Iterator[None]:
        """Switch to `activity` for the block, and then back."""
        before = self.activity
        self.switch(activity)
        try:
            yield
        finally:
            self.switch(before)

    def totals(self) -> dict[ActivityT, float]:
        """The seconds spent in each activity so far, the present one included."""
        with self._lock:
            running = self._totals[self.activity] + self._clock() - self._since
            return self._totals | {self.activity: running}


class WakingClock:
    """A clock that leaves out time in which this process was stopped or the machine slept.

    It counts at most `longest_gap` seconds between two readings, so it must be read more often
    than that. A lock lets any thread read it.
    """

    def __init__(self, longest_gap: float = _LONGEST_GAP_SECONDS, clock: Clock = monotonic) -> None:
        self._longest_gap = longest_gap
        self._clock = clock
        self._seconds = 0.0
        self._read_at = clock()
        self._lock = threading.Lock()

    def now(self) -> float:
        """The waking seconds since this clock was made."""
        with self._lock:
            read_at = self._clock()
            self._seconds += min(read_at - self._read_at, self._longest_gap)
            self._read_at = read_at
            return self._seconds
