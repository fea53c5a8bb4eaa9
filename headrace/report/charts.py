"""The report's charts, as the traces that plotly.js takes."""

import html
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from headrace.report.curves import Values, curve
from headrace.report.reading import Group, is_number

_COLOURS = ("0072b2", "d55e00", "009e73", "cc79a7", "e69f00", "56b4e9", "5d3a9b", "555555")
_AXES = {"env_steps": "env steps", "wall_seconds": "seconds"}
_MOST_MARKERS = 40
_MOST_RESTART_MARKS = 100

_LEARNING = {
    "train_return": "Return while exploring",
    "eval_episode_length": "Episode length",
    "critic_loss": "Critic loss",
    "policy_loss": "Policy loss",
    "value": "Value",
    "entropy": "Entropy, for each action",
    "temperature": "Temperature",
    "temperature_loss": "Temperature loss",
    "kl": "KL from the collecting policy",
    "clipped_share": "Share of rows clipped",
}
_FLOW = {
    "env_steps_per_second": "Env steps a second",
    "samples_per_second": "Samples a second",
    "samples_per_insert": "Samples an insert",
    "policy_lag": "Policy lag, in updates",
    "replay_rows": "Rows in replay",
    "actors": "Actors",
}
_TIME = {"learner_busy": "Learner busy", "actors_busy": "Actors busy", "replay_busy": "Replay busy"}


class Chart(NamedTuple):
    title: str
    figure: dict[str, Any]


def colour(n: int) -> str:
    return f"#{_COLOURS[n % len(_COLOURS)]}"


def _listed(values: Values, digits: int = 5) -> list[float]:
    return [float(f"{x:.{digits}g}") for x in values.tolist()]


def _traces(group: Group, n: int, key: str, axis: str) -> Iterator[dict[str, Any]]:
    if (found := curve(group.runs, key, axis)) is None:
        return
    x = _listed(found.x, 9)
    if len(group.runs) > 1:
        yield {
            "x": x + x[::-1],
            "y": _listed(found.high) + _listed(found.low[::-1]),
            "mode": "none",
            "fill": "toself",
            "fillcolor": f"{colour(n)}30",
            "hoverinfo": "skip",
        }
    yield {
        "x": x,
        "y": _listed(found.mean),
        "name": html.escape(group.name, quote=False),  # plotly reads tags in a name
        "mode": "lines+markers" if len(x) <= _MOST_MARKERS else "lines",
        "line": {"color": colour(n), "width": 1.8, "dash": "dash" if n >= len(_COLOURS) else None},
        "marker": {"size": 4},
    }


def _charts(groups: Sequence[Group], titles: dict[str, str], axis: str) -> Iterator[Chart]:
    restarts = [
        {"at": line[axis], "colour": colour(n)}
        for n, group in enumerate(groups)
        for run in group.runs
        for line in run.restarts[-_MOST_RESTART_MARKS:]
        if axis == "wall_seconds"
    ]
    for key, title in titles.items():
        traces = [t for n, group in enumerate(groups) for t in _traces(group, n, key, axis)]
        if traces:
            scale = "share" if key in _TIME else "count" if key in _FLOW else "any"
            figure = {"traces": traces, "axis": _AXES[axis], "scale": scale, "restarts": restarts}
            yield Chart(title, figure)


def returns(groups: Sequence[Group]) -> list[Chart]:
    return [
        *_charts(groups, {"eval_return": "Against steps"}, "env_steps"),
        *_charts(groups, {"eval_return": "Against time"}, "wall_seconds"),
    ]


def learning(groups: Sequence[Group]) -> list[Chart]:
    return list(_charts(groups, _LEARNING, "env_steps"))


def env_metrics(groups: Sequence[Group]) -> list[Chart]:
    lines = (line for group in groups for run in group.runs for line in run.progress)
    keys = {k for line in lines for k, x in line.items() if k.startswith("env/") and is_number(x)}
    return list(_charts(groups, {k: k.removeprefix("env/") for k in sorted(keys)}, "env_steps"))


def flow(groups: Sequence[Group]) -> list[Chart]:
    return list(_charts(groups, _FLOW, "wall_seconds"))


def busy(groups: Sequence[Group]) -> list[Chart]:
    return list(_charts(groups, _TIME, "wall_seconds"))
