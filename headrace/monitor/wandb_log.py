"""Logs a run to Weights & Biases, through a child process that owns the client.

The client prints, prompts, and waits on the network without end. In a child it has no terminal,
cannot hold up the driver, and leaves alone any W&B run of the program that called us.
"""

import importlib.util
import json
import logging
import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from headrace.core.errors import BadInput
from headrace.core.events import MetricsLine
from headrace.monitor import wandb_client
from headrace.monitor.wandb_client import (
    MetricsMessage,
    RunDescription,
    SummaryMessage,
    VideoMessage,
)
from headrace.runs import store
from headrace.runs.store import Place
from headrace.system.child import Child

logger = logging.getLogger(__name__)

_MAX_BACKLOG = 10_000  # messages; later ones are dropped until the client catches up
_CHECK_SECONDS = 60.0
_CLOSE_SECONDS = 60.0
_LOG = "wandb-client.log"


def require(project: str | None = None) -> None:
    """Raise `BadInput` unless the client is there, and logged in or offline. Uses no network."""
    if importlib.util.find_spec("wandb") is None:
        raise BadInput(
            "wandb: it is not installed. In Headrace's checkout, run pip install '.[wandb]'."
        )
    with tempfile.TemporaryFile() as stderr:
        child = Child(
            wandb_client.check,
            project,
            variables=_variables(),
            stdout=subprocess.DEVNULL,
            stderr=stderr,
        )
        try:
            status = child.wait(_CHECK_SECONDS)
        finally:
            child.kill()
        stderr.seek(0)
        output = stderr.read().decode(errors="replace")
    if status is None:
        raise BadInput(
            f"wandb: its client did not load in {_CHECK_SECONDS:.0f} s. Try `wandb status`."
        )
    if status == wandb_client.NO_LOGIN:
        raise BadInput(
            "wandb: you are not logged in. Run `wandb login`, or set WANDB_API_KEY; or set "
            "WANDB_MODE=offline to upload later."
        )
    if status != 0:
        raise BadInput(f"wandb: {_last_line(output)}.")


class WandbLog:
    """One W&B run, whose files go in `folder / "wandb"`.

    The client needs a local folder, so for an object store they grow in a temporary one, and
    `close` uploads them. No method raises, and only `close` waits. The driver's thread calls them.
    """

    def __init__(
        self, project: str, run_id: str, name: str, settings: dict[str, Any], folder: Place
    ) -> None:
        self._destination: Place | None = None
        if not store.is_local(folder):
            self._destination = folder / "wandb"
            folder = Path(tempfile.mkdtemp(prefix="headrace-wandb-"))
        self._home = folder.absolute() / "wandb"
        self._dropped = 0
        self._child: Child | None = None
        self._start_error: OSError | None = None
        description = RunDescription(project, run_id, name, _as_json(settings), self._home.parent)
        try:
            with _open_log(self._home) as log:
                self._child = Child(
                    wandb_client.serve, description, variables=_variables(), stdout=log, stderr=log
                )
        except OSError as error:
            self._start_error = error

    def record(self, line: MetricsLine) -> None:
        if child := self._child_with_room():
            values = {name: value for name, value in line.items() if value is not None}
            child.send(MetricsMessage(_as_json(values)))

    def record_video(self, env_steps: int, file: Path) -> None:
        """Log a copy of `file`, which may be removed as soon as this returns."""
        if child := self._child_with_room():
            try:
                copy = shutil.copy(file, tempfile.mkdtemp(prefix="headrace-video-"))
            except OSError:
                self._dropped += 1
            else:
                child.send(VideoMessage(env_steps, Path(copy)))

    def close(self, summary: dict[str, Any] | None, seconds: float = _CLOSE_SECONDS) -> None:
        """Send the summary and wait for the upload. Warn if W&B did not get everything.

        With no summary it does not wait, and the client finishes on its own.
        """
        if self._start_error:
            logger.warning("W&B's client could not start: %s.", self._start_error)
        child = self._child
        if child is None:
            return
        self._child = None
        if summary is None:
            child.hang_up()
            if self._destination:
                logger.warning(f"W&B's files were not uploaded, and stay in {self._home}.")
            return
        child.send(SummaryMessage(_as_json(summary)))
        child.hang_up()
        try:
            status = child.wait(seconds)
        finally:
            if child.status is None:
                child.kill()
        if status is None:
            logger.warning(
                f"W&B did not finish in {seconds:.0f} s. Upload the rest with `wandb sync`, "
                f"from {self._shown_home()}."
            )
        elif status != 0:
            logger.warning("W&B's client failed: %s.", self._failure_cause())
        elif self._dropped:
            logger.warning(f"W&B missed {self._dropped:,} records.")
        if self._destination:
            self._upload(self._destination, keeps_local=status is None)

    def _upload(self, destination: Place, keeps_local: bool) -> None:
        try:
            for file in sorted(self._home.rglob("*")):
                if file.is_file() and not file.is_symlink():
                    store.upload(file, destination / file.relative_to(self._home).as_posix())
        except OSError as error:
            reason = store.reason(error)
            logger.warning(f"W&B's files were not uploaded: {reason}. They stay in {self._home}.")
            return
        if not keeps_local:
            shutil.rmtree(self._home.parent, ignore_errors=True)

    def _shown_home(self) -> Path:
        with suppress(OSError):
            return store.bounded(self._home.resolve)()
        return self._home

    def _child_with_room(self) -> Child | None:
        """The child, if it runs and can take a message. One that it cannot counts as dropped."""
        if self._child is None or self._child.status is not None:
            return None
        if self._child.backlog >= _MAX_BACKLOG:
            self._dropped += 1
            return None
        return self._child

    def _failure_cause(self) -> str:
        try:
            return _last_line(store.read(self._home / _LOG).decode(errors="replace"))
        except OSError:
            return "it left no log"


@store.bounded
def _open_log(home: Path) -> IO[bytes]:
    home.mkdir(parents=True, exist_ok=True)
    return (home / _LOG).open("ab")


def _variables() -> dict[str, str]:
    """The client reports no errors to W&B, unless the user has asked it to."""
    return {"WANDB_ERROR_REPORTING": os.environ.get("WANDB_ERROR_REPORTING", "false")}


def _as_json(values: dict[str, Any]) -> dict[str, Any]:
    """The values in JSON's own types, so that the child need not import ours or the user's."""
    return json.loads(json.dumps(values, default=str))


def _last_line(text: str) -> str:
    lines = text.strip().splitlines()
    return lines[-1].rstrip(".") if lines else "it gave no reason"
