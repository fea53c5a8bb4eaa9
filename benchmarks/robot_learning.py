"""What the robots' presets reach, and how soon: a table and the curves in docs/agents.md.

python benchmarks/robot_learning.py [WORD ...]      only the rows that contain one of the words

A row that names its minutes runs for those in place of its preset's steps. They are the minutes of
a core with a peak of 180 GFLOP/s, and are scaled to this machine. All the rows take about five
hours on such a core.
"""

import sys
from functools import partial

from common.arguments import is_selected
from common.pace import machine_pace
from common.preset_runs import Case, Result, draw_curves, measure
from common.processes import one_jax_thread
from common.runs import read_summary
from common.tables import print_header, print_row, spread
from headrace.runs.logs import read_metrics

NOTED = ("reward/tracking_lin_vel", "velocity_error", "at_target")

_robot = partial(Case, episodes=48)  # Playground's stock envs are slow
_long = partial(_robot, seeds=(1,))
CASES = [
    _robot("playground:Go1JoystickFlatTerrain"),
    _long("playground:Go1JoystickFlatTerrain", minutes=30),
    _robot("playground:Go1JoystickRoughTerrain"),
    _long("playground:BerkeleyHumanoidJoystickFlatTerrain"),
    _robot("playground:PandaPickCube"),
    _long("playground:G1JoystickFlatTerrain", minutes=60),
    _long("playground:Go1Getup", minutes=60),
    _long("playground:LeapCubeRotateZAxis", minutes=60),
    Case("barkour_joystick", "ppo"),
    Case("barkour_joystick", "sac"),
    Case("barkour_joystick", "ddpg"),
]


def print_case(case: Case, results: list[Result]) -> None:
    folder = results[0].folder
    lines = read_metrics(folder)
    baseline = next(line["eval_baseline_return"] for line in lines if "eval_return" in line)
    scores = [result.score for result in results]
    noted = [key for key in NOTED if key in scores[0].metrics]
    print_row(
        case.name,
        f"{read_summary(folder)['env_steps'] / 1e6:.0f}M",
        spread([result.seconds / 60 for result in results], ".1f"),
        f"{baseline:,.1f}",
        spread([score.mean_return for score in scores], ",.1f"),
        spread([score.terminated for score in scores], ".0%"),
        ", ".join(f"{key} {spread([s.metrics[key] for s in scores], '.2f')}" for key in noted),
    )


def main(words: list[str]) -> None:
    pace = machine_pace()
    print(f"This machine's pace is {pace:.2f}.\n", flush=True)
    measured = measure([case for case in CASES if is_selected(case.name, words)], pace)
    print_header("Task", "Steps", "Minutes", "Doing nothing", "Return", "Ended early", "Also")
    for case, results in measured.items():
        print_case(case, results)
    if not words:
        draw_curves(CASES, "robots.png")


if __name__ == "__main__":
    one_jax_thread()
    main(sys.argv[1:])
