"""The `headrace` command."""

import signal
import sys
import time
from collections.abc import Sequence

from headrace.core.errors import BadInput, RunFailed
from headrace.envs.sources import warp


def main(arguments: Sequence[str] | None = None, is_command: bool = False) -> int:
    """The exit status. With `is_command`, someone is watching: a line shows while an env loads."""
    started = time.time()
    try:
        from headrace.cli.parser import parse

        options = parse(arguments)
        options.is_command = is_command
        options.command(options, started)
    except (BadInput, RunFailed) as error:
        print(f"headrace: {error}", file=sys.stderr)
        return 2 if isinstance(error, BadInput) else 1
    except KeyboardInterrupt as interrupt:
        return 128 + getattr(interrupt, "number", signal.SIGINT)
    return 0


def run() -> None:
    warp.hide()
    sys.exit(main(is_command=True))
