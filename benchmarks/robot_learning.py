"""What the presets reach in a given time, on robots above all: a table in docs/agents.md.

python benchmarks/robot_learning.py [WORD ...]      only the rows that contain one of the words

A row's minutes are those of a core with a peak of 180 GFLOP/s, and are scaled to this machine. All
the rows take about ten hours on such a core. Runs are kept in runs/robot_learning, and one that is
there is not made again.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from common import stock
from common.arguments import is_selected
from common.pace import machine_pace
from common.processes import one_jax_thread
from common.runs import CHECKOUT, train_command
from common.tables import print_header, print_row, spread
from headrace.runs.logs import read_metrics

RUNS = CHECKOUT / "runs" / "robot_learning"
EPISODES = 48  # of a robot, whose stock env is slow
NOTED = ("reward/tracking_lin_vel", "velocity_error", "at_target")


class Case(NamedTuple):
    env: str
    minutes: int
    flags: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return " ".join([self.env.removeprefix("playground:"), *self.flags])

    @property
    def seeds(self) -> tuple[int, ...]:
        return (1,) if self.minutes >= 30 else (1, 2, 3)

    def folder(self, label: int | str) -> Path:
        return RUNS / f"{self.name.replace(' --algo=', '-')}-{self.minutes}-{label}"


CASES = [
    Case("playground:Go1JoystickFlatTerrain", 8),
    Case("playground:Go1JoystickFlatTerrain", 30),
    Case("playground:Go1JoystickRoughTerrain", 30),
    Case("playground:BerkeleyHumanoidJoystickFlatTerrain", 30),
    Case("playground:PandaPickCube", 30),
    Case("playground:G1JoystickFlatTerrain", 60),
    Case("playground:Go1Getup", 60),
    Case("playground:LeapCubeRotateZAxis", 60),
    Case("barkour_joystick", 10, ("--algo=ddpg",)),
    Case("barkour_joystick", 10, ("--algo=sac",)),
    Case("playground:CheetahRun", 4),
    Case("ant", 2, ("--algo=ppo",)),
]


def train(case: Case, out: Path, *flags: str) -> None:
    shutil.rmtree(out, ignore_errors=True)
    command = train_command(case.env, out, *case.flags, *flags)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def score(case: Case, seed: int, pace: float) -> stock.Score:
    """Trains with cached kernels, and plays the final policy in the stock env."""
    out = case.folder(seed)
    record = out / "stock.json"
    if not record.exists():
        if not case.folder("cache").exists():
            train(case, case.folder("cache"), "--steps=1")
        train(case, out, f"--seed={seed}", f"--seconds={60 * case.minutes * pace:.0f}")
        episodes = EPISODES if case.env.startswith("playground:") else stock.EPISODES
        record.write_text(json.dumps(stock.score(case.env, out, episodes)))
    return stock.Score(*json.loads(record.read_text()))


def main(words: list[str]) -> None:
    pace = machine_pace()
    print(f"This machine's pace is {pace:.2f}.\n")
    print_header("Task", "Minutes", "Doing nothing", "Return", "Ended early", "Also")
    for case in CASES:
        if not is_selected(f"{case.name} {case.minutes}", words):
            continue
        scores = [score(case, seed, pace) for seed in case.seeds]
        lines = read_metrics(case.folder(case.seeds[0]))
        baseline = next(line["eval_baseline_return"] for line in lines if "eval_return" in line)
        noted = [key for key in NOTED if key in scores[0].metrics]
        print_row(
            case.name,
            case.minutes,
            f"{baseline:,.1f}",
            spread([each.mean_return for each in scores], ",.1f"),
            spread([each.terminated for each in scores], ".0%"),
            ", ".join(f"{key} {spread([s.metrics[key] for s in scores], '.2f')}" for key in noted),
        )


if __name__ == "__main__":
    one_jax_thread()
    main(sys.argv[1:])
