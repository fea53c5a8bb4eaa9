"""Time, return and curve of each preset, run with no flags: the figures in docs/agents.md.

python benchmarks/learning.py [WORD ...]      only the rows that contain one of the words

Runs are kept in runs/learning, and one that is there is not made again.
"""

import json
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from common import curves, stock
from common.arguments import is_selected
from common.processes import on_each_core
from common.runs import CHECKOUT, train_command
from common.tables import print_header, print_row
from headrace.runs.logs import read_metrics

RUNS = CHECKOUT / "runs" / "learning"


class Case(NamedTuple):
    """A preset, and the seeds that it is trained with."""

    env: str
    algo: str
    seeds: tuple[int, ...] = (1, 2, 3)

    @property
    def name(self) -> str:
        return f"{self.env}, {self.algo}"

    def folder(self, label: int | str) -> Path:
        return RUNS / f"{self.env.replace(':', '-')}-{self.algo}-{label}"


CASES = [
    Case("ant", "ppo"),
    Case("ant", "sac"),
    Case("ant", "td3"),
    Case("ant", "ddpg"),
    Case("humanoid", "ppo"),
    Case("playground:CheetahRun", "sac"),
    Case("gymnasium:Pendulum-v1", "sac"),
    Case("gymnasium:CartPole-v1", "ppo"),
    Case("barkour_joystick", "ppo"),
    Case("barkour_joystick", "ddpg", seeds=(1,)),
]
OTHER_CLASSICS = """halfcheetah hopper humanoidstandup inverted_double_pendulum inverted_pendulum
    pusher reacher swimmer walker2d"""
CURVE_ONLY = [Case(env, "sac", seeds=(1,)) for env in OTHER_CLASSICS.split()]


def train(case: Case, out: Path, *flags: str) -> float:
    """Trains in an empty folder, and returns the seconds from the command to its exit."""
    shutil.rmtree(out, ignore_errors=True)
    command = train_command(case.env, out, f"--algo={case.algo}", *flags)
    start = time.monotonic()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - start


def training_seconds(case: Case, seed: int) -> float:
    """The time of one seed's run with warm caches. It is kept in the run's folder."""
    record = case.folder(seed) / "seconds.json"
    if not record.exists():
        if not case.folder("cache").exists():
            train(case, case.folder("cache"), "--steps=1")
        seconds = train(case, case.folder(seed), f"--seed={seed}")
        record.write_text(json.dumps(seconds))
    return json.loads(record.read_text())


def stock_scores(case: Case) -> list[stock.Score]:
    """Each seed's score in the stock env. It is kept in the run's folder."""
    scores = []
    for seed in case.seeds:
        record = case.folder(seed) / "stock.json"
        if not record.exists():
            record.write_text(json.dumps(stock.score(case.env, case.folder(seed))))
        scores.append(stock.Score(*json.loads(record.read_text())))
    return scores


def by_seed(values: list[float], form: str) -> str:
    """The median, then each seed's value."""
    each = ", ".join(format(value, form) for value in values)
    if len(values) == 1:
        return each
    return f"{statistics.median(values):{form}} ({each})"


def print_table(cases: list[Case], seconds: dict[Case, list[float]]) -> None:
    print_header("Env", "Algorithm", "Seconds", "Return in the stock env")
    notes = []
    for case, scores in zip(cases, on_each_core(stock_scores, cases), strict=True):
        returns = [score.mean_return for score in scores]
        form = ",.0f" if abs(returns[0]) > 50 else ".1f"
        print_row(case.env, case.algo, by_seed(seconds[case], ".0f"), by_seed(returns, form))
        if "velocity_error" in scores[0].metrics:
            errors = by_seed([score.metrics["velocity_error"] for score in scores], ".3f")
            falls = by_seed([score.terminated for score in scores], ".1%")
            notes.append(f"- {case.name}: mean error {errors} m/s, falls in {falls} of episodes")
    print("", *notes, sep="\n")


def draw_curves(cases: list[Case]) -> None:
    runs_by_env: dict[str, curves.RunsByAlgo] = {}
    for case in cases:
        runs = [read_metrics(case.folder(seed)) for seed in case.seeds]
        runs_by_env.setdefault(case.env, {})[case.algo] = runs
    curves.draw(runs_by_env, CHECKOUT / "docs" / "curves.png")


def main(words: list[str]) -> None:
    cases = [case for case in CASES + CURVE_ONLY if is_selected(case.name, words)]
    seconds = {case: [training_seconds(case, seed) for seed in case.seeds] for case in cases}
    print_table([case for case in cases if case in CASES], seconds)
    if not words:
        draw_curves(cases)


if __name__ == "__main__":
    main(sys.argv[1:])
