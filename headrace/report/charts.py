"""The report's charts, in the form that page.js hands to plotly.js."""

import html
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import Any, NamedTuple, NotRequired, TypedDict

from headrace.core.events import NOT_FINITE_PREFIX, RUN_METRIC_PREFIXES
from headrace.report.curves import Axis, Values, curve
from headrace.report.groups import Group

Trace = dict[str, Any]  # as plotly.js defines it

_COLOURS = ("0072b2", "d55e00", "009e73", "cc79a7", "e69f00", "56b4e9", "5d3a9b", "555555")
_BAND_OPACITY = "30"  # as the last two hexadecimal digits of a colour
_AXIS_TITLES = {Axis.STEPS: "env steps", Axis.TIME: "seconds"}
_MAX_MARKERS = 40  # a curve with more points is a plain line
_MAX_RESTART_MARKS = 100  # for each run

# The title of each metric's chart.
_LEARNING = {
    "train_return": "Return while exploring",
    "eval_episode_length": "Episode length",
    "critic_loss": "Critic loss",
    "policy_loss": "Policy loss",
    "value": "Value",
    "entropy": "Entropy, for each action",
    "action_std": "Spread of the actions, before the tanh",
    "temperature": "Temperature",
    "temperature_loss": "Temperature loss",
    "kl": "KL from the collecting policy",
    "clipped_share": "Share of rows clipped",
}
_THROUGHPUT = {
    "env_steps_per_second": "Env steps per second",
    "samples_per_second": "Samples per second",
    "samples_per_insert": "Samples per insert",
    "policy_lag": "Policy lag, in updates",
    "replay_rows": "Rows in replay",
    "actors": "Actors",
}
_BUSY = {"learner_busy": "Learner busy", "actors_busy": "Actors busy", "replay_busy": "Replay busy"}


class Scale(StrEnum):
    """The range of a chart's y axis."""

    ANY = "any"
    COUNT = "count"  # from zero
    SHARE = "share"  # from 0% to 100%


class RestartMark(TypedDict):
    at: float  # wall seconds
    colour: str


class Figure(TypedDict):
    """The JSON that page.js reads for one chart."""

    traces: list[Trace]
    axis: str  # the title of the x axis
    scale: Scale
    restarts: list[RestartMark]
    axis_type: NotRequired[str]  # plotly's, for an x axis that need not start at zero


class Chart(NamedTuple):
    title: str
    figure: Figure


def colour(group: Group) -> str:
    return f"#{_COLOURS[group.index % len(_COLOURS)]}"


def returns(groups: Sequence[Group]) -> list[Chart]:
    """The return against steps and against time, with that of doing nothing as a dotted line."""
    drawn = []
    for axis, title in ((Axis.STEPS, "Against steps"), (Axis.TIME, "Against time")):
        for chart in _charts(groups, {"eval_return": title}, axis):
            chart.figure["traces"] += [t for group in groups for t in _baseline(group, axis)]
            drawn.append(chart)
    return drawn


def _baseline(group: Group, axis: Axis) -> Iterator[Trace]:
    if points := curve(group.runs, "eval_baseline_return", axis):
        yield {
            "x": _rounded(points.x, digits=9),
            "y": _rounded(points.mean),
            "name": f"{html.escape(group.name, quote=False)}, doing nothing",
            "mode": "lines",
            "line": {"color": colour(group), "width": 1.2, "dash": "dot"},
        }


def learning(groups: Sequence[Group]) -> list[Chart]:
    """The metrics of a user's algorithm come last, under their own names."""
    own = [key for key in _logged_keys(groups) if not key.startswith(RUN_METRIC_PREFIXES)]
    return _charts(groups, _LEARNING | {key: _LEARNING.get(key, key) for key in own}, Axis.STEPS)


def curriculum(groups: Sequence[Group]) -> list[Chart]:
    titles = {key: key for key in _logged_keys(groups) if key.startswith("curriculum/")}
    return _charts(groups, titles, Axis.STEPS)


def env_metrics(groups: Sequence[Group]) -> list[Chart]:
    titles = {}
    for key in _logged_keys(groups):
        if key.startswith("env/"):
            titles[key] = key.removeprefix("env/")
        elif key.startswith(NOT_FINITE_PREFIX):
            titles[key] = f"{key.removeprefix(NOT_FINITE_PREFIX)}: values that were not finite"
    return _charts(groups, titles, Axis.STEPS)


def throughput(groups: Sequence[Group]) -> list[Chart]:
    return _charts(groups, _THROUGHPUT, Axis.TIME, Scale.COUNT)


def busy(groups: Sequence[Group]) -> list[Chart]:
    return _charts(groups, _BUSY, Axis.TIME, Scale.SHARE)


def _logged_keys(groups: Sequence[Group]) -> list[str]:
    lines = (line for group in groups for run in group.runs for line in run.periodic)
    return sorted({key for line in lines for key in line})


def _charts(
    groups: Sequence[Group], titles: dict[str, str], axis: Axis, scale: Scale = Scale.ANY
) -> list[Chart]:
    """A chart for each metric in `titles` that some run logged."""
    restarts = list(_restart_marks(groups)) if axis is Axis.TIME else []
    charts = []
    for key, title in titles.items():
        traces = [trace for group in groups for trace in _traces(group, key, axis)]
        if traces:
            figure = Figure(traces=traces, axis=_AXIS_TITLES[axis], scale=scale, restarts=restarts)
            charts.append(Chart(title, figure))
    return charts


def _restart_marks(groups: Sequence[Group]) -> Iterator[RestartMark]:
    for group in groups:
        for run in group.runs:
            for line in run.restarts[-_MAX_RESTART_MARKS:]:
                yield RestartMark(at=line["wall_seconds"], colour=colour(group))


def _traces(group: Group, key: str, axis: Axis) -> Iterator[Trace]:
    """The band from a group's lowest seed to its highest, if it has several, and then its mean."""
    points = curve(group.runs, key, axis)
    if points is None:
        return
    x = _rounded(points.x, digits=9)
    if len(group.runs) > 1:
        yield {
            "x": x + x[::-1],
            "y": _rounded(points.high) + _rounded(points.low[::-1]),
            "mode": "none",
            "fill": "toself",
            "fillcolor": colour(group) + _BAND_OPACITY,
            "hoverinfo": "skip",
        }
    repeats_a_colour = group.index >= len(_COLOURS)
    yield {
        "x": x,
        "y": _rounded(points.mean),
        "name": html.escape(group.name, quote=False),  # plotly reads tags in a name
        "mode": "lines+markers" if len(x) <= _MAX_MARKERS else "lines",
        "line": {
            "color": colour(group),
            "width": 1.8,
            "dash": "dash" if repeats_a_colour else None,
        },
        "marker": {"size": 4},
    }


def _rounded(values: Values, digits: int = 5) -> list[float]:
    """To a few significant digits, which keeps the page small."""
    return [float(f"{value:.{digits}g}") for value in values.tolist()]
