"""What a run shows: a live panel on a terminal, and plain lines anywhere else."""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from headrace.config.kinds import short

_PLAIN_SECONDS = 10.0
_FIRST_LINE_SECONDS = 0.8  # after the command's start. Most refusals come sooner


def say(line: str) -> None:
    """A closed pipe, or a terminal that lacks a character, must not cost the run."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    with contextlib.suppress(OSError):
        print(line.encode(encoding, "replace").decode(encoding), flush=True)


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


def labelled(label: str, text: str) -> str:
    return f"{label:<9}{text}"


_FIGURES: dict[str, tuple[str, Callable[[Any], str]]] = {
    "eval_return": ("return", "{:,.1f}".format),
    "env_steps_per_second": ("env steps/s", short),
    "samples_per_insert": ("ratio", "{:.2f}".format),
    "train_return": ("training return", "{:,.1f}".format),
    "samples_per_second": ("samples/s", short),
    "policy_lag": ("policy lag", "{:.0f}".format),
    "best_eval_return": ("best return", "{:,.1f}".format),
    "gradient_steps": ("updates", short),
    "bottleneck": ("bottleneck", str),
}


class Display(logging.Handler):
    """Until `begin`, it keeps quiet unless the wait is long, so that bad input gets one message."""

    def __init__(self) -> None:
        super().__init__()
        self._console = Console(file=sys.stdout, highlight=False, markup=False, emoji=False)
        self._phases: dict[str, str] = {}
        self._values: dict[str, Any] = {}
        self._outlook: tuple[float, float | None] | None = None
        self._log: Callable[[str], None] | None = None
        self._printed_at = -_PLAIN_SECONDS
        self._announces_phases = False
        self._first_line: str | None = None
        self._timer: threading.Timer | None = None
        self._spinner = Spinner("dots")
        self._live: Live | None = None
        if self._console.is_interactive and self._console.file.isatty():
            self._live = Live(console=self._console, get_renderable=self._panel, transient=True)
            self._live.start()
        logger = logging.getLogger("headrace")
        logger.setLevel(logging.DEBUG)
        logger.propagate = False
        logger.addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self.warn(record.getMessage())
        elif record.levelno >= logging.INFO:
            self.say(record.getMessage())
        else:
            self.log(record.getMessage())

    def begin(self, log: Callable[[str], None]) -> None:
        self._log = log

    def say_soon(self, line: str, started: float) -> None:
        """Show the run's first line shortly after `started`, if nothing has been said by then.

        When the run comes to say that line itself, it is not shown twice.
        """

        def show() -> None:
            self._first_line = line
            self._show(line)

        self._timer = threading.Timer(started + _FIRST_LINE_SECONDS - time.time(), show)
        self._timer.start()

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer.join()

    def log(self, line: str) -> None:
        """For train.log alone."""
        if self._log:
            self._log(line)

    def warn(self, line: str) -> None:
        self.say(labelled("warning", line))

    def say(self, line: str) -> None:
        self._stop_timer()
        self.log(line)
        if line != self._first_line:
            self._show(line)

    def _show(self, line: str) -> None:
        if self._live:
            self._console.print(Text(line))
        else:
            say(line)

    def phase(self, who: str, text: str | None) -> None:
        """Show what `who` is busy with, or with None, that it is done."""
        if self._phases.get(who) == text:
            return
        others = {name: phase for name, phase in self._phases.items() if name != who}
        self._phases = others | ({who: text} if text else {})
        if text:
            (self.say if self._announces_phases else self.log)(f"{text}...")

    def announce_phases(self, present: str = "") -> None:
        """Off a terminal, print phases from now on, beginning with the one that `present` is in.

        Until then they are only logged, so that the opening lines stay together.
        """
        if self._live or self._announces_phases:
            return
        self._announces_phases = True
        if present in self._phases:
            self._show(f"{self._phases[present]}...")

    def note(self, values: dict[str, Any]) -> None:
        self._values = self._values | {k: v for k, v in values.items() if v is not None}

    def progress(self, line: dict[str, Any], done: float, seconds_left: float | None) -> None:
        self.note(line)
        self._outlook = (done, seconds_left)
        if self._log and time.monotonic() - self._printed_at >= _PLAIN_SECONDS:
            self._printed_at = time.monotonic()
            figures = [f"{label} {value}" for label, value in self._figures() if value != "-"]
            (self._log if self._live else self.say)(" | ".join([self._headline(), *figures]))

    def _figures(self) -> list[tuple[str, str]]:
        values = self._values
        return [
            (label, show(values[name]) if name in values else "-")
            for name, (label, show) in _FIGURES.items()
        ]

    def _headline(self) -> str:
        done, left = self._outlook or (0, None)
        steps, elapsed = short(self._values["env_steps"]), clock(self._values["wall_seconds"])
        ending = "" if left is None else f", {clock(left)} left"
        return f"{done:4.0%}  {steps} steps in {elapsed}{ending}"

    def _panel(self) -> RenderableType:
        parts: list[RenderableType] = []
        if self._outlook:
            bar = Table.grid(padding=(0, 1))
            bar.add_row(ProgressBar(1, self._outlook[0], width=32), Text(self._headline()))
            grid, figures = Table.grid(padding=(0, 2)), self._figures()
            for _ in range(3):
                grid.add_column(style="dim")
                grid.add_column(style="bold", min_width=8)
            for start in range(0, len(figures), 3):
                grid.add_row(*(Text(cell) for pair in figures[start : start + 3] for cell in pair))
            parts += [Text(), bar, grid]
        if self._phases:
            self._spinner.update(text=Text("; ".join(self._phases.values())))
            parts.append(self._spinner)
        return Group(*parts)

    def close(self) -> None:
        logging.getLogger("headrace").removeHandler(self)
        self.end_panel()

    def end_panel(self) -> None:
        self._stop_timer()
        if self._live:
            self._live.stop()
            self._live = None
