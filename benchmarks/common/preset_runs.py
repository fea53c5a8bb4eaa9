"""Runs presets as a user would, and scores their policies in the stock env.

Runs are kept in runs/presets, and one that is there is not made again.
"""

import json
import shutil
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from common import curves, stock
from common.processes import on_each_core
from common.runs import CHECKOUT, read_summary, train_command
from headrace.runs.logs import read_metrics

RUNS = CHECKOUT / "runs" / "presets"


class Case(NamedTuple):
    """A preset, and the seeds that it is trained with."""

    env: str
    algo: str | None = None  # None for the env's own
    seeds: tuple[int, ...] = (1, 2, 3)
    minutes: int | None = None  # at a pace of 1, in place of the preset's steps
    episodes: int = stock.EPISODES

    @property
    def task(self) -> str:
        name = self.env.removeprefix("playground:")
        return f"{name}, {self.minutes} minutes" if self.minutes else name

    @property
    def name(self) -> str:
        return f"{self.task}, {self.algo or 'default'}"

    def folder(self, label: int | str) -> Path:
        return RUNS / "-".join([*self.name.replace(":", " ").replace(",", "").split(), str(label)])


class Result(NamedTuple):
    """Of one seed."""

    folder: Path
    seconds: float  # from the command to its exit, with warm caches
    score: stock.Score


def measure(cases: list[Case], pace: float = 1.0) -> dict[Case, list[Result]]:
    """Trains one run at a time, and then scores them all."""
    runs = [(case, seed) for case in cases for seed in case.seeds]
    seconds = [training_seconds(case, seed, pace) for case, seed in runs]
    scores = on_each_core(_stock_score, runs)
    results: dict[Case, list[Result]] = {case: [] for case in cases}
    for (case, seed), taken, score in zip(runs, seconds, scores, strict=True):
        results[case].append(Result(case.folder(seed), taken, score))
    return results


def training_seconds(case: Case, seed: int, pace: float = 1.0) -> float:
    record = case.folder(seed) / "seconds.json"
    if not record.exists():
        if not case.folder("cache").exists():
            _train(case, case.folder("cache"), "--steps=1")
        limit = [f"--seconds={60 * case.minutes * pace:.0f}"] if case.minutes else []
        record.write_text(json.dumps(_train(case, case.folder(seed), f"--seed={seed}", *limit)))
    return json.loads(record.read_text())


def _train(case: Case, out: Path, *flags: str) -> float:
    shutil.rmtree(out, ignore_errors=True)
    algo = [f"--algo={case.algo}"] if case.algo else []
    start = time.monotonic()
    subprocess.run(
        train_command(case.env, out, *algo, *flags), check=True, stdout=subprocess.DEVNULL
    )
    return time.monotonic() - start


def _stock_score(run: tuple[Case, int]) -> stock.Score:
    case, seed = run
    record = case.folder(seed) / "stock.json"
    if not record.exists():
        record.write_text(json.dumps(stock.score(case.env, case.folder(seed), case.episodes)))
    return stock.Score(*json.loads(record.read_text()))


def draw_curves(cases: list[Case], picture: str) -> None:
    """Draws each of the cases' runs that has been made, into this file in docs/."""
    runs_by_task: dict[str, curves.RunsByAlgo] = {}
    for case in cases:
        for folder in map(case.folder, case.seeds):
            if (folder / "seconds.json").exists():
                by_algo = runs_by_task.setdefault(case.task, {})
                by_algo.setdefault(read_summary(folder)["algo"], []).append(read_metrics(folder))
    curves.draw(runs_by_task, CHECKOUT / "docs" / picture)
