"""Keeps slow calls, such as those to storage, off the driver's thread."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple


class _Call(NamedTuple):
    function: Callable[[], object]
    result: Future[Any]


class BackgroundThread:
    """Runs functions one after another, in the order that any thread submits them.

    Unlike an executor's, its thread cannot keep Python from exiting.
    """

    def __init__(self, name: str) -> None:
        self._calls: queue.SimpleQueue[_Call | None] = queue.SimpleQueue()
        threading.Thread(target=self._run, name=name, daemon=True).start()

    def submit[T](self, function: Callable[..., T], *args: object) -> Future[T]:
        result: Future[T] = Future()
        self._calls.put(_Call(partial(function, *args), result))
        return result

    def close(self) -> None:
        """Let the thread end after the calls that are queued. This does not wait."""
        self._calls.put(None)

    def _run(self) -> None:
        while call := self._calls.get():
            try:
                call.result.set_result(call.function())
            except BaseException as error:
                call.result.set_exception(error)
