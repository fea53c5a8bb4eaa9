"""What a stage is given and returns, and how it runs a command. It needs only Python."""

import shlex
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).resolve().parents[2]
_ERROR_LINES = 10


class StageFailed(Exception):
    """A stage did not do its work. The message says why."""


@dataclass(frozen=True)
class Machine:
    """Where the stages run. On "cpu" they are tiny, and their figures mean nothing."""

    device: str  # "gpu" or "cpu"
    card: str  # the kind of each of JAX's devices
    cores: int
    jax: str  # its version


@dataclass(frozen=True)
class Result:
    """A stage's measurements."""

    figures: dict[str, Any]  # for its JSON file
    rows: list[dict[str, object]]  # for its table, with each cell under its column's title


Stage = Callable[[Machine, Path], Result]  # the path is an empty folder, deleted afterwards


def run_command(command: Sequence[str], capture: bool = False) -> str:
    """Runs a command in the checkout. Its stdout is shown, or with `capture` returned."""
    stdout = subprocess.PIPE if capture else None
    done = subprocess.run(command, cwd=CHECKOUT, stdout=stdout, stderr=subprocess.PIPE, text=True)
    sys.stderr.write(done.stderr)
    if done.returncode:
        ending = done.stderr.splitlines()[-_ERROR_LINES:]
        opening = f"`{shlex.join(command)}` exited with status {done.returncode}."
        raise StageFailed("\n".join([opening, *ending]))
    return done.stdout or ""
