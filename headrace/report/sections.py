"""The HTML of each section of the report."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import NamedTuple

from headrace.config import loader
from headrace.config.formatting import short
from headrace.report import charts, reading
from headrace.report.formats import duration, number
from headrace.report.groups import Group
from headrace.report.markup import Markup, json_script, table, tag
from headrace.report.reading import RESUMED, Run
from headrace.report.verdict import verdict

_WAITS_FOR = {"learner": ("actors", "replay"), "actors": ("learner", "replay"), "replay": ()}
_MIN_VISIBLE_SHARE = 0.005
_MAX_RESTARTS = 200
_NO_VALUE = "\N{EN DASH}"


class _Segment(NamedTuple):
    """A part of a role's bar of time."""

    css_class: str
    label: str
    share: float


def _label(group: Group, name: str) -> Markup:
    """A name, after a swatch of its group's colour."""
    swatch = tag("i", class_="swatch", style=f"background:{charts.colour(group)}")
    return tag("span", swatch, name)


def verdict_box(group: Group) -> Markup:
    settings = group.common_settings
    task = ", ".join(filter(None, [settings.env, settings.backend, settings.algo]))
    heading = tag("h2", _label(group, group.name), tag("small", task))
    sentences = tag("ul", *map(_list_item, verdict(group.runs)))
    return tag("section", heading, sentences, class_="verdict")


def _list_item(sentence: str) -> Markup:
    """What stands between backticks becomes code, unless a quoted error has an unpaired one."""
    if sentence.count("`") % 2:
        return tag("li", sentence)
    parts = enumerate(sentence.split("`"))
    return tag("li", *(tag("code", part) if index % 2 else part for index, part in parts))


def chart_grid(drawn: Sequence[charts.Chart], css_class: str = "grid") -> Iterator[Markup]:
    cells = [
        tag("figure", tag("figcaption", title), tag("div", class_="chart"), json_script(figure))
        for title, figure in drawn
    ]
    if cells:
        yield tag("div", *cells, class_=css_class)


def returns(groups: Sequence[Group]) -> Iterator[Markup]:
    drawn = charts.returns(groups)
    yield from chart_grid(drawn, "grid wide")
    if any(run.baseline_return is not None for group in groups for run in group.runs):
        yield tag("p", "A dotted line is the return of doing nothing, from the same starts.")
    if drawn and any(len(group.runs) > 1 for group in groups):
        yield tag(
            "p", "A line is the mean of the seeds that got that far, and its band spans them."
        )


def runs(groups: Sequence[Group]) -> Iterator[Markup]:
    rows = [_run_row(group, run) for group in groups for run in group.runs]
    yield table(rows[0].keys(), (row.values() for row in rows))


def _run_row(group: Group, run: Run) -> dict[str, object]:
    """The cells of a run's row, by heading."""
    rate = reading.mean([run], "env_steps_per_second")
    return {
        "Run": _label(group, run.name),
        "Seed": run.settings.seed,
        "Status": run.status,
        "Return": _NO_VALUE if run.last_return is None else number(run.last_return),
        "Best": _NO_VALUE if run.best_return is None else number(run.best_return),
        "Steps": short(run.env_steps),
        "Time": duration(run.wall_seconds),
        "Steps/s": _NO_VALUE if rate is None else short(rate),
        "Engine": run.summary.get("engine") or _NO_VALUE,
        "Learner": run.summary.get("device") or _NO_VALUE,
    }


def time_spent(groups: Sequence[Group]) -> Iterator[Markup]:
    for group in groups:
        shares = reading.time_shares(group.runs)
        bars = [_time_bar(role, shares) for role in _WAITS_FOR if f"{role}_busy" in shares]
        if bars:
            yield tag("div", tag("h3", _label(group, group.name)), *bars, class_="roles")
    yield from chart_grid(charts.busy(groups))


def _time_bar(role: str, shares: dict[str, float]) -> Markup:
    segments = [_Segment("busy", "busy", shares[f"{role}_busy"])]
    for other in _WAITS_FOR[role]:
        share = shares.get(f"{role}_wait_{other}", 0)
        segments.append(_Segment(other, f"waiting for {other}", share))
    segments.append(_Segment("idle", "idle", 1 - sum(segment.share for segment in segments)))
    pieces = []
    legend = []
    for css_class, label, share in segments:
        if share >= _MIN_VISIBLE_SHARE:
            pieces.append(tag("span", class_=css_class, style=f"width:{share:.1%}"))
            swatch = tag("i", class_=f"swatch {css_class}")
            legend.append(tag("span", swatch, f"{share:.0%} {label}"))
    bar = tag("div", *pieces, class_="bar")
    return tag("div", tag("b", role), bar, tag("div", *legend, class_="key"), class_="role")


def restarts(groups: Sequence[Group]) -> Iterator[Markup]:
    lines = [(group, run, line) for group in groups for run in group.runs for line in run.restarts]
    if not lines:
        yield tag("p", "None.")
        return
    if len(lines) > _MAX_RESTARTS:
        yield tag("p", f"The last {_MAX_RESTARTS} of {len(lines):,}; metrics.jsonl has them all.")
    rows = [
        (
            _label(group, run.name),
            duration(line["wall_seconds"]),
            short(line["env_steps"]),
            "resumed" if line["restart"] == RESUMED else line["restart"],
            line.get("cause", ""),
        )
        for group, run, line in lines[-_MAX_RESTARTS:]
    ]
    yield table(("Run", "Time", "Steps", "What", "Cause"), rows)


def settings(groups: Sequence[Group]) -> Iterator[Markup]:
    """A table of the settings that differ between the groups, and a folded one of the rest."""
    columns = [_setting_texts(group) for group in groups]
    differing = []
    common = []
    for name in columns[0]:
        texts = [column[name] for column in columns]
        if len(set(texts)) > 1:
            differing.append([name, *texts])
        elif texts[0] != _NO_VALUE:
            common.append([name, texts[0]])
    if differing:
        labels = [_label(group, group.name) for group in groups]
        yield table(["Setting that differs", *labels], differing)
    title = "Settings in common" if differing else "Every setting"
    yield tag("details", tag("summary", title), table(("Setting", "Value"), common))


def _setting_texts(group: Group) -> dict[str, str]:
    """Each setting as text. Those that the group's algorithm does not read have no value."""
    values = asdict(group.runs[0].settings)
    values["seed"] = tuple(run.settings.seed for run in group.runs)
    values |= dict.fromkeys(loader.unread(values, values["algo"]))
    return {name: _as_text(value) for name, value in values.items()}


def _as_text(value: object) -> str:
    if value is None:
        return _NO_VALUE
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, default=str)
