"""A run's standard output: a live panel on a terminal, and plain lines anywhere else."""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, TextIO, cast

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from headrace.core.events import Progressed
from headrace.monitor import figures, log_routing

_PLAIN_LINE_SECONDS = 10.0
_FIRST_LINE_SECONDS = 0.8  # after the command's start. Most refusals come sooner


def say(line: str) -> None:
    """Print a line. A closed pipe, or a terminal that lacks a character, must not end the run."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    with contextlib.suppress(OSError):
        print(line.encode(encoding, "replace").decode(encoding), flush=True)


def labelled(label: str, text: str) -> str:
    return f"{label:<9}{text}"


class _Terminal:
    """Standard output for Rich. A terminal that has closed must not keep the run from saving."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> None:
        with contextlib.suppress(OSError):
            self._stream.write(text)

    def flush(self) -> None:
        with contextlib.suppress(OSError):
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class Display:
    """Shows what the `headrace` logger is given, the phases in hand and the run's figures.

    Warnings and info go to the screen and to train.log, and debug messages to train.log alone.
    Any thread may log. The other methods belong to the driver's thread. Rich's thread reads
    `_phases`, `_values` and `_progress`, so those are replaced and never changed.
    """

    def __init__(self) -> None:
        terminal = cast(TextIO, _Terminal(sys.stdout))
        self._console = Console(file=terminal, highlight=False, markup=False, emoji=False)
        self._phases: dict[str, str] = {}
        self._values: dict[str, Any] = {}
        self._progress: Progressed | None = None
        self._write_log: Callable[[str], None] = lambda line: None
        self._printed_at = -_PLAIN_LINE_SECONDS
        self._prints_phases = False
        self._first_line: str | None = None
        self._timer: threading.Timer | None = None
        self._spinner = Spinner("dots")
        self._live: Live | None = None
        if self._console.is_interactive and self._console.file.isatty():
            self._live = Live(console=self._console, get_renderable=self._panel, transient=True)
            self._live.start()
        log_routing.add(self._handle_message)

    def log_to(self, write_log: Callable[[str], None]) -> None:
        """Copy every line to train.log from now on."""
        self._write_log = write_log

    def say_soon(self, line: str, started: float) -> None:
        """Show the run's first line shortly after `started`, if nothing has been said by then.

        When the run comes to log that line itself, it is not shown twice.
        """

        def show() -> None:
            self._first_line = line
            self._show(line)

        self._timer = threading.Timer(started + _FIRST_LINE_SECONDS - time.time(), show)
        self._timer.start()

    def phase(self, subject: str, text: str | None) -> None:
        """Show what `subject` is busy with, or, with None, that it is done."""
        if self._phases.get(subject) == text:
            return
        phases = {name: phase for name, phase in self._phases.items() if name != subject}
        if text:
            phases[subject] = text
            self._handle_message(
                logging.INFO if self._prints_phases else logging.DEBUG, f"{text}..."
            )
        self._phases = phases

    def announce_phases(self, present: str = "") -> None:
        """Off a terminal, print phases from now on, beginning with that of the subject `present`.

        Until then they go to train.log alone, so that the opening lines stay together.
        """
        if self._live or self._prints_phases:
            return
        self._prints_phases = True
        if present in self._phases:
            self._show(f"{self._phases[present]}...")

    def update_figures(self, values: Mapping[str, Any]) -> None:
        known = {name: value for name, value in values.items() if value is not None}
        self._values = self._values | known

    def show_progress(self, progress: Progressed) -> None:
        self.update_figures(progress.line)
        self._progress = progress
        if time.monotonic() - self._printed_at >= _PLAIN_LINE_SECONDS:
            self._printed_at = time.monotonic()
            level = logging.DEBUG if self._live else logging.INFO
            self._handle_message(level, figures.plain_line(progress, self._values))

    def end_panel(self) -> None:
        self._stop_timer()
        if self._live:
            self._live.stop()
            self._live = None

    def close(self) -> None:
        self.end_panel()
        log_routing.remove(self._handle_message)

    def _handle_message(self, level: int, text: str) -> None:
        line = labelled("warning", text) if level >= logging.WARNING else text
        self._write_log(line)
        if level >= logging.INFO:
            self._stop_timer()
            if line != self._first_line:
                self._show(line)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer.join()

    def _show(self, line: str) -> None:
        if self._live:
            self._console.print(Text(line))
        else:
            say(line)

    def _panel(self) -> RenderableType:
        parts = figures.panel(self._progress, self._values) if self._progress else []
        if self._phases:
            self._spinner.update(text=Text("; ".join(self._phases.values())))
            parts.append(self._spinner)
        return Group(*parts)
