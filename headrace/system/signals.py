"""Turns Ctrl-C, SIGTERM and SIGHUP into a request to stop."""

import signal
import threading
from collections.abc import Callable
from types import FrameType

_Handler = Callable[[int, FrameType | None], object] | int | None  # as `signal.signal` returns it


class Interrupted(KeyboardInterrupt):
    """The run was stopped by the signal `number`."""

    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.number = number


class Signals:
    """Notes the first signal in its block, so the run can be saved. A later Ctrl-C raises.

    Other repeats change nothing: `timeout`, or a terminal that closes, sends its signal twice.
    Python runs handlers on the main thread alone, so a block on another thread sees no signal.
    """

    def __init__(self) -> None:
        self.number: int | None = None  # of the first signal
        self.is_urgent = False  # Ctrl-C has followed it
        self._previous: dict[int, _Handler] = {}

    def __enter__(self) -> "Signals":
        if threading.current_thread() is threading.main_thread():
            for number in _stop_signals():
                self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        """Put the earlier handlers back, and raise for a signal that nobody has acted on."""
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        if error_type is None:
            self.raise_if_noted()

    def _note(self, number: int, frame: FrameType | None) -> None:
        if self.number is None:
            self.number = number
        elif number == signal.SIGINT:
            self.is_urgent = True
            self.raise_if_noted()

    def raise_if_noted(self) -> None:
        """Raise `Interrupted` if a signal has come."""
        if self.number is not None:
            raise Interrupted(self.number)


def _stop_signals() -> list[signal.Signals]:
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:  # as under `nohup`
        return [signal.SIGINT, signal.SIGTERM]
    return [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
