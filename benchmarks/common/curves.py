"""Evaluation return against wall time: a panel for each env, and a line for each run."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

COLOURS = {"sac": "#0072b2", "ppo": "#d55e00", "td3": "#009e73", "ddpg": "#cc79a7"}
COLUMNS = 3

Lines = list[dict[str, Any]]  # of one metrics.jsonl


def draw(envs: dict[str, dict[str, list[Lines]]], path: Path) -> None:
    rows = -(-len(envs) // COLUMNS)
    figure = Figure(figsize=(3.4 * COLUMNS, 2.2 * rows), layout="constrained")
    for number, (env, algos) in enumerate(envs.items(), 1):
        panel = figure.add_subplot(rows, COLUMNS, number)
        for algo, runs in algos.items():
            for index, lines in enumerate(runs):
                points = [
                    (x["wall_seconds"], x["eval_return"]) for x in lines if "eval_return" in x
                ]
                label = None if index else algo
                panel.plot(*zip(*points, strict=True), color=COLOURS[algo], lw=1.2, label=label)
        panel.set_title(env, fontsize=10)
        panel.set_xlim(left=0)
        panel.tick_params(labelsize=8)
        panel.spines[["top", "right"]].set_visible(False)
        panel.legend(frameon=False, fontsize=8, loc="lower right")
    figure.supxlabel("Seconds since the command", fontsize=10)
    figure.supylabel("Evaluation return", fontsize=10)
    figure.savefig(path, dpi=100)
