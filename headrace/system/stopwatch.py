"""Where a role's time goes."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic


class Stopwatch:
    """Every moment is booked to one activity."""

    def __init__(self, activity: str) -> None:
        self._totals: dict[str, float] = defaultdict(float)
        self.activity, self._since = activity, monotonic()
        self._lock = threading.Lock()

    def switch(self, activity: str) -> None:
        with self._lock:
            now = monotonic()
            self._totals[self.activity] += now - self._since
            self.activity, self._since = activity, now

    @contextmanager
    def during(self, activity: str) -> Iterator[None]:
        before = self.activity
        self.switch(activity)
        try:
            yield
        finally:
            self.switch(before)

    def totals(self) -> dict[str, float]:
        with self._lock:
            running = self._totals[self.activity] + monotonic() - self._since
            return self._totals | {self.activity: running}


class WakingClock:
    """Leaves out time in which this process was stopped or asleep. It must be read often."""

    def __init__(self, longest_gap: float) -> None:
        self._longest_gap, self._seconds, self._read_at = longest_gap, 0.0, monotonic()
        self._lock = threading.Lock()

    def now(self) -> float:
        with self._lock:
            before, self._read_at = self._read_at, monotonic()
            self._seconds += min(self._read_at - before, self._longest_gap)
            return self._seconds
