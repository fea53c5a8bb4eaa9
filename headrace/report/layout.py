"""Assembles the page: its sections in the order that a reader needs them, and its scripts."""

from collections.abc import Iterator, Sequence
from importlib.resources import files

from headrace.report import charts, sections
from headrace.report.groups import Folder, Group, read_groups
from headrace.report.markup import Markup, tag

_HEAD = Markup(
    '<meta charset="utf-8"><meta name="generator" content="Headrace">'
    '<meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; '
    "script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:\">"
    '<link rel="icon" href="data:,">'
)


def page(folders: Sequence[Folder]) -> str:
    """The report on some run folders and `--seeds` folders, as HTML. Raises `BadInput`."""
    groups = read_groups(folders)
    return document(
        ", ".join(group.name for group in groups),
        tag("h1", "Headrace report"),
        *map(sections.verdict_box, groups),
        *_sections(groups),
    )


def document(name: str, *content: Markup) -> str:
    """A whole page, with the style and the scripts that its charts need."""
    title = tag("title", f"{name} - Headrace")
    head = tag("head", _HEAD, title, tag("style", _asset("headrace.report", "page.css")))
    body = tag(
        "body",
        *content,
        tag("script", _asset("plotly", "package_data", "plotly.min.js")),
        tag("script", _asset("headrace.report", "page.js")),
    )
    text = "<!doctype html>" + tag("html", head, body, lang="en")
    return text.encode(errors="replace").decode()  # a folder's name need not be valid Unicode


def _sections(groups: Sequence[Group]) -> Iterator[Markup]:
    """The sections that have something to show."""
    grid = sections.chart_grid
    contents = {
        "Evaluation return": sections.returns(groups),
        "Curriculum": grid(charts.curriculum(groups)),
        "Runs": sections.runs(groups),
        "Where the time went": sections.time_spent(groups),
        "Throughput, ratio and lag": grid(charts.throughput(groups)),
        "Losses and learning": grid(charts.learning(groups)),
        "Reward terms and env metrics, for each step": grid(charts.env_metrics(groups)),
        "Restarts": sections.restarts(groups),
        "Settings": sections.settings(groups),
    }
    for heading, content in contents.items():
        if elements := list(content):
            yield tag("section", tag("h2", heading), *elements)


def _asset(package: str, *path: str) -> Markup:
    return Markup(files(package).joinpath(*path).read_text("utf-8"))
