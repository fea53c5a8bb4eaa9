"""Logs a run to Weights & Biases, through a child process that owns the client.

The client prints, prompts, and waits on the network without end. In a child it has no terminal,
cannot hold up the driver, and leaves alone any W&B run of the program that called us.
"""

import contextlib
import importlib.util
import json
import os
import queue
import shutil
import signal
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import Any

from headrace.core.errors import BadInput
from headrace.monitor.wandb_client import NO_LOGIN, check, serve
from headrace.system.processes import python_calling

_MOST_WAITING = 10_000  # messages; later ones are dropped until the client catches up
_CHECK_SECONDS = 60.0
_CLOSE_SECONDS = 60.0
_LOG = "wandb-client.log"


def _variables() -> dict[str, str]:
    return {"WANDB_ERROR_REPORTING": "false"} | dict(os.environ)


def _last_line(text: str) -> str:
    return (text.strip().splitlines() or ["it gave no reason"])[-1].rstrip(".")


def require(project: str | None = None) -> None:
    """Raises `BadInput` unless the client is there, with a login or offline. It uses no network."""
    if importlib.util.find_spec("wandb") is None:
        raise BadInput(
            "wandb: it is not installed. In Headrace's checkout, run pip install '.[wandb]'."
        )
    try:
        trial = subprocess.run(
            python_calling(check),
            input=json.dumps(project),
            capture_output=True,
            text=True,
            errors="replace",
            env=_variables(),
            timeout=_CHECK_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise BadInput(
            f"wandb: its client did not load in {_CHECK_SECONDS:.0f} s. Try `wandb status`."
        ) from None
    if trial.returncode == NO_LOGIN:
        raise BadInput(
            "wandb: you are not logged in. Run `wandb login`, or set WANDB_API_KEY; or set "
            "WANDB_MODE=offline to upload later."
        )
    if trial.returncode:
        raise BadInput(f"wandb: {_last_line(trial.stderr)}.")


class WandbLog:
    """No method raises, and only `close` waits. The client's files go in `folder / "wandb"`."""

    def __init__(
        self, project: str, run_id: str, name: str, settings: dict[str, Any], folder: Path
    ) -> None:
        self._home = folder.absolute() / "wandb"
        self._waiting: queue.Queue[str | None] = queue.Queue()
        self._dropped = 0
        self._child: subprocess.Popen[bytes] | None = None
        self._problem: str | None = None
        try:
            self._home.mkdir(parents=True, exist_ok=True)
            with (self._home / _LOG).open("ab") as log:
                self._child = subprocess.Popen(
                    python_calling(serve),
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    env=_variables(),
                    start_new_session=True,  # Ctrl-C is for the driver
                )
        except OSError as error:
            self._problem = f"W&B's client could not start: {error}."
            return
        self._feeder = threading.Thread(target=self._feed, args=[self._child.stdin], daemon=True)
        self._feeder.start()
        self._send(project=project, id=run_id, name=name, config=settings, dir=self._home.parent)

    def record(self, line: dict[str, Any]) -> None:
        if self._has_room():
            self._send(line={name: value for name, value in line.items() if value is not None})

    def rollout(self, env_steps: int, file: Path) -> None:
        """`file` may be removed as soon as this returns."""
        if self._has_room():
            try:
                copy = shutil.copy(file, tempfile.mkdtemp(prefix="rollout-", dir=self._home))
            except OSError:
                self._dropped += 1
            else:
                self._send(rollout=copy, env_steps=env_steps)

    def close(self, summary: dict[str, Any] | None) -> str | None:
        """Waits a minute at most. Gives a warning to show, if W&B did not get everything.

        With no summary it does not wait, and the client finishes on its own.
        """
        if (child := self._child) is None:
            return self._problem
        if summary is None:
            self._waiting.put(None)
            return None
        self._send(summary=summary)
        self._waiting.put(None)
        self._child = None
        try:
            status = child.wait(_CLOSE_SECONDS)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)
                child.wait()
        if status is None:
            return (
                f"W&B did not finish in {_CLOSE_SECONDS:.0f} s. Upload the rest with `wandb sync`, "
                f"from {self._home}."
            )
        if status:
            cause = "it left no log"
            with contextlib.suppress(OSError):
                cause = _last_line((self._home / _LOG).read_text(errors="replace"))
            return f"W&B's client failed: {cause}."
        return f"W&B missed {self._dropped:,} records." if self._dropped else None

    def _has_room(self) -> bool:
        if self._child is None or self._child.poll() is not None:
            return False
        self._dropped += (is_full := self._waiting.qsize() >= _MOST_WAITING)
        return not is_full

    def _send(self, **message: Any) -> None:
        self._waiting.put(json.dumps(message, default=str) + "\n")

    def _feed(self, pipe: Any) -> None:
        with contextlib.suppress(OSError), pipe:  # `close` reports a child that has gone
            while text := self._waiting.get():
                pipe.write(text.encode())
                pipe.flush()
