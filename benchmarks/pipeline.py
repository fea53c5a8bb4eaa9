"""Real runs of SAC's preset, with Ray, the shards and the evaluator: what each side keeps.

python benchmarks/pipeline.py [actor] [shares] [sizes]

`actor` gives a whole actor's share of its bare kernel on Ant and on Go1, with a 128-128 policy. The
other two are on Ant, with the preset's policy. For `actor` and `shares`, a run is suspended every
few seconds while the bare kernel or a learner on a resident block is timed, in turns.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from measures import one_jax_thread, run_parts, spread, suspended

from headrace.config import loader
from headrace.config.settings import Settings
from headrace.core import seeds
from headrace.envs import sources
from headrace.lanes import frames
from headrace.runs.logs import read_metrics
from headrace.tools.bench.learner import Trial, local_shard, preset
from headrace.tools.bench.timing import calls_per_second
from headrace.tools.simulator import prepare

ON_TWO_CORES = "--device=cpu", "--actors=1"
ENVS = 512  # twice the preset's, which is tuned for a run that the learner holds back
FREE = "--samples-per-insert=off"
ACTOR_ALONE = "--samples-per-insert=0.001"  # the learner only hands out leases
ACTOR_ENVS = "ant", "playground:Go1JoystickFlatTerrain"
SETTINGS = sources.locate(loader.resolve({"env": "ant", "envs_per_actor": ENVS}))


@contextmanager
def training(
    *flags: str, env: str = "ant"
) -> Iterator[tuple[psutil.Process, Callable[[], list[dict[str, Any]]]]]:
    """A run that has got going, and its lines of progress since then. `at` is a line's time."""
    with tempfile.TemporaryDirectory() as folder:
        out, started = Path(folder, "run"), time.time()
        command = [sys.executable, "-m", "headrace", "train", f"--env={env}", f"--out={out}"]
        command += [*ON_TWO_CORES, *flags]

        def lines() -> list[dict[str, Any]]:
            found = [line for line in read_metrics(out) if line.get("gradient_steps")]
            return [line | {"at": started + line["wall_seconds"]} for line in found]

        with psutil.Popen([*command, "--seconds=900"], stdout=subprocess.DEVNULL) as job:
            try:
                while not (before := len(lines())):
                    assert job.poll() is None, "the run has ended"
                    time.sleep(0.5)
                yield job, lambda: lines()[before - 1 :]
            finally:
                job.terminate()


def bare_kernel(settings: Settings) -> Callable[[], float]:
    """The step's machine code on an actor's envs, and nothing else."""
    task, engine = prepare(settings)
    reset, step = (engine.build.kernels[name] for name in ("reset", "step"))
    rng, count = np.random.default_rng(0), settings.envs_per_actor
    episodes = reset.run_rows(seeds.keys(rng, count).view(np.int32))[0]
    actions = rng.uniform(-1, 1, (count, task.spec.action_size)).astype(np.float32)
    source = frames.to_lanes(np.hstack([episodes, actions.view(np.int32)]), step.width)
    target = frames.allocate(len(source), frames.slot_count(step.outputs), step.width)
    return lambda: count * calls_per_second(step.bind(source, target), 0.4)


def in_turn_with(
    flags: list[str], *others: Callable[[], float], env: str = "ant"
) -> tuple[float, float, list[float]]:
    """The run's env steps and samples a second while it was running, and the others' rates."""
    pauses, turns = [], []
    with training(*flags, f"--envs-per-actor={ENVS}", env=env) as (job, lines):
        for _ in range(6):
            time.sleep(3)
            with suspended([job, *job.children(recursive=True)]):
                stopped = time.time()
                turns.append([other() for other in others])
                pauses.append((stopped, time.time()))
        time.sleep(3)
        first, *_, last = lines()
    paused = sum(max(0, min(end, last["at"]) - max(start, first["at"])) for start, end in pauses)
    seconds = last["at"] - first["at"] - paused
    steps, updates = ((last[k] - first[k]) / seconds for k in ("env_steps", "gradient_steps"))
    return steps, updates * SETTINGS.batch_size, np.mean(turns, axis=0).tolist()


def actor() -> None:
    print("| Env | Bare kernel, steps/s | Whole actor, steps/s | Share |\n" + "| --- " * 4 + "|")
    flags = [ACTOR_ALONE, "--policy-layers=128,128"]
    for env in ACTOR_ENVS:
        chosen = {"env": env, "envs_per_actor": ENVS, "engine": "lanes"}
        kernel = bare_kernel(sources.locate(loader.resolve(chosen)))
        runs = [in_turn_with(flags, kernel, env=env) for _ in range(3)]
        whole, bare = np.array([(steps, rates[0]) for steps, _, rates in runs]).T
        cells = spread(bare, ",.0f"), spread(whole, ",.0f"), spread(whole / bare, ".0%")
        print(f"| {env} | {' | '.join(cells)} |", flush=True)


def shares() -> None:
    kernel, s, rows = bare_kernel(SETTINGS), preset("cpu"), []
    with closing(Trial(s, *local_shard(10**5))) as trial:
        for _ in range(3):
            alone, _, [bare] = in_turn_with([ACTOR_ALONE], kernel)
            steps, samples, [bare_again, resident] = in_turn_with(
                [FREE], kernel, lambda: s.block_samples / trial.resident(0.4)
            )
            rows.append(
                {
                    "Bare kernel, steps/s": bare,
                    "Whole actor, steps/s": alone,
                    "Whole actor's share of the kernel": alone / bare,
                    "Actor running free, steps/s": steps,
                    "Actor's share of itself alone": steps / bare_again / (alone / bare),
                    "Learner alone, samples/s": resident,
                    "Learner running free, samples/s": samples,
                    "Learner's share of itself alone": samples / resident,
                }
            )
    for name in rows[0]:
        form = ".0%" if "share" in name else ",.0f"
        print(f"| {name} | {spread([row[name] for row in rows], form)} |", flush=True)


def sizes() -> None:
    print("| Flag | Env steps/s, thousands | Samples/s, thousands |\n" + "| --- " * 3 + "|")
    for flags in (
        [],
        *([FREE, f"--shards={n}"] for n in (1, 2, 4)),
        *([FREE, f"--chunk-steps={n}"] for n in (4, 16, 64) if n != SETTINGS.chunk_steps),
        *([FREE, f"--updates-per-call={n}"] for n in (2, 128)),
    ):
        with training(*flags, f"--envs-per-actor={ENVS}") as (_, lines):
            time.sleep(12.5)
            seen = lines()
        thirds = [seen[round(n * (len(seen) - 1) / 3)] for n in range(4)]
        seconds = np.diff([line["at"] for line in thirds])
        rates = [
            size * np.diff([line[name] for line in thirds]) / seconds / 1000
            for name, size in (("env_steps", 1), ("gradient_steps", SETTINGS.batch_size))
        ]
        cells = " | ".join(spread(rate, ".0f") for rate in rates)
        print(f"| {' '.join(flags) or 'none'} | {cells} |", flush=True)


if __name__ == "__main__":
    if sys.platform == "linux":  # so that the learner gets one thread, as it does alone
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    one_jax_thread()
    run_parts(actor, shares, sizes)
