"""Samples a second in real runs, beside an earlier commit with the same flags.

python benchmarks/against_commit.py COMMIT
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common.runs import CHECKOUT, train_command, unpack
from common.tables import print_header, print_row, spread
from headrace.runs.folder import stored_settings
from headrace.runs.logs import read_metrics

TURNS = 3
PPO = "--algo=ppo --policy-layers=128,128 --critic-layers=128,128"
CASES = {
    "Barkour, PPO": ("barkour_joystick", f"{PPO} --steps=1500k"),
    "Barkour, PPO with a lag of 1": ("barkour_joystick", f"{PPO} --steps=1500k --max-lag=1"),
    "Ant, SAC": ("ant", "--steps=500k"),
}


def samples_per_second(code: Path, env: str, flags: str) -> float:
    """Over a run of the Headrace in `code`, without its first and last lines of progress."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "run")
        command = train_command(env, out, "--device=cpu", *flags.split())
        variables = os.environ | {"PYTHONPATH": str(code)}
        subprocess.run(command, cwd=folder, env=variables, stdout=subprocess.DEVNULL, check=True)
        lines = [line for line in read_metrics(out) if line.get("samples_per_second")]
        batch_size = stored_settings(out).batch_size
    updates = lines[-2]["gradient_steps"] - lines[1]["gradient_steps"]
    return batch_size * updates / (lines[-2]["wall_seconds"] - lines[1]["wall_seconds"])


def main(commit: str) -> None:
    print_header("Run", "Samples/s", f"At {commit}", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        codes = CHECKOUT, unpack(commit, Path(folder, "commit"))
        for name, case in CASES.items():
            turns = [[samples_per_second(code, *case) for code in codes] for _ in range(TURNS)]
            now, before = zip(*turns, strict=True)
            ratios = [new / old for new, old in turns]
            print_row(name, spread(now, ",.0f"), spread(before, ",.0f"), spread(ratios, ".2f"))


if __name__ == "__main__":
    main(*sys.argv[1:])
