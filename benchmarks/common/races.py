"""What the races to a target return share: Headrace's runs, and the table of results."""

import math
import os
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from common.runs import read_summary, train_command
from common.tables import print_header, print_row, spread
from headrace.runs.logs import read_metrics

COLD = "nothing cached"
CACHED = "cached"
CACHE_STATES = (COLD, CACHED)


class RaceResult(NamedTuple):
    """How long one run took to reach the target."""

    seconds: float  # from the command
    start_up: float  # until the first update was done
    steps: int
    reached: bool  # False if the run was given up

    @property
    def training(self) -> float:
        """The seconds after start-up."""
        return self.seconds - self.start_up


Results = dict[str, list[RaceResult]]  # by "CONTENDER, CACHE STATE", with Headrace's first


def race_headrace(env: str, target: float, clock: str, *flags: str) -> dict[str, RaceResult]:
    """Trains twice on one new cache, and returns a result for each cache state.

    `clock` is the metric that gives the time: `eval_wall_seconds` for when the policy was taken,
    or `wall_seconds` for when it had been scored.
    """
    results = {}
    with tempfile.TemporaryDirectory() as cache:
        variables = os.environ | {"HEADRACE_CACHE_DIR": cache}
        for state in CACHE_STATES:
            out = Path(cache, state)
            command = train_command(env, out, *flags, f"--target-return={target}")
            subprocess.run(command, env=variables, stdout=subprocess.DEVNULL, check=True)
            results[state] = read_result(out, target, clock)
    return results


def read_result(out: Path, target: float, clock: str) -> RaceResult:
    evaluations = [line for line in read_metrics(out) if "eval_return" in line]
    on_target = [line for line in evaluations if line["eval_return"] >= target]
    line = on_target[0] if on_target else evaluations[-1]
    start_up = read_summary(out)["first_update_seconds"]
    return RaceResult(line[clock], start_up, line["eval_env_steps"], bool(on_target))


def jax_cache(folder: Path) -> dict[str, str]:
    """The variables that keep a peer's compiles, as Headrace keeps its own."""
    return {
        "JAX_COMPILATION_CACHE_DIR": str(folder),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }


def print_results(results: Results) -> None:
    print_header("", "Reached", "Seconds", "Start-up", "Without start-up", "Steps, thousands")
    for name, runs in results.items():
        print_row(
            name,
            f"{sum(run.reached for run in runs)} of {len(runs)}",
            spread([run.seconds for run in runs], ".1f"),
            spread([run.start_up for run in runs], ".1f"),
            spread([run.training for run in runs], ".1f"),
            spread([run.steps / 1000 for run in runs], ",.0f"),
        )


def print_ratios(results: Results, field: str) -> None:
    """Prints how many times sooner Headrace was than the best peer, by a field of `RaceResult`."""
    for state in CACHE_STATES:
        contenders = [runs for name, runs in results.items() if name.endswith(f", {state}")]
        ours, *theirs = [_median(runs, field) for runs in contenders]
        print(f"{field}, {state}: {min(theirs) / ours:.2f}x sooner", flush=True)


def _median(runs: list[RaceResult], field: str) -> float:
    """The median time, in which a run that was given up counts as endless."""
    return statistics.median(getattr(run, field) if run.reached else math.inf for run in runs)
