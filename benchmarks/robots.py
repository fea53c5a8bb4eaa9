"""Playground's robot tasks: each built and checked with nothing cached, then timed beside EnvPool.

python benchmarks/robots.py [WORD...]

The words select the tasks whose names hold one of them. The exit status is 1 unless every task runs
on lanes that have passed their check.

Each task has a fresh process and an empty cache. Two or more are built at once, so loading (with
imports and tracing) and building (with the check) are in CPU seconds. Speeds are env steps a second
on one core, with random actions and real resets, while the other builds are suspended.
"""

import os
import resource
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass

import psutil

from common import peer
from common.arguments import is_selected
from common.processes import alone, on_each_core, one_core
from common.tables import print_header, print_row
from headrace.config.settings import Settings
from headrace.core.errors import BadInput
from headrace.envs import compat
from headrace.envs.loading import load_task, open_envs
from headrace.tools.bench.env import RandomPlay
from headrace.tools.bench.timing import calls_per_second

ENVS = 128
# EnvPool gains nothing from more. It keeps a model for each env, and some have very large meshes.
ENVPOOL_ENVS = 16
FEWER_ENVPOOL_ENVS = {"ApolloJoystickFlatTerrain": 4, "Op3Joystick": 4}
FIRST_STEPS = 20  # before any timing
TURNS = 3
TURN_SECONDS = 0.5
COLUMNS = (
    "Task",
    "Engine",
    "Operations",
    "Load, s",
    "Build and check, s",
    "Peak GB",
    "Steps/s",
    "EnvPool",
    "Ratio",
)


@dataclass
class Row:
    """One task's results. Those that a problem prevented stay None."""

    task: str
    engine: str = "none"
    problem: str = ""  # why it is not on checked lanes
    operations: int | None = None
    load_seconds: float | None = None
    build_seconds: float | None = None
    peak_gb: float | None = None
    speed: float | None = None
    envpool_speed: float | None = None

    @property
    def ratio(self) -> float | None:
        return self.speed / self.envpool_speed if self.speed and self.envpool_speed else None

    def cells(self) -> list[str]:
        figures = [
            (self.operations, ","),
            (self.load_seconds, ".0f"),
            (self.build_seconds, ".0f"),
            (self.peak_gb, ".1f"),
            (self.speed, ",.0f"),
            (self.envpool_speed, ",.0f"),
            (self.ratio, ".1f"),
        ]
        cells = ["-" if value is None else format(value, form) for value, form in figures]
        return [self.task, self.engine, *cells]


def robot_tasks(words: list[str]) -> list[str]:
    """The names of the tasks that the words select, in any case."""
    compat.hide_warp()
    with compat.patched():
        from mujoco_playground import locomotion, manipulation
    names = [*locomotion.ALL_ENVS, *manipulation.ALL_ENVS]
    for word in words:
        if not any(word.lower() in name.lower() for name in names):
            sys.exit(f"No task has {word!r} in its name. They are: {', '.join(names)}.")
    lowered = [word.lower() for word in words]
    return [name for name in names if is_selected(name.lower(), lowered)]


def cpu_seconds() -> float:
    """The CPU time of this process, and its children that have ended."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def peak_gb() -> float:
    """The peak memory of this process, or of any child that has ended."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    unit = 1 if sys.platform == "darwin" else 1024
    return max(usage.ru_maxrss for usage in usages) * unit / 1e9


def measure(name: str) -> Row:
    """Measures one task with an empty cache. An error becomes the row's `problem`."""
    row = Row(name)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["HEADRACE_CACHE_DIR"] = cache
        os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
        try:
            fill_in(row)
        except BadInput as error:
            row.problem = str(error)
        except Exception as error:  # the other tasks are still worth their time
            row.problem = repr(error)
    return row


def fill_in(row: Row) -> None:
    compat.hide_warp()
    task = load_task(Settings(env=f"playground:{row.task}"))
    row.load_seconds = cpu_seconds()

    from headrace.envs.engines import selection  # its import counts as building

    engine = selection.verify(task, selection.choose(task, "auto"), "auto")
    row.build_seconds = cpu_seconds() - row.load_seconds
    row.peak_gb = peak_gb()
    row.engine = engine.name
    if engine.build is None:
        row.problem = f"it runs on {engine}"
        return
    row.operations = engine.build.kernels["step"].operations

    play = RandomPlay(open_envs(task, engine, ENVS), ENVS, task.spec.action_size)
    calls, row.envpool_speed = beside_envpool(row.task, play)
    row.speed = calls * ENVS * task.action_repeat  # EnvPool repeats no action


def beside_envpool(name: str, play: RandomPlay) -> tuple[float, float]:
    """Calls of `play` a second, and EnvPool's steps a second: the medians of turns on one core."""
    for _ in range(FIRST_STEPS):
        play()
    settings = {
        "task": name,
        "envs": FEWER_ENVPOOL_ENVS.get(name, ENVPOOL_ENVS),
        "first_steps": FIRST_STEPS,
        "seconds": TURN_SECONDS,
    }
    ours = []
    theirs = []
    with peer.running("envpool", "envpool_steps.py", settings) as connection:
        answers = iter(connection)
        next(answers)  # its episodes are under way
        with alone(), one_core(psutil.Process(connection.pid)):
            for _ in range(TURNS):
                ours.append(calls_per_second(play, TURN_SECONDS))
                connection.resume()
                theirs.append(next(answers)["steps"])
    return statistics.median(ours), statistics.median(theirs)


def main(words: list[str]) -> int:
    names = robot_tasks(words)
    peer.install("envpool")  # once, before the workers need it
    print_header(*COLUMNS)
    rows = []
    for row in on_each_core(measure, names, tasks_per_process=1, in_order=False):
        print_row(*row.cells())
        if row.problem:
            print(f"{row.task}: {row.problem}", file=sys.stderr, flush=True)
        rows.append(row)
    ratios = [row.ratio for row in rows if row.ratio]
    print(f"\n{len(ratios)} of {len(rows)} run on lanes, with the check passed.")
    if ratios:
        print(f"Their geometric mean over EnvPool is {statistics.geometric_mean(ratios):.1f}.")
    return 0 if len(ratios) == len(rows) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
