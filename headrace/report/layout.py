"""The page: its sections, in the order that a reader needs them."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from importlib.resources import files
from typing import Any

from headrace.config import loader
from headrace.config.kinds import short
from headrace.report import charts, reading
from headrace.report.markup import Markup, data, table, tag
from headrace.report.reading import Group, Run
from headrace.report.verdict import duration, figure, verdict

_HEAD = Markup(
    '<meta charset="utf-8"><meta name="generator" content="Headrace">'
    '<meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; '
    "script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:\">"
    '<link rel="icon" href="data:,">'
)
_WAITS = {"learner": ("actors", "replay"), "actors": ("learner", "replay"), "replay": ()}
_MOST_RESTARTS = 200
_NOTHING = "\N{EN DASH}"


def _named(n: int, name: str) -> Markup:
    return tag("span", tag("i", class_="swatch", style=f"background:{charts.colour(n)}"), name)


def _sentence(text: str) -> Markup:
    parts = text.split("`")
    if len(parts) % 2 == 0:  # an error's own backtick
        return tag("li", text)
    return tag("li", *(tag("code", part) if n % 2 else part for n, part in enumerate(parts)))


def _verdicts(groups: Sequence[Group]) -> Iterator[Markup]:
    for n, group in enumerate(groups):
        s = group.runs[0].settings
        task = ", ".join(filter(None, [s.env, s.backend, s.algo]))
        heading = tag("h2", _named(n, group.name), tag("small", task))
        sentences = tag("ul", *map(_sentence, verdict(group.runs)))
        yield tag("section", heading, sentences, class_="verdict")


def _figures(n: int, run: Run) -> list[object]:
    rate = reading.mean([run], "env_steps_per_second")
    return [
        _named(n, run.name),
        run.settings.seed,
        run.status,
        *(_NOTHING if x is None else figure(x) for x in (run.last_return, run.best_return)),
        short(run.total("env_steps")),
        duration(run.total("wall_seconds")),
        _NOTHING if rate is None else short(rate),
        *(run.summary.get(key) or _NOTHING for key in ("engine", "device")),
    ]


def _runs(groups: Sequence[Group]) -> Markup:
    heads = ("Run", "Seed", "Status", "Return", "Best", "Steps", "Time", "Steps/s")
    rows = (_figures(n, run) for n, group in enumerate(groups) for run in group.runs)
    return table((*heads, "Engine", "Learner"), rows)


def _grid(found: Sequence[charts.Chart], kind: str = "grid") -> list[Markup]:
    cells = [
        tag("figure", tag("figcaption", title), tag("div", class_="chart"), data(figure))
        for title, figure in found
    ]
    return [tag("div", *cells, class_=kind)] if cells else []


def _bar(stage: str, time: dict[str, float]) -> Markup:
    parts = [("busy", "busy", time[f"{stage}_busy"])] + [
        (other, f"waiting for {other}", time.get(f"{stage}_wait_{other}", 0))
        for other in _WAITS[stage]
    ]
    parts.append(("idle", "idle", 1 - sum(share for *_, share in parts)))
    parts = [part for part in parts if part[2] >= 0.005]
    pieces = (tag("span", class_=kind, style=f"width:{share:.1%}") for kind, _, share in parts)
    key = (
        tag("span", tag("i", class_=f"swatch {kind}"), f"{share:.0%} {words}")
        for kind, words, share in parts
    )
    bar = tag("div", *pieces, class_="bar")
    return tag("div", tag("b", stage), bar, tag("div", *key, class_="key"), class_="stage")


def _time(groups: Sequence[Group]) -> Iterator[Markup]:
    for n, group in enumerate(groups):
        time = reading.shares(group.runs)
        if bars := [_bar(stage, time) for stage in _WAITS if f"{stage}_busy" in time]:
            yield tag("div", tag("h3", _named(n, group.name)), *bars, class_="stages")
    yield from _grid(charts.busy(groups))


def _restarts(groups: Sequence[Group]) -> Iterator[Markup]:
    events = [(n, run, e) for n, g in enumerate(groups) for run in g.runs for e in run.restarts]
    rows = [
        (
            _named(n, run.name),
            duration(event["wall_seconds"]),
            short(event["env_steps"]),
            "resumed" if event["restart"] == "run" else event["restart"],
            event.get("cause", ""),
        )
        for n, run, event in events[-_MOST_RESTARTS:]
    ]
    if len(events) > len(rows):
        yield tag("p", f"The last {len(rows)} of {len(events):,}; metrics.jsonl has them all.")
    yield table(("Run", "Time", "Steps", "What", "Cause"), rows) if rows else tag("p", "None.")


def _shown(value: Any) -> str:
    if value is None:
        return _NOTHING
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _settings(groups: Sequence[Group]) -> Iterator[Markup]:
    columns = []
    for group in groups:
        values = asdict(group.runs[0].settings)
        values["seed"] = tuple(run.settings.seed for run in group.runs)
        values |= dict.fromkeys(loader.unread(values, values["algo"]))
        columns.append({name: _shown(value) for name, value in values.items()})
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    if differing := [row for row in rows if len(set(row[1:])) > 1]:
        names = (_named(n, group.name) for n, group in enumerate(groups))
        yield table(("Setting that differs", *names), differing)
    shared = [row[:2] for row in rows if set(row[1:]) == {row[1]} and row[1] != _NOTHING]
    title = "Settings in common" if differing else "Every setting"
    yield tag("details", tag("summary", title), table(("Setting", "Value"), shared))


def _asset(package: str, *path: str) -> Markup:
    return Markup(files(package).joinpath(*path).read_text("utf-8"))


def page(runs: Sequence[str | os.PathLike[str] | Any]) -> str:
    """`runs` are run folders and `--seeds` folders, as text or as paths. Raises `BadInput`."""
    groups = reading.groups(runs)
    returns = _grid(charts.returns(groups), "grid wide")
    if returns and any(len(group.runs) > 1 for group in groups):
        note = "A line is the mean of the seeds that got that far, and its band spans them."
        returns.append(tag("p", note))
    sections = {
        "Evaluation return": returns,
        "Runs": [_runs(groups)],
        "Where the time went": list(_time(groups)),
        "Throughput, ratio and lag": _grid(charts.flow(groups)),
        "Losses and learning": _grid(charts.learning(groups)),
        "Reward terms and env metrics, for each step": _grid(charts.env_metrics(groups)),
        "Restarts": list(_restarts(groups)),
        "Settings": list(_settings(groups)),
    }
    title = tag("title", f"{', '.join(group.name for group in groups)} - Headrace")
    body = tag(
        "body",
        tag("h1", "Headrace report"),
        *_verdicts(groups),
        *(tag("section", tag("h2", name), *parts) for name, parts in sections.items() if parts),
        tag("script", _asset("plotly", "package_data", "plotly.min.js")),
        tag("script", _asset("headrace.report", "page.js")),
    )
    head = tag("head", _HEAD, title, tag("style", _asset("headrace.report", "page.css")))
    text = "<!doctype html>" + tag("html", head, body, lang="en")
    return text.encode(errors="replace").decode()  # a folder's name need not be Unicode
