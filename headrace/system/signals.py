"""Turns Ctrl-C and SIGTERM into a request to stop."""

import signal
import threading
from types import FrameType
from typing import Any


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.number = number


class Signals:
    """The first signal is noted, so that the run can be saved. A second interrupts at once."""

    def __init__(self) -> None:
        self.number: int | None = None
        self.is_urgent = False  # a second has come
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "Signals":
        if threading.current_thread() is threading.main_thread():
            numbers = (signal.SIGINT, signal.SIGTERM)
            self._previous = {number: signal.signal(number, self._note) for number in numbers}
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        """A signal that nobody has acted on is not lost."""
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        if failure is None:
            self.raise_if_noted()

    def _note(self, number: int, frame: FrameType | None) -> None:
        self.is_urgent = self.number is not None
        self.raise_if_noted()
        self.number = number

    def raise_if_noted(self) -> None:
        if self.number is not None:
            raise Interrupted(self.number)
