"""From the command to the first update on Spot after a reward weight is edited, beside a commit.

python benchmarks/reward_edit.py COMMIT [EDITS]

Each side has a cache of its own, and trains once to fill it. Then a weight in the env's file is
edited, 3 times unless EDITS is given, and the sides train on it in turn. Both use this virtual
environment. The exit status is 1 unless this checkout's median is at most half of the commit's.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from common.runs import CHECKOUT, read_summary, train_command, unpack
from common.tables import print_header, print_row, spread
from headrace.envs.robots import menagerie

HERE = "this checkout"
FLAGS = ("--algo=ppo", "--steps=100k", "--eval-episodes=2")

# It finds its own models and names its own implementation, so that any commit can load it.
ENV = """
from pathlib import Path

from mujoco_playground import registry
from mujoco_playground._src import mjx_env

mjx_env.MENAGERIE_PATH = Path({models!r})


def make():
    overrides = {{"impl": "jax", "reward_config.scales.tracking_lin_vel": {weight}}}
    return registry.load("SpotFlatTerrainJoystick", config_overrides=overrides)
"""


class StartUp(NamedTuple):
    """A run's start-up, in seconds from the command."""

    first_line: float
    first_update: float


def spot_models() -> str:
    """The installed folder of Menagerie's models that holds Spot."""
    for folder in menagerie.wheel_folders():
        if (folder / "boston_dynamics_spot").is_dir():
            return str(folder)
    sys.exit(f"Spot's model is not installed. {menagerie.INSTALL}")


def train(code: Path, cache: Path, env_file: Path) -> StartUp:
    """One short run of the Headrace in `code`, to its end."""
    variables = os.environ | {"PYTHONPATH": str(code), "HEADRACE_CACHE_DIR": str(cache)}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed Headrace has its bytecode
    command = train_command(f"{env_file}:make", Path("run"), *FLAGS)
    with tempfile.TemporaryDirectory() as folder:
        started = time.monotonic()
        with subprocess.Popen(command, cwd=folder, env=variables, stdout=subprocess.PIPE) as job:
            assert job.stdout is not None
            job.stdout.readline()
            first_line = time.monotonic() - started
            job.stdout.read()
        if job.returncode:
            raise subprocess.CalledProcessError(job.returncode, command)
        summary = read_summary(Path(folder, "run"))
    if summary["engine"] != "lanes":
        sys.exit(f"The Headrace in {code} trained on {summary['engine']}, and not on lanes.")
    return StartUp(first_line, summary["first_update_seconds"])


def main(commit: str, edits: str = "3") -> int:
    starts: dict[str, list[StartUp]] = {HERE: [], commit: []}
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        codes = {HERE: CHECKOUT, commit: unpack(commit, root / "commit")}
        env_file = root / "env" / "spot.py"
        env_file.parent.mkdir()
        for edit in range(1 + int(edits)):
            env_file.write_text(ENV.format(models=spot_models(), weight=1.5 + edit / 8))
            for number, (side, code) in enumerate(codes.items()):
                start = train(code, root / f"cache-{number}", env_file)
                print(f"{side}, edit {edit}: {start.first_update:.1f} s", file=sys.stderr)
                starts[side].append(start)

    print_header("", "First line, s", "First update after an edit, s", "With nothing cached, s")
    medians = {}
    for side, (cold, *edited) in starts.items():
        lines = spread([start.first_line for start in edited], ".1f")
        updates = [start.first_update for start in edited]
        medians[side] = statistics.median(updates)
        print_row(side, lines, spread(updates, ".1f"), f"{cold.first_update:.1f}")
    share = medians[HERE] / medians[commit]
    print(f"\nAfter an edit, {HERE} takes {share:.2f} of the time of {commit}.")
    return 0 if share <= 0.5 else 1


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    sys.exit(main(*sys.argv[1:]))
