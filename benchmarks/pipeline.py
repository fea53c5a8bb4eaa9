"""Real runs of SAC's preset, with Ray, the shards and the evaluator: what each side keeps.

python benchmarks/pipeline.py [actor] [shares] [sizes]

`actor` gives a whole actor's share of its bare kernel on Ant and on Go1, with a 128-128 policy. The
other two are on Ant, with the preset's policy. For `actor` and `shares`, a run is suspended every
few seconds while the bare kernel or a learner on a resident block is timed, in turns.
"""

import os
import sys
import time
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import numpy as np

from common.arguments import run_parts
from common.processes import one_jax_thread, suspended
from common.runs import live_run
from common.tables import print_header, print_row, spread
from headrace.config import loader
from headrace.config.settings import Settings
from headrace.core import seeds
from headrace.envs import sources
from headrace.lanes import frames
from headrace.tools.bench.learner import Trial, local_shard, preset
from headrace.tools.bench.timing import calls_per_second
from headrace.tools.simulator import prepare

ENVS = 512  # twice the preset's, which is tuned for a run that the learner holds back
FREE_RUNNING = "--samples-per-insert=off"
ACTOR_ALONE = "--samples-per-insert=0.001"  # the learner only hands out leases
ACTOR_ENVS = "ant", "playground:Go1JoystickFlatTerrain"
ANT = sources.locate(loader.resolve({"env": "ant", "envs_per_actor": ENVS}))
RUNS = 3
PAUSES = 6  # in each run
SECONDS_BETWEEN_PAUSES = 3
BASELINE_SECONDS = 0.4

Baseline = Callable[[], float]  # times one part of the pipeline by itself, and returns its rate


class Rates(NamedTuple):
    """A run's rates while it was not suspended, and the mean rate of each baseline."""

    steps: float
    samples: float
    baselines: list[float]


def bare_kernel(settings: Settings) -> Baseline:
    """Times the step's machine code on an actor's envs, and nothing else."""
    task, engine = prepare(settings)
    reset = engine.lane_build.kernels["reset"]
    step = engine.lane_build.kernels["step"]
    rng = np.random.default_rng(0)
    count = settings.envs_per_actor
    episodes, _ = reset.run_rows(seeds.keys(rng, count).view(np.int32))
    actions = rng.uniform(-1, 1, (count, task.spec.action_size)).astype(np.float32)
    source = frames.to_lanes(np.hstack([episodes, actions.view(np.int32)]), step.width)
    target = frames.allocate(len(source), frames.slot_count(step.outputs), step.width)
    return lambda: count * calls_per_second(step.bind(source, target), BASELINE_SECONDS)


def train_in_turns(env: str, flags: list[str], *baselines: Baseline) -> Rates:
    """Trains for a while, and suspends the run now and then to time the baselines."""
    pauses = []  # the start and end of each, by the run's clock
    baseline_rates = []
    with live_run(env, *flags, f"--envs-per-actor={ENVS}") as run:
        for _ in range(PAUSES):
            time.sleep(SECONDS_BETWEEN_PAUSES)
            with suspended([run.process, *run.process.children(recursive=True)]):
                start = time.time() - run.started
                baseline_rates.append([baseline() for baseline in baselines])
                pauses.append((start, time.time() - run.started))
        time.sleep(SECONDS_BETWEEN_PAUSES)
        first, *_, last = run.lines()
    seconds = last["wall_seconds"] - first["wall_seconds"]
    for start, end in pauses:
        overlap = min(end, last["wall_seconds"]) - max(start, first["wall_seconds"])
        seconds -= max(0, overlap)
    steps = last["env_steps"] - first["env_steps"]
    samples = (last["gradient_steps"] - first["gradient_steps"]) * ANT.batch_size
    return Rates(steps / seconds, samples / seconds, np.mean(baseline_rates, axis=0).tolist())


def actor() -> None:
    """Prints how much of its kernel's speed a whole actor keeps."""
    print_header("Env", "Bare kernel, steps/s", "Whole actor, steps/s", "Share")
    flags = [ACTOR_ALONE, "--policy-layers=128,128"]
    for env in ACTOR_ENVS:
        overrides = {"env": env, "envs_per_actor": ENVS, "engine": "lanes"}
        kernel = bare_kernel(sources.locate(loader.resolve(overrides)))
        runs = [train_in_turns(env, flags, kernel) for _ in range(RUNS)]
        whole = np.array([run.steps for run in runs])
        bare = np.array([run.baselines[0] for run in runs])
        print_row(env, spread(bare, ",.0f"), spread(whole, ",.0f"), spread(whole / bare, ".0%"))


def shares() -> None:
    """Prints how much of its own speed the actor and the learner each keep beside the other."""
    kernel = bare_kernel(ANT)
    settings = preset("cpu")
    alone = []
    free = []
    with closing(Trial(settings, *local_shard(10**5))) as trial:

        def resident_learner() -> float:
            return settings.block_samples / trial.resident(BASELINE_SECONDS)

        for _ in range(RUNS):
            alone.append(train_in_turns("ant", [ACTOR_ALONE], kernel))
            free.append(train_in_turns("ant", [FREE_RUNNING], kernel, resident_learner))

    actor_alone = np.array([run.steps for run in alone])
    kernel_alone = np.array([run.baselines[0] for run in alone])
    actor_free = np.array([run.steps for run in free])
    learner_free = np.array([run.samples for run in free])
    kernel_free, learner_alone = np.array([run.baselines for run in free]).T
    # The actor's speeds are compared as shares of the kernel's at the time, which cancels drift.
    share_alone = actor_alone / kernel_alone
    share_free = actor_free / kernel_free
    print_row("Bare kernel, steps/s", spread(kernel_alone, ",.0f"))
    print_row("Whole actor, steps/s", spread(actor_alone, ",.0f"))
    print_row("Whole actor's share of the kernel", spread(share_alone, ".0%"))
    print_row("Actor running free, steps/s", spread(actor_free, ",.0f"))
    print_row("Actor's share of itself alone", spread(share_free / share_alone, ".0%"))
    print_row("Learner alone, samples/s", spread(learner_alone, ",.0f"))
    print_row("Learner running free, samples/s", spread(learner_free, ",.0f"))
    print_row("Learner's share of itself alone", spread(learner_free / learner_alone, ".0%"))


def sizes() -> None:
    """Prints the rates with other numbers of shards, and other sizes of chunks and blocks."""
    variants = [f"--shards={n}" for n in (1, 2, 4)]
    variants += [f"--chunk-steps={n}" for n in (4, 16, 64) if n != ANT.chunk_steps]
    variants += [f"--updates-per-call={n}" for n in (2, 128)]
    print_header("Flag", "Env steps/s, thousands", "Samples/s, thousands")
    print_rates_with()
    for flag in variants:
        print_rates_with(FREE_RUNNING, flag)


def print_rates_with(*flags: str) -> None:
    """Prints a row of one run's rates, with their spread over its thirds."""
    with live_run("ant", *flags, f"--envs-per-actor={ENVS}") as run:
        time.sleep(12.5)
        lines = run.lines()
    boundaries = [lines[round(n * (len(lines) - 1) / 3)] for n in range(4)]
    seconds = np.diff([line["wall_seconds"] for line in boundaries])
    steps = np.diff([line["env_steps"] for line in boundaries])
    samples = np.diff([line["gradient_steps"] for line in boundaries]) * ANT.batch_size
    print_row(
        " ".join(flags) or "none",
        spread(steps / seconds / 1000, ".0f"),
        spread(samples / seconds / 1000, ".0f"),
    )


if __name__ == "__main__":
    if sys.platform == "linux":  # so that the learner gets one thread, as it does alone
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    one_jax_thread()
    run_parts(actor, shares, sizes)
