"""Plots evaluation return against wall time: a panel for each env, and a line for each run."""

import math
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from headrace.core.events import MetricsLine

COLOURS = {"sac": "#0072b2", "ppo": "#d55e00", "td3": "#009e73", "ddpg": "#cc79a7"}
COLUMNS = 3

RunsByAlgo = dict[str, list[list[MetricsLine]]]  # a run is the lines of its metrics.jsonl


def draw(runs_by_env: dict[str, RunsByAlgo], path: Path) -> None:
    rows = math.ceil(len(runs_by_env) / COLUMNS)
    figure = Figure(figsize=(3.4 * COLUMNS, 2.2 * rows), layout="constrained")
    for number, (env, runs_by_algo) in enumerate(runs_by_env.items(), 1):
        _draw_panel(figure.add_subplot(rows, COLUMNS, number), env, runs_by_algo)
    figure.supxlabel("Seconds since the command", fontsize=10)
    figure.supylabel("Evaluation return", fontsize=10)
    figure.savefig(path, dpi=100)


def _draw_panel(panel: Axes, env: str, runs_by_algo: RunsByAlgo) -> None:
    for algo, runs in runs_by_algo.items():
        for index, lines in enumerate(runs):
            evaluations = [line for line in lines if "eval_return" in line]
            seconds = [line["wall_seconds"] for line in evaluations]
            returns = [line["eval_return"] for line in evaluations]
            label = algo if index == 0 else None
            panel.plot(seconds, returns, color=COLOURS[algo], lw=1.2, label=label)
    panel.set_title(env, fontsize=10)
    panel.set_xlim(left=0)
    panel.tick_params(labelsize=8)
    panel.spines[["top", "right"]].set_visible(False)
    panel.legend(frameon=False, fontsize=8, loc="lower right")
