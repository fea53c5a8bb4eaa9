"""The entry point: runs the command that the arguments name, and gives the exit status."""

import os
import signal
import sys
import time
from collections.abc import Sequence

from headrace.core.errors import BadInput, RunFailed
from headrace.envs import compat

_RUN_FAILED = 1
_BAD_INPUT = 2
_SIGNAL_BASE = 128  # plus the number of the signal


def main(arguments: Sequence[str] | None = None, is_command: bool = False) -> int:
    """Run one command, and return its exit status.

    `is_command` says that this process is the `headrace` program, and not a caller's. A command
    then prints a line while a slow env loads.
    """
    started = time.time()
    try:
        from headrace.cli.parser import parse

        options = parse(arguments)
        options.started = started
        options.is_command = is_command
        options.command(options)
    except (BadInput, RunFailed) as error:
        print(f"headrace: {error}", file=sys.stderr)
        return _BAD_INPUT if isinstance(error, BadInput) else _RUN_FAILED
    except KeyboardInterrupt as interrupt:
        return _SIGNAL_BASE + getattr(interrupt, "number", signal.SIGINT)
    return 0


def run() -> None:
    """The `headrace` program."""
    compat.hide_warp()
    status = main(is_command=True)
    _drop_unwritable_output()
    sys.exit(status)


def _drop_unwritable_output() -> None:
    """After a terminal has closed, Python's own last flush would fail and exit with 120."""
    try:
        print(end="", flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
