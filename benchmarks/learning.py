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
from typing import Any, NamedTuple

import stock
from curves import draw
from measures import on_each_core

from headrace.runs.logs import read_metrics

ROOT = Path(__file__).parents[1]
RUNS = ROOT / "runs" / "learning"


class Case(NamedTuple):
    env: str
    algo: str
    seeds: tuple[int, ...] = (1, 2, 3)

    @property
    def name(self) -> str:
        return f"{self.env}, {self.algo}"

    def folder(self, label: object) -> Path:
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
    """Seconds from the command to its exit."""
    shutil.rmtree(out, ignore_errors=True)
    command = [sys.executable, "-m", "headrace", "train", "--env", case.env, "--algo", case.algo]
    start = time.monotonic()
    subprocess.run([*command, "--out", str(out), *flags], check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - start


def remembered(path: Path, find: Any) -> Any:
    if not path.exists():
        path.write_text(json.dumps(find()))
    return json.loads(path.read_text())


def timed(case: Case, seed: int) -> float:
    def run() -> float:
        if not case.folder("cache").exists():
            train(case, case.folder("cache"), "--steps", "1")
        return train(case, case.folder(seed), f"--seed={seed}")

    return remembered(case.folder(seed) / "seconds.json", run)


def replayed(case: Case) -> list[stock.Replay]:
    def one(run: Path) -> stock.Replay:
        return stock.Replay(*remembered(run / "stock.json", lambda: stock.replay(case.env, run)))

    return [one(case.folder(seed)) for seed in case.seeds]


def cell(values: list[float], form: str) -> str:
    """The median, then each seed's."""
    each = ", ".join(f"{value:{form}}" for value in values)
    return f"{statistics.median(values):{form}} ({each})" if len(values) > 1 else each


def main(words: list[str]) -> None:
    cases = [
        case for case in CASES + CURVE_ONLY if any(word in case.name for word in words or [""])
    ]
    seconds = {case: [timed(case, seed) for seed in case.seeds] for case in cases}
    print("| Env | Algorithm | Seconds | Return in the stock env |")
    print("| --- " * 4 + "|")
    notes = []
    scored = [case for case in cases if case in CASES]
    for case, replays in zip(scored, on_each_core(replayed, scored), strict=True):
        returns = [each.mean_return for each in replays]
        scores = cell(returns, ",.0f" if abs(returns[0]) > 50 else ".1f")
        print(f"| {case.env} | {case.algo} | {cell(seconds[case], '.0f')} | {scores} |")
        if "velocity_error" in replays[0].metrics:
            errors = cell([each.metrics["velocity_error"] for each in replays], ".3f")
            falls = cell([each.terminated for each in replays], ".1%")
            notes.append(f"- {case.name}: mean error {errors} m/s, falls in {falls} of episodes")
    print("", *notes, sep="\n")
    if not words:
        curves: dict[str, dict[str, list[Any]]] = {}
        for case in cases:
            runs = [read_metrics(case.folder(seed)) for seed in case.seeds]
            curves.setdefault(case.env, {})[case.algo] = runs
        draw(curves, ROOT / "docs" / "curves.png")


if __name__ == "__main__":
    main(sys.argv[1:])
