"""What the classic envs' presets reach, and how soon: a table and the curves in docs/agents.md.

python benchmarks/learning.py [WORD ...]      only the rows that contain one of the words
"""

import sys

from common.arguments import is_selected
from common.preset_runs import Case, Result, draw_curves, measure, training_seconds
from common.runs import read_summary
from common.tables import print_header, print_row, spread

CASES = [
    Case("ant", "ppo"),
    Case("ant", "sac"),
    Case("ant", "td3"),
    Case("ant", "ddpg"),
    Case("humanoid", "ppo"),
    Case("hopper", "sac"),
    Case("playground:CheetahRun", "sac"),
    Case("gymnasium:Pendulum-v1", "sac"),
    Case("gymnasium:CartPole-v1", "ppo"),
]
OTHER_CLASSICS = """halfcheetah humanoidstandup inverted_double_pendulum inverted_pendulum pusher
    reacher swimmer walker2d"""
CURVE_ONLY = [Case(env, "sac", seeds=(1,)) for env in OTHER_CLASSICS.split()]


def drop_from_peak(result: Result) -> float:
    """How far the run's last evaluation is below its best, as a share of that."""
    summary = read_summary(result.folder)
    best = summary["best_eval_return"]
    return (best - summary["eval_return"]) / abs(best)


def main(words: list[str]) -> None:
    for case in CURVE_ONLY:
        if is_selected(case.name, words):
            training_seconds(case, *case.seeds)
    measured = measure([case for case in CASES if is_selected(case.name, words)])
    print_header("Env", "Algorithm", "Seconds", "Return in the stock env", "Below its peak")
    for case, results in measured.items():
        print_row(
            case.env,
            case.algo,
            spread([result.seconds for result in results], ".0f"),
            spread([result.score.mean_return for result in results], ",.0f"),
            spread([drop_from_peak(result) for result in results], ".0%"),
        )
    if not words:
        draw_curves(CASES + CURVE_ONLY, "curves.png")


if __name__ == "__main__":
    main(sys.argv[1:])
