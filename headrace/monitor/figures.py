"""A run's latest figures, as one plain line or as a panel."""

from collections.abc import Callable, Mapping
from typing import Any

from rich.console import RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from headrace.config.formatting import short
from headrace.core.events import Progressed

_COLUMNS = 3
_SHOWN: dict[str, tuple[str, Callable[[Any], str]]] = {  # a metric's label, and its format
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


def duration(seconds: float) -> str:
    """As 4:05 or 1:04:05."""
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


def plain_line(progress: Progressed, values: Mapping[str, Any]) -> str:
    parts = [_headline(progress)]
    for name, (label, show) in _SHOWN.items():
        if name in values:
            parts.append(f"{label} {show(values[name])}")
    return " | ".join(parts)


def panel(progress: Progressed, values: Mapping[str, Any]) -> list[RenderableType]:
    bar = Table.grid(padding=(0, 1))
    bar.add_row(ProgressBar(1, progress.progress, width=32), Text(_headline(progress)))
    cells = []
    for name, (label, show) in _SHOWN.items():
        cells.append(Text(label))
        cells.append(Text(show(values[name]) if name in values else "-"))
    grid = Table.grid(padding=(0, 2))
    for _ in range(_COLUMNS):
        grid.add_column(style="dim")
        grid.add_column(style="bold", min_width=8)
    for start in range(0, len(cells), 2 * _COLUMNS):
        grid.add_row(*cells[start : start + 2 * _COLUMNS])
    return [Text(), bar, grid]


def _headline(progress: Progressed) -> str:
    steps = short(progress.line["env_steps"])
    elapsed = duration(progress.line["wall_seconds"])
    headline = f"{progress.progress:4.0%}  {steps} steps in {elapsed}"
    if progress.seconds_left is None:
        return headline
    return f"{headline}, {duration(progress.seconds_left)} left"
