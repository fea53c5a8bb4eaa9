"""A sweep's results: as sentences, as a table and as a page of plots."""

import html
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import accumulate
from statistics import fmean, stdev
from typing import Any

from headrace.report import layout, sections
from headrace.report.charts import Chart, Figure, Scale, Trace
from headrace.report.formats import counted, number
from headrace.report.markup import table, tag

_GREY = "#9aa3ad"
_BLUE = "#0072b2"
_ORANGE = "#d55e00"


class Status(StrEnum):
    DONE = "done"
    PRUNED = "pruned"
    FAILED = "failed"


def return_in_words(value: float | None) -> str:
    return "no return" if value is None else f"return {number(value)}"


def _as_text(value: Any, exact: bool = False) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return f"{value:.4g}" if isinstance(value, float) and not exact else str(value)


@dataclass(frozen=True)
class TrialResult:
    """A trial that has ended."""

    number: int
    status: Status
    eval_return: float | None  # its last
    values: dict[str, Any]  # of the settings that vary
    curve: dict[float, float]  # its return, by the share of its length that was done
    error: str | None

    @property
    def in_words(self) -> str:
        values = " ".join(f"{name}={_as_text(value)}" for name, value in self.values.items())
        ending = self.error or return_in_words(self.eval_return)
        return f"trial {self.number} {self.status}: {ending} | {values}"


@dataclass(frozen=True)
class Outcome:
    """A sweep's trials, and the returns of the best one's settings by fresh seed."""

    trials: list[TrialResult]
    confirmed: dict[int, float | None] = field(default_factory=dict)

    @property
    def ranked(self) -> list[TrialResult]:
        """Those that were done come first, by their returns."""
        order = list(Status)
        return sorted(self.trials, key=lambda x: (order.index(x.status), -(x.eval_return or 0)))

    @property
    def best(self) -> TrialResult | None:
        return next((trial for trial in self.ranked if trial.status is Status.DONE), None)

    def table(self, exact: bool) -> list[list[str]]:
        """Its first row is the headings."""
        names = list(self.trials[0].values)
        rows = [["trial", "status", "eval_return", *names]]
        for trial in self.ranked:
            score = ""
            if trial.eval_return is not None:
                score = str(trial.eval_return) if exact else number(trial.eval_return)
            values = [_as_text(trial.values[name], exact) for name in names]
            rows.append([str(trial.number), trial.status.value, score, *values])
        return rows

    def verdict(self) -> Iterator[str]:
        assert self.best is not None
        yield f"Trial {self.best.number} was best, with a {return_in_words(self.best.eval_return)}."
        returns = [value for value in self.confirmed.values() if value is not None]
        if returns:
            spread = f" ± {number(stdev(returns))}" if len(returns) > 1 else ""
            seeds = counted(len(returns), "fresh seed")
            yield f"On {seeds} its settings give {number(fmean(returns))}{spread}."
        if failures := len(self.confirmed) - len(returns):
            yield f"They gave no return on {counted(failures, 'fresh seed')}."


def page(title: str, outcome: Outcome, logarithmic: Container[str]) -> str:
    """The HTML. `logarithmic` has the settings whose range is."""
    headings, *rows = outcome.table(exact=False)
    verdict = tag("ul", *(tag("li", sentence) for sentence in outcome.verdict()))
    overall = [_progress(outcome), _curves(outcome)]
    effects = [_effect(outcome, name, name in logarithmic) for name in outcome.trials[0].values]
    return layout.document(
        title,
        tag("h1", "Headrace sweep"),
        tag("section", tag("h2", title), verdict, class_="verdict"),
        tag("section", tag("h2", "Returns"), *sections.chart_grid(overall, "grid wide")),
        tag("p", "Pruned trials are grey, with the return that they had. The best is orange."),
        tag("section", tag("h2", "Return against each setting"), *sections.chart_grid(effects)),
        tag("section", tag("h2", "Trials"), table(headings, rows)),
    )


def _colour(outcome: Outcome, trial: TrialResult) -> str:
    if trial.status is not Status.DONE:
        return _GREY
    return _ORANGE if trial == outcome.best else _BLUE


def _scatter(outcome: Outcome, positions: list[Any]) -> Trace:
    return {
        "x": positions,
        "y": [trial.eval_return for trial in outcome.trials],
        "text": [f"trial {trial.number}" for trial in outcome.trials],
        "name": "",
        "mode": "markers",
        "marker": {"size": 7, "color": [_colour(outcome, trial) for trial in outcome.trials]},
    }


def _chart(title: str, axis: str, traces: list[Trace], axis_type: str = "linear") -> Chart:
    axis = html.escape(axis, quote=False)
    figure = Figure(traces=traces, axis=axis, scale=Scale.ANY, restarts=[], axis_type=axis_type)
    return Chart(title, figure)


def _progress(outcome: Outcome) -> Chart:
    done = [trial for trial in outcome.trials if trial.status is Status.DONE]
    best_so_far = {
        "x": [trial.number for trial in done],
        "y": list(accumulate((trial.eval_return or 0 for trial in done), max)),
        "name": "best so far",
        "mode": "lines",
        "line": {"color": _ORANGE, "shape": "hv", "width": 1.2},
    }
    points = _scatter(outcome, [trial.number for trial in outcome.trials])
    return _chart("Of each trial, and the best so far", "trial", [best_so_far, points])


def _curves(outcome: Outcome) -> Chart:
    traces = []
    for trial in reversed(outcome.ranked):  # so that the best is on top
        curve = dict(sorted(trial.curve.items()))
        if trial.status is Status.DONE and trial.eval_return is not None:
            curve[1.0] = trial.eval_return
        line = {"color": _colour(outcome, trial), "width": 1.4}
        points = {"x": list(curve), "y": list(curve.values())}
        traces.append({**points, "name": f"trial {trial.number}", "mode": "lines", "line": line})
    return _chart("While each trial trained", "share of its length", traces)


def _effect(outcome: Outcome, name: str, is_logarithmic: bool) -> Chart:
    values = [trial.values[name] for trial in outcome.trials]
    if all(type(value) in (int, float) for value in values):
        return _chart(
            name, name, [_scatter(outcome, values)], "log" if is_logarithmic else "linear"
        )
    texts = [html.escape(_as_text(value), quote=False) for value in values]  # plotly reads tags
    return _chart(name, name, [_scatter(outcome, texts)], "category")
