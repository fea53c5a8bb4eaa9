"""Real runs, in turn with those of an earlier commit that has the same flags.

python benchmarks/against_commit.py COMMIT [WORD ...]   only the rows that contain one of the words
"""

import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from common import races
from common.arguments import is_selected
from common.runs import CHECKOUT, train_command, unpack
from common.tables import print_header, print_row, spread
from headrace.runs.folder import stored_settings
from headrace.runs.logs import read_metrics

SEEDS = (1, 2, 3)
PPO = "--algo=ppo --policy-layers=128,128 --critic-layers=128,128"
ANT_TARGET = 3500


@contextmanager
def trained(code: Path, env: str, flags: str) -> Iterator[Path]:
    """The folder of a finished run of the Headrace in `code`."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "run")
        command = train_command(env, out, "--device=cpu", *flags.split())
        variables = os.environ | {"PYTHONPATH": str(code)}
        subprocess.run(command, cwd=folder, env=variables, stdout=subprocess.DEVNULL, check=True)
        yield out


def samples_per_second(env: str, flags: str, code: Path, seed: int) -> float:
    """Over a run, without its first and last lines of progress."""
    with trained(code, env, f"{flags} --seed={seed}") as out:
        lines = [line for line in read_metrics(out) if line.get("samples_per_second")]
        batch_size = stored_settings(out).batch_size
    updates = lines[-2]["gradient_steps"] - lines[1]["gradient_steps"]
    return batch_size * updates / (lines[-2]["wall_seconds"] - lines[1]["wall_seconds"])


def seconds_to_ants_target(code: Path, seed: int) -> float:
    """From the command, on caches that a short run has filled."""
    flags = f"--algo=ppo --seed={seed}"
    with trained(code, "ant", f"{flags} --target-return=1"):
        pass
    with trained(code, "ant", f"{flags} --target-return={ANT_TARGET}") as out:
        result = races.read_result(out, ANT_TARGET, "wall_seconds")
    return result.seconds if result.reached else math.inf


ROWS: dict[str, Callable[[Path, int], float]] = {
    "Barkour, PPO: samples/s": partial(
        samples_per_second, "barkour_joystick", f"{PPO} --steps=1500k"
    ),
    "Barkour, PPO with a lag of 1: samples/s": partial(
        samples_per_second, "barkour_joystick", f"{PPO} --steps=1500k --max-lag=1"
    ),
    "Ant, SAC: samples/s": partial(samples_per_second, "ant", "--steps=500k"),
    f"Ant, PPO: seconds to {ANT_TARGET:,}": seconds_to_ants_target,
}


def main(commit: str, *words: str) -> None:
    print_header("Run", "Now", f"At {commit}", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        codes = CHECKOUT, unpack(commit, Path(folder, "commit"))
        for name, measure in ROWS.items():
            if not is_selected(name, words):
                continue
            turns = [[measure(code, seed) for code in codes] for seed in SEEDS]
            now, before = zip(*turns, strict=True)
            ratios = [new / old for new, old in turns]
            print_row(name, spread(now, ",.0f"), spread(before, ",.0f"), spread(ratios, ".2f"))


if __name__ == "__main__":
    main(*sys.argv[1:])
