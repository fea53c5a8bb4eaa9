"""The stage in which Playground's own PPO trains Go1, scored by Headrace's evaluator."""

import statistics
import sys
import time
from collections.abc import Generator
from contextlib import closing
from functools import partial
from itertools import pairwise
from pathlib import Path

from common import peer
from gpu.stage import Machine, Result, StageFailed
from gpu.training import GO1, GO1_TARGET, SEED, TRAINING_SECONDS
from gpu.training_figures import Evaluation, TrainingFigures
from headrace.actors.collectors import SteppingCollector
from headrace.actors.evaluator import Evaluator
from headrace.config import loader
from headrace.envs import sources
from headrace.envs.loading import open_envs
from headrace.system.processes import cpu_only, environment
from headrace.tools.simulator import prepare
from race_ant import mean_return, read_policy
from tests.compiling import QUICK_XLA

# As Playground's training script sets them, and as its README advises.
_ON_GPU = {
    "JAX_PLATFORMS": "cuda",
    "JAX_DEFAULT_MATMUL_PRECISION": "highest",
    "XLA_FLAGS": "--xla_gpu_triton_gemm_any=True",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}
_TINY = {  # one round of one rollout
    "num_timesteps": 8,
    "num_evals": 2,
    "num_resets_per_eval": 1,
    "num_envs": 4,
    "unroll_length": 2,
    "batch_size": 4,
    "num_minibatches": 1,
    "num_updates_per_batch": 1,
}


def go1_ppo(machine: Machine, folder: Path) -> Result:
    """Trains until the target, the time limit or the end of its published steps."""
    deadline = time.monotonic() + TRAINING_SECONDS
    on_gpu = machine.device == "gpu"
    overrides = {} if on_gpu else _TINY
    settings = {"env": GO1.removeprefix("playground:"), "seed": SEED, "overrides": overrides}
    evaluations = []
    with closing(_rounds(settings, _ON_GPU if on_gpu else QUICK_XLA)) as rounds:
        for evaluation in rounds:
            print(evaluation, flush=True)
            evaluations.append(evaluation)
            if evaluation.mean_return >= GO1_TARGET or time.monotonic() > deadline:
                break
    round_seconds = [after.seconds - before.seconds for before, after in pairwise(evaluations)]
    if not round_seconds:
        raise StageFailed(f"It did not begin to train in {TRAINING_SECONDS} s.")
    last = evaluations[-1]
    training_seconds = len(round_seconds) * statistics.median(round_seconds)  # without compiles
    return TrainingFigures(
        trainer="Playground PPO",
        env=GO1,
        target=GO1_TARGET,
        wall_seconds=last.seconds,
        start_up_seconds=last.seconds - training_seconds,
        env_steps=last.env_steps,
        env_steps_per_second=last.env_steps / training_seconds,
        final_return=last.mean_return,
        device_wait=None,
        evaluations=evaluations,
        details=settings,
    ).result()


def _rounds(settings: peer.Message, variables: dict[str, str]) -> Generator[Evaluation, None, None]:
    """Scores its policy at the start and after each round. Its clock stops meanwhile."""
    evaluator = _make_evaluator()
    seconds = 0.0
    resumed = time.time()
    script = "playground_train.py"
    with peer.running_in(Path(sys.executable), script, settings, **variables) as connection:
        for ticket, message in enumerate(connection, 1):
            seconds += message["paused_at"] - resumed
            score = mean_return(evaluator, ticket, read_policy(message, "swish"))
            yield Evaluation(seconds, message["env_steps"], score)
            resumed = time.time()
            connection.resume()


def _make_evaluator() -> Evaluator:
    """The evaluator of Headrace's own Go1 stage. It leaves the GPU to the peer."""
    with environment(cpu_only(threads=1)):
        import jax

        jax.devices()
    settings = sources.locate(loader.resolve({"env": GO1, "seed": SEED}))
    task, engine = prepare(settings)
    envs = open_envs(task, engine, settings.eval_episodes)
    return Evaluator(settings, partial(SteppingCollector, envs, task.spec, settings.eval_episodes))
