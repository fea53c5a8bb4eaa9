"""Writes run folders for the report to read, and reads its page back."""

import json
from html.parser import HTMLParser

from headrace.config.settings import Settings
from headrace.report.groups import read_groups
from headrace.report.verdict import verdict
from headrace.runs import folder
from tests.saved import new_run


def write_run(path, lines=(), summary=None, **settings):
    """Makes a run folder with these metrics, without training."""
    new_run(Settings(**{"env": "ant", "out": str(path)} | settings))
    (path / "metrics.jsonl").write_text("".join(json.dumps(each) + "\n" for each in lines))
    folder.write_json(path / "summary.json", {"status": "done"} | (summary or {}))
    return path


def line(steps, seconds=None, **figures):
    """A line of metrics, by default of a run that takes 100 steps a second."""
    return {"wall_seconds": seconds or steps / 100, "env_steps": steps, **figures}


def evaluation(steps, value, seconds=None):
    return line(steps, seconds, eval_env_steps=steps, eval_return=value, eval_return_std=0.0)


def evaluations(*values):
    """The lines of evaluations with these returns, 1,000 steps apart."""
    return [evaluation(1000 * n, value) for n, value in enumerate(values)]


def verdict_text(*paths):
    (group,) = read_groups(paths)
    return " ".join(verdict(group.runs))


class ParsedPage(HTMLParser):
    """A page as a browser would parse it: its tags, text, table rows and charts by title."""

    def __init__(self, text):
        super().__init__()
        self.tags = []
        self.texts = []
        self.rows = []
        self.charts = {}
        self.feed(text)

    def handle_starttag(self, name, attributes):
        self.tags.append(name)
        self.is_json = ("type", "application/json") in attributes
        if name in ("tr", "details"):
            self.rows.append([])

    def handle_data(self, text):
        if self.is_json:
            self.charts[self.texts[-1]] = json.loads(text)
        elif self.tags[-1] not in ("script", "style"):
            self.texts.append(text)
            if self.rows and "script" not in self.tags[-2:]:
                self.rows[-1].append(text)
