"""Surveys the env and builds its kernels in a child process.

So the driver never loads JAX, the compiles overlap Ray's start, and the gigabyte that the check
takes is given back when it ends.
"""

import gc
import os
import pickle
import queue
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from headrace.config.settings import Settings
from headrace.core.errors import BadInput, RunFailed
from headrace.envs import compat
from headrace.envs.engines.engine import Engine
from headrace.launch.plan import Finding
from headrace.launch.prepare import inspection_cache
from headrace.system.processes import cpu_only, python_calling, when_parent_ends


def begin(settings: Settings, report: Callable[[str], None]) -> "Preflight | InlinePreflight":
    """It gives the findings of `env_info.findings` one at a time. `report` hears of each phase."""
    if settings.in_process:
        from headrace.launch.prepare.inspection import findings

        return InlinePreflight(findings(settings, report))
    memory = inspection_cache.place(settings)
    if known := inspection_cache.recall(memory):
        return InlinePreflight(iter(known))
    return Preflight(settings, report, memory)


class Preflight:
    def __init__(
        self, settings: Settings, report: Callable[[str], None], memory: Path | None
    ) -> None:
        self._report, self._memory = report, memory
        self._found: list[Finding] = []
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._child = subprocess.Popen(
            python_calling(serve),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | cpu_only(threads=1),
            start_new_session=True,  # Ctrl-C is for the driver
        )
        assert self._child.stdin is not None
        pickle.dump(settings, self._child.stdin)
        self._child.stdin.flush()
        threading.Thread(target=self._listen, args=[self._child.stdout], daemon=True).start()

    def _listen(self, pipe: IO[bytes]) -> None:
        with pipe:
            try:
                while True:
                    self._inbox.put(pickle.load(pipe))
            except (EOFError, pickle.UnpicklingError):
                status = self._child.wait()
                self._inbox.put(RunFailed(f"the process that loads the env ended with {status}"))

    def poll(self, timeout: float) -> Finding | None:
        try:
            while isinstance(message := self._inbox.get(timeout=timeout), str):
                self._report(message)
        except queue.Empty:
            return None
        if isinstance(message, Exception):
            raise message
        self._found.append(message)
        if self._memory and isinstance(message, Engine) and message.trusted:
            inspection_cache.keep(self._memory, [self._found[0], message])
        return message

    def close(self) -> None:
        self._child.kill()
        self._child.wait()
        assert self._child.stdin is not None
        self._child.stdin.close()


class InlinePreflight:
    """The same in this process, where a debugger reaches the env."""

    def __init__(self, findings: Iterator[Finding]) -> None:
        self._findings = findings

    def poll(self, timeout: float) -> Finding | None:
        return next(self._findings)

    def close(self) -> None:
        pass


def serve() -> None:
    """The child's side. It ends as soon as the driver does, however that happens."""
    gc.disable()  # it would take a quarter of the time to the kernels
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # an env's prints must not reach the pipe
    settings = pickle.load(sys.stdin.buffer)

    def send(message: object) -> None:
        sys.stdout.flush()
        pickle.dump(message, pipe)
        pipe.flush()

    when_parent_ends(lambda: os._exit(0))
    try:
        compat.hide_warp()
        from headrace.launch.prepare.inspection import findings

        for finding in findings(settings, send):
            send(finding)
            if isinstance(finding, Engine):  # the check makes garbage, and training needs memory
                gc.freeze()
                gc.enable()
    except BadInput as error:
        send(error)
    except Exception:
        send(RunFailed(f"preparing the env failed:\n{traceback.format_exc()}"))
    os._exit(0)
