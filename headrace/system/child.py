"""Calls a function in a new Python process, with pickled messages in both directions."""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import IO, Any

STDERR = 2  # as a child's `stdout`, this sends its prints to the parent's standard error

Stream = IO[bytes] | int | None  # as `subprocess.Popen` takes it


class ChildEnded(Exception):
    """The child has exited, and all its messages have been received."""

    def __init__(self, status: int) -> None:
        super().__init__(f"its process ended with {status}")
        self.status = status


class Child:
    """Runs `function(parent, *args)` in a new Python, which finds modules where this one does.

    `function` must be importable by name, and `variables` go over this process's environment. The
    child leads its own process group, so Ctrl-C reaches only the parent. With `new_session` it has
    no terminal either.

    One thread calls the methods. Two threads of the class's own move the messages, so that neither
    process ever waits for the other to read.
    """

    def __init__(
        self,
        function: Callable[..., None],
        *args: object,
        variables: Mapping[str, str] | None = None,
        stdout: Stream = None,
        stderr: Stream = None,
        new_session: bool = True,
    ) -> None:
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.send(args)
        read_end, write_end = os.pipe()
        try:
            self._process = subprocess.Popen(
                _command(function, write_end),
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
                pass_fds=[write_end],
                env={**os.environ, **(variables or {})},
                start_new_session=new_session,
                process_group=None if new_session else 0,
            )
        except BaseException:
            os.close(read_end)
            raise
        finally:
            os.close(write_end)
        self.pid = self._process.pid
        self.stdout = self._process.stdout  # None unless `subprocess.PIPE` was given
        threading.Thread(target=self._write, args=[self._process.stdin], daemon=True).start()
        threading.Thread(target=self._read, args=[read_end], daemon=True).start()

    def send(self, message: object) -> None:
        """Queue a message for the child. It is dropped if the child has ended."""
        self._outbox.put(pickle.dumps(message))

    @property
    def backlog(self) -> int:
        """The number of messages that wait for room in the pipe."""
        return self._outbox.qsize()

    def receive(self, timeout: float) -> Any:
        """The child's next message, or None if none comes in time. Raises `ChildEnded`."""
        try:
            message = self._inbox.get(timeout=timeout)
        except queue.Empty:
            return None
        if isinstance(message, ChildEnded):
            self._inbox.put(message)  # for later calls
            raise message
        return message

    def hang_up(self) -> None:
        """Close the pipe behind the queued messages. To the child, the parent has then gone."""
        self._outbox.put(None)

    @property
    def status(self) -> int | None:
        """The child's exit status, or None while it runs."""
        return self._process.poll()

    def wait(self, timeout: float | None = None) -> int | None:
        """The child's exit status, or None if it still runs after `timeout` seconds."""
        try:
            return self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            return None

    def kill(self) -> None:
        """End the child and the processes that it started, and wait for it."""
        if self.status != 0:  # after a clean exit, the id may long since be another group's
            with suppress(OSError):  # they have all ended
                os.killpg(self.pid, signal.SIGKILL)
        self._process.wait()
        self.hang_up()

    def _write(self, pipe: IO[bytes]) -> None:
        with suppress(OSError), pipe:  # the exit status tells of a child that has gone
            for data in iter(self._outbox.get, None):
                pipe.write(data)
                pipe.flush()

    def _read(self, descriptor: int) -> None:
        with open(descriptor, "rb") as pipe:
            for message in _unpickle_all(pipe):
                self._inbox.put(message)
        self._inbox.put(ChildEnded(self._process.wait()))


class Parent:
    """A child's link to its parent. One thread may send, and one may read."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming = incoming
        self._outgoing = outgoing

    def send(self, message: object) -> None:
        """Send anything but None. What was printed is flushed first, so that it shows in order."""
        data = pickle.dumps(message)
        with suppress(OSError):
            sys.stdout.flush()
        with suppress(BrokenPipeError):  # the parent has gone
            self._outgoing.write(data)
            self._outgoing.flush()

    def messages(self) -> Iterator[Any]:
        """The parent's messages, until it hangs up or dies."""
        return _unpickle_all(self._incoming)

    def wait_until_gone(self) -> None:
        """Return once the parent has hung up or died. Its messages are discarded."""
        while os.read(self._incoming.fileno(), 4096):
            pass

    def when_gone(self, action: Callable[[], object]) -> None:
        """Call `action` on another thread after `wait_until_gone`."""

        def watch() -> None:
            self.wait_until_gone()
            action()

        threading.Thread(target=watch, daemon=True).start()


def _unpickle_all(pipe: IO[bytes]) -> Iterator[Any]:
    with suppress(EOFError, pickle.UnpicklingError):  # a killed writer may leave half a message
        while True:
            yield pickle.load(pipe)


def _command(function: Callable[..., None], descriptor: int) -> list[str]:
    statements = [
        "import sys",
        "sys.path[:] = sys.argv[1:]",
        f"from {function.__module__} import {function.__name__} as function",
        f"from {__name__} import {_enter.__name__} as enter",
        f"enter(function, {descriptor})",
    ]
    return [sys.executable, "-c", "; ".join(statements), *sys.path]


def _enter(function: Callable[..., None], descriptor: int) -> None:
    """The child's entry point. It puts both pipes out of reach of the code that it calls."""
    os.set_inheritable(descriptor, False)
    # Neither pipe is closed before the process ends, since another thread may be using it.
    incoming = os.fdopen(os.dup(0), "rb", closefd=False)
    outgoing = os.fdopen(descriptor, "wb", closefd=False)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    parent = Parent(incoming, outgoing)
    args = next(parent.messages(), None)
    if args is not None:
        function(parent, *args)
