"""Trains two runs at a time, each in one process on a core of its own, and compares their scores.

Both then meet the same machine. Runs are kept in runs/side_by_side, and one that is there is not
made again.
"""

import json
import os
import shutil
import statistics
import subprocess
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

from common.runs import CHECKOUT, HEADRACE, read_summary, train_command
from common.tables import print_header, print_row, spread

RUNS = CHECKOUT / "runs" / "side_by_side"
SEEDS = (1, 2, 3)
EPISODES = 256


class Run(NamedTuple):
    """One run, under a name that its seeds share."""

    name: str
    seed: int
    env: str
    flags: tuple[str, ...]

    @property
    def folder(self) -> Path:
        return RUNS / f"{self.name.replace(' ', '-')}-{self.seed}"

    @property
    def score(self) -> dict[str, Any]:
        """`headrace eval --json`, on starts that no evaluation of the run had."""
        return json.loads((self.folder / "score.json").read_text())


def train(runs: Iterable[Run]) -> None:
    """Trains and scores the runs that are not there yet, two at a time."""
    free_cores: SimpleQueue[int] = SimpleQueue()
    for core in sorted(os.sched_getaffinity(0))[:2]:
        free_cores.put(core)

    def train_one(run: Run) -> None:
        shutil.rmtree(run.folder, ignore_errors=True)
        core = free_cores.get()
        pinned = "taskset", "--cpu-list", str(core)
        flags = f"--seed={run.seed}", "--in-process", "--device=cpu", *run.flags
        command = train_command(run.env, run.folder, *flags)
        evaluation = "eval", str(run.folder), "--json", f"--episodes={EPISODES}", "--seed=1000"
        try:
            subprocess.run([*pinned, *command], check=True, stdout=subprocess.DEVNULL)
            score = subprocess.check_output([*pinned, *HEADRACE, *evaluation])
        finally:
            free_cores.put(core)
        (run.folder / "score.json").write_bytes(score)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(train_one, [run for run in runs if not (run.folder / "score.json").exists()]))


def compare(env: str, flags_by_name: dict[str, str], **columns: Callable[[Run], float]) -> None:
    """Prints a row for each name. Its flags may hold `{seed}`."""
    runs = [
        Run(name, seed, env, tuple(flags.format(seed=seed).split()))
        for seed in SEEDS
        for name, flags in flags_by_name.items()
    ]
    train(runs)
    print_header("Run", *columns)
    for name in flags_by_name:
        own = [run for run in runs if run.name == name]
        values = [[measure(run) for run in own] for measure in columns.values()]
        print_row(name, *(spread(each, _form(statistics.median(each))) for each in values))


def _form(value: float) -> str:
    return ",.0f" if abs(value) >= 100 else ".3g"


def mean_return(run: Run) -> float:
    return run.score["eval_return"]


def velocity_error(run: Run) -> float:
    return run.score["stats"]["mean/velocity_error"]


def falls(run: Run) -> float:
    return run.score["stats"]["terminated"]


def from_summary(key: str) -> Callable[[Run], float]:
    return lambda run: read_summary(run.folder)[key]
