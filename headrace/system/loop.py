"""A thread that calls a bounded `step` function again and again."""

import threading
from collections.abc import Callable

_IDLE_SECONDS = 0.1  # deadlines are noticed this often even if nothing wakes the loop


class Loop:
    """Calls `step` until it raises or `stop` is called, and sleeps whenever it returns False.

    The loop's own thread calls `step`. Any thread may call the methods.
    """

    def __init__(self, step: Callable[[], bool], name: str) -> None:
        self._step = step
        self._woken = threading.Event()
        self._stopped = False
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self, *_: object) -> None:
        """End the sleep. It ignores its arguments, so that it can be a future's callback."""
        self._woken.set()

    def stop(self) -> None:
        """Let the thread end after the step that is running. This does not wait."""
        self._stopped = True
        self.wake()

    def raise_if_failed(self) -> None:
        if self._error is not None:
            raise self._error

    def _run(self) -> None:
        try:
            while not self._stopped:
                self._woken.clear()
                if not self._step():
                    self._woken.wait(_IDLE_SECONDS)
        except BaseException as error:
            self._error = error
