"""Work on storage, kept off the driver's own thread so that a slow store stalls nothing."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


class BackgroundThread:
    """Runs them in turn. Unlike an executor's, its thread cannot keep Python from exiting."""

    def __init__(self, name: str) -> None:
        self._waiting: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._run, name=name, daemon=True).start()

    def submit(self, errand: Callable[..., Any], *args: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._waiting.put((future, errand, args))
        return future

    def _run(self) -> None:
        for future, errand, args in iter(self._waiting.get, None):
            try:
                future.set_result(errand(*args))
            except BaseException as error:
                future.set_exception(error)

    def close(self) -> None:
        self._waiting.put(None)
