"""A whole run in a child process, which saves its policy and stops if its parent goes."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

from headrace.core.errors import BadInput, RunFailed
from headrace.core.events import MetricsLine
from headrace.launch import run
from headrace.launch.prepare.request import RunRequest
from headrace.system.child import Child, ChildEnded, Parent
from headrace.system.machine import Machine

logger = logging.getLogger(__name__)

_LAST_WORDS_SECONDS = 5.0  # after the child's exit, since a process that it left may hold its pipes


class ChildRun:
    """Trains `request` on its share of the machine, and logs each line of its output after `label`.

    With no label, its output is left to its train.log.

    One thread calls the methods. A thread of the class's own reads the child's output.
    """

    def __init__(self, request: RunRequest, machine: Machine, label: str | None) -> None:
        threads = {"PJRT_NPROC": str(machine.cores)}  # XLA's, if the run is in one process
        self._error: str | None = None
        self._child = Child(
            serve,
            request,
            machine,
            variables={"PYTHONIOENCODING": "utf-8", **threads},
            stdout=subprocess.PIPE,
        )
        self.machine = machine
        self.pid = self._child.pid
        self._relay = threading.Thread(target=self._relay_output, args=[label], daemon=True)
        self._relay.start()

    def has_ended(self) -> bool:
        return self._child.status is not None

    def stop(self) -> None:
        """Asks the run to save and stop. It does not wait."""
        self._child.hang_up()

    def finish(self) -> str | None:
        """Waits for the run to end, and returns the reason if it failed."""
        status = self._child.wait()
        self._relay.join(_LAST_WORDS_SECONDS)
        self._child.hang_up()
        if status == 0:
            return None
        self.evaluations(_LAST_WORDS_SECONDS)
        return self._error or f"its process ended with {status}"

    def evaluations(self, timeout: float = 0) -> list[MetricsLine]:
        """The lines of metrics of the evaluations since the last call."""
        lines = []
        with suppress(ChildEnded):
            while message := self._child.receive(timeout):
                if isinstance(message, str):
                    self._error = message
                else:
                    lines.append(message)
        return lines

    def _relay_output(self, label: str | None) -> None:
        assert self._child.stdout is not None
        with self._child.stdout as pipe:
            for line in pipe:
                if label is not None:
                    logger.info(label + line.decode(errors="replace").rstrip())


def serve(parent: Parent, request: RunRequest, machine: Machine) -> None:
    """The child's side. It sends each evaluation's line, and the error of a run that fails."""
    started = time.time()
    parent.when_gone(lambda: os.kill(os.getpid(), signal.SIGTERM))

    def send_evaluation(line: MetricsLine) -> None:
        if "eval_env_steps" in line:
            parent.send(line)

    try:
        run.train(request, started, machine, send_evaluation)
    except (BadInput, RunFailed) as error:
        parent.send(str(error).strip())
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGTERM)
