"""What the races to a return share: Headrace's side, and the table."""

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from measures import spread

from headrace.runs.logs import read_metrics

STATES = ("nothing cached", "cached")


class Finish(NamedTuple):
    seconds: float  # from the command
    start_up: float  # until the first update was done
    steps: int
    reached: bool  # else it was given up

    @property
    def training(self) -> float:
        return self.seconds - self.start_up


def headrace(target: float, clock: str, *flags: str) -> dict[str, Finish]:
    """By state. `clock` is the metric of its time: when the policy was taken, or when scored."""
    with tempfile.TemporaryDirectory() as cache:
        return {state: _run(Path(cache, state), cache, target, clock, *flags) for state in STATES}


def _run(out: Path, cache: str, target: float, clock: str, *flags: str) -> Finish:
    command = [sys.executable, "-m", "headrace", "train", f"--out={out}", *flags]
    variables = os.environ | {"HEADRACE_CACHE_DIR": cache}
    subprocess.run(
        [*command, f"--target-return={target}"],
        env=variables,
        stdout=subprocess.DEVNULL,
        check=True,
    )
    summary = json.loads((out / "summary.json").read_text())
    scored = [line for line in read_metrics(out) if "eval_return" in line]
    line = next((line for line in scored if line["eval_return"] >= target), scored[-1])
    start_up, reached = summary["first_update_seconds"], line["eval_return"] >= target
    return Finish(line[clock], start_up, line["eval_env_steps"], reached)


def jax_cache(folder: Path) -> dict[str, str]:
    """The variables that keep a peer's compiles, as Headrace keeps its own."""
    return {
        "JAX_COMPILATION_CACHE_DIR": str(folder),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }


def median(finishes: list[Finish], what: str) -> float:
    """One that was given up counts as endless."""
    return statistics.median(getattr(f, what) if f.reached else float("inf") for f in finishes)


def show(finishes: dict[str, list[Finish]]) -> None:
    print("| | Reached | Seconds | Start-up | Without start-up | Steps, thousands |")
    print("| --- " * 6 + "|")
    for name, runs in finishes.items():
        columns = ([getattr(run, k) for run in runs] for k in ("seconds", "start_up", "training"))
        cells = [spread(column, ".1f") for column in columns]
        cells.append(spread([run.steps / 1000 for run in runs], ",.0f"))
        reached = f"{sum(run.reached for run in runs)} of {len(runs)}"
        print(f"| {name} | {reached} |", " | ".join(cells), "|")


def show_ratios(finishes: dict[str, list[Finish]], *clocks: str) -> None:
    """How many times sooner Headrace was than the best of the others."""
    for clock, state in itertools.product(clocks, STATES):
        alike = (runs for name, runs in finishes.items() if name.endswith(f", {state}"))
        ours, *theirs = (median(runs, clock) for runs in alike)
        print(f"{clock}, {state}: {min(theirs) / ours:.2f}x sooner", flush=True)
