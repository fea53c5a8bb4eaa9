"""A whole run in a child process, which saves its policy and stops if its parent goes."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from headrace.core.errors import BadInput, RunFailed
from headrace.launch import run
from headrace.system.machine import Machine
from headrace.system.processes import python_calling, when_parent_ends

_ERROR_MARK = "\0"  # the lines after it are the run's error


class ChildRun:
    """`say` gets each line that the run prints, after `label`."""

    def __init__(
        self, overrides: dict[str, Any], host: Machine, label: str, say: Callable[[str], None]
    ) -> None:
        self._child = subprocess.Popen(
            python_calling(serve),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONIOENCODING": "utf-8"},
            start_new_session=True,  # Ctrl-C is for the parent
        )
        assert self._child.stdin is not None
        pickle.dump((overrides, host), self._child.stdin)
        self._child.stdin.flush()
        self._error = ""
        self._relay = threading.Thread(target=self._listen, args=[label, say], daemon=True)
        self._relay.start()

    def _listen(self, label: str, say: Callable[[str], None]) -> None:
        assert self._child.stdout is not None
        with self._child.stdout as pipe:
            for data in pipe:
                line = data.decode(errors="replace").rstrip()
                if line == _ERROR_MARK:
                    self._error = pipe.read().decode(errors="replace").strip()
                else:
                    say(label + line)

    def has_ended(self) -> bool:
        return self._child.poll() is not None

    def stop(self) -> None:
        assert self._child.stdin is not None
        self._child.stdin.close()

    def finish(self) -> str | None:
        """Waits, and gives the reason if the run failed."""
        status = self._child.wait()
        self._relay.join(timeout=5)
        self.stop()
        return (self._error or f"its process ended with {status}") if status else None


def serve() -> None:
    started = time.time()
    overrides, host = pickle.load(sys.stdin.buffer)
    when_parent_ends(lambda: os.kill(os.getpid(), signal.SIGTERM))
    try:
        run.train(overrides, started, host)
    except (BadInput, RunFailed) as error:
        print(_ERROR_MARK, error, sep="\n")
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGTERM)
