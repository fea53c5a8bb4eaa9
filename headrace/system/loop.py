"""The thread that wraps a bounded `step`."""

import threading
from collections.abc import Callable

_IDLE_SECONDS = 0.1  # deadlines are noticed this often even if nothing wakes the loop


class Loop:
    """Calls `step` until it fails or is stopped, and sleeps while it has nothing to do."""

    def __init__(self, step: Callable[[], bool], name: str) -> None:
        self._step = step
        self._woken = threading.Event()
        self._stopped = False
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self, *_: object) -> None:
        self._woken.set()

    def stop(self) -> None:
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
