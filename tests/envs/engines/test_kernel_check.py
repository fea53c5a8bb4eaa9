"""The check against XLA finds faults that random play alone would miss, and no false ones."""

from dataclasses import replace

import jax
import pytest

from headrace.envs.engines import kernel_check
from headrace.envs.tasks.jax_task import JaxTask
from tests import toys
from tests.envs.helpers import checked_engine, kernels_of, load_raw


def test_a_step_that_only_lanes_call_bad_fails_the_check():
    class NanOnLanes(toys.Counting):
        def step(self, state, action):
            state = super().step(state, action)
            return state.replace(reward=state.reward + 0 * jax.numpy.log(action[0] + 0.999))

    wrong = kernels_of(JaxTask(NanOnLanes(), 10))
    assert "nan on lanes" in kernel_check.mismatch(JaxTask(toys.Counting(), 10), wrong)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_humanoid_whose_solver_stops_early_passes_the_check():
    load_raw("fast")  # imports Brax without its notices
    from brax import envs

    env = envs.get_environment("humanoid", backend="mjx")
    conjugate_gradient = type(env.sys.opt.solver)(1)
    options = {"opt.solver": conjugate_gradient, "opt.iterations": 6, "opt.ls_iterations": 6}
    env.sys = env.sys.tree_replace(options)
    task = JaxTask(env)
    assert checked_engine(task).reason == ""


@pytest.mark.parametrize("kernel", ["reset", "step"])
def test_the_check_sees_a_fault_that_shows_only_at_a_start_or_an_end(kernel):
    class Faulty(toys.Counting):
        def reset(self, key):
            state = super().reset(key)
            return state.replace(obs=state.obs + 0.01)

        def step(self, state, action):
            state = super().step(state, action)
            return state.replace(reward=state.reward + state.done)

    task = JaxTask(toys.Counting(last=37), 1000)
    good = kernels_of(task)
    bad = kernels_of(JaxTask(Faulty(last=37), 1000))
    assert kernel_check.mismatch(task, good) is None
    mixed = replace(good, kernels=good.kernels | {kernel: bad.kernels[kernel]})
    assert kernel_check.mismatch(task, mixed).startswith(f"in {kernel}")
