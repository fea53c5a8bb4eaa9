from dataclasses import replace

import jax
import numpy as np
import pytest

from headrace import BadInput
from headrace.config.settings import Settings
from headrace.core import seeds
from headrace.envs import sources
from headrace.envs.engines import kernel_check, selection
from headrace.envs.engines.lane_envs import LaneEnvs
from headrace.envs.loading import load_task
from headrace.envs.sources.built_in import BARKOUR
from headrace.envs.tasks.jax_task import JaxTask
from headrace.lanes import machine
from tests import toys

# Each classic env once, and one of every other kind. benchmarks/all_envs.py checks them all.
SLOW = {
    "positional": "ant halfcheetah hopper humanoid inverted_double_pendulum reacher",
    "spring": "ant humanoidstandup pusher walker2d",
    "generalized": "hopper swimmer",
    # Of the robots, one on rough ground and one that grasps. benchmarks/robots.py checks them all.
    "mjx": "ant barkour_joystick playground:CheetahRun playground:Go1JoystickRoughTerrain "
    "playground:PandaPickCube",
}
COVERED = [
    ("inverted_pendulum", "spring"),
    *(
        pytest.param(env, backend, marks=pytest.mark.slow)
        for backend, envs in SLOW.items()
        for env in envs.split()
    ),
]


@pytest.mark.parametrize(("env", "backend"), COVERED)
def test_envs_compile_and_agree_with_xla(env, backend):
    task = load_task(Settings(env=env, backend=backend))
    engine = selection.verify(task, selection.choose(task, "auto"), "auto")
    assert (engine.name, engine.trusted, engine.reason) == ("lanes", True, "")


def test_the_table_lists_every_env_of_brax():
    sources.load(Settings(env="fast"))
    from brax import envs

    assert set(sources.BUILT_IN) == {*envs._envs, BARKOUR}


@pytest.mark.slow
def test_lanes_play_the_same_episode_as_stock_brax():
    settings = Settings(env="inverted_pendulum", backend="spring")
    task, stock = load_task(settings), sources.load(settings)
    envs = LaneEnvs(selection.choose(task, "lanes").build, task.spec, 11)
    envs.reset(np.arange(11), np.random.default_rng(3))
    state = jax.jit(jax.vmap(stock.reset))(seeds.keys(np.random.default_rng(3), 11))
    step, action = jax.jit(jax.vmap(stock.step)), np.full((11, 1), 0.5, np.float32)
    for _ in range(12):
        state, result = step(state, action), envs.step(action)
        np.testing.assert_allclose(envs.observe()["state"], state.obs, atol=2e-3)
        assert (result.terminated == (state.done == 1)).all()
    # Brax calls a fallen pole a time-out in `info`; it is a termination.
    assert result.terminated.all()
    assert not result.truncated.any()


def test_an_unsupported_operation_falls_back_and_says_why():
    task = JaxTask(toys.OffLanes(), 10)
    assert str(selection.choose(task, "auto")).startswith("xla, because of `")
    assert "toys.py:" in selection.choose(task, "auto").reason
    with pytest.raises(BadInput, match="lanes cannot be used"):
        selection.choose(task, "lanes")


def test_a_kernel_that_does_not_link_falls_back_and_says_why(empty_cache, monkeypatch):
    assemble = machine.assemble
    missing = "declare void @not_in_any_library()\n@use = global ptr @not_in_any_library\n"
    monkeypatch.setattr(machine, "assemble", lambda ir, target: assemble(missing + ir, target))
    for _ in ("newly built", "from the cache"):
        engine = selection.choose(JaxTask(toys.Homing(), 10), "auto")
        assert engine.name == "xla"
        assert "could not build or link" in engine.reason


def test_a_masked_nan_is_zero_on_lanes_as_on_xla():
    class Masked(toys.Counting):
        def step(self, state, action):
            reward = (action[0] > 0) * jax.numpy.sqrt(action[0])
            return super().step(state, action).replace(reward=reward)

    task = JaxTask(Masked(), 10)
    engine = selection.verify(task, selection.choose(task, "lanes"), "lanes")
    envs = LaneEnvs(engine.build, task.spec, 2)
    envs.reset(np.arange(2), np.random.default_rng(0))
    result = envs.step(np.float32([[0.25], [-0.25]]).repeat(task.spec.action_size, 1))
    assert (result.reward.tolist(), result.bad.any()) == ([0.5, 0], False)


def test_a_step_that_only_lanes_call_bad_fails_the_check():
    class Spoilt(toys.Counting):
        def step(self, state, action):
            state = super().step(state, action)
            return state.replace(reward=state.reward + 0 * jax.numpy.log(action[0] + 0.999))

    spoilt = selection.choose(JaxTask(Spoilt(), 10), "lanes").build
    assert "nan on lanes" in kernel_check.mismatch(JaxTask(toys.Counting(), 10), spoilt)


@pytest.mark.slow
def test_a_humanoid_whose_solver_stops_early_passes_the_check():
    sources.load(Settings(env="fast"))
    from brax import envs

    env = envs.get_environment("humanoid", backend="mjx")
    conjugate_gradient = type(env.sys.opt.solver)(1)
    options = {"opt.solver": conjugate_gradient, "opt.iterations": 6, "opt.ls_iterations": 6}
    env.sys = env.sys.tree_replace(options)
    task = JaxTask(env)
    assert selection.verify(task, selection.choose(task, "auto"), "auto").reason == ""


def test_a_failed_check_falls_back_and_is_remembered(empty_cache):
    task = JaxTask(toys.WrongOnLanes(), 10)
    unchecked = selection.choose(task, "auto")
    assert (unchecked.name, unchecked.trusted) == ("lanes", False)
    assert "reward is 1000.0 on lanes" in selection.verify(task, unchecked, "auto").reason
    assert selection.choose(task, "auto").name == "xla"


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
    good, bad = (selection.choose(t, "lanes").build for t in (task, JaxTask(Faulty(last=37), 1000)))
    assert kernel_check.mismatch(task, good) is None
    mixed = replace(good, kernels=good.kernels | {kernel: bad.kernels[kernel]})
    assert kernel_check.mismatch(task, mixed).startswith(f"in {kernel}")
