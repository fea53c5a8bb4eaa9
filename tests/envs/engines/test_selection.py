"""An env runs on lanes where they compile and pass their check, and else on XLA with a reason."""

from dataclasses import replace

import pytest

from headrace import BadInput
from headrace.envs.api import EngineKind
from headrace.envs.engines import selection
from headrace.envs.engines.table import ENGINES
from headrace.envs.tasks.jax_task import JaxTask
from headrace.lanes import machine
from tests import gym_toys, toys
from tests.envs.helpers import checked_engine, load


def cases(marks, **envs_by_backend):
    return [
        pytest.param(env, backend, marks=marks)
        for backend, envs in envs_by_backend.items()
        for env in envs.split()
    ]


# benchmarks/all_envs.py checks each classic env on every backend, and robots.py every robot.
COVERED = [
    ("inverted_pendulum", "spring"),
    *cases(
        [pytest.mark.slow],
        positional="ant",
        generalized="swimmer",
        mjx="barkour_joystick playground:Go1JoystickFlatTerrain",
    ),
    *cases(
        [pytest.mark.slow, pytest.mark.exhaustive],
        positional="halfcheetah hopper humanoid inverted_double_pendulum reacher",
        spring="ant humanoidstandup pusher walker2d",
        generalized="hopper",
        mjx="ant playground:CheetahRun playground:PandaPickCube playground:Go1JoystickRoughTerrain",
    ),
]


@pytest.mark.parametrize(("env", "backend"), COVERED)
def test_envs_compile_and_agree_with_xla(env, backend):
    task = load(env, backend=backend)
    engine = checked_engine(task)
    assert (engine.name, engine.trusted, engine.reason) == ("lanes", True, "")


def test_every_kind_of_engine_has_a_row_in_the_table_and_keeps_its_stored_name():
    assert set(ENGINES) == set(EngineKind)
    assert [kind.value for kind in EngineKind] == ["lanes", "xla", "host"]


@pytest.mark.parametrize("wanted", ["lanes", "xla"])
def test_a_gymnasium_env_cannot_be_forced_onto_a_jax_engine(wanted):
    with pytest.raises(BadInput, match=f"{wanted} needs a JAX env"):
        selection.choose(load(gym_toys.Echo), wanted)


def test_an_unsupported_operation_falls_back_and_says_why():
    task = JaxTask(toys.OffLanes(), 10)
    assert str(selection.choose(task, "auto")).startswith("xla, because of `")
    assert "toys.py:" in selection.choose(task, "auto").reason
    with pytest.raises(BadInput, match="lanes cannot be used"):
        selection.choose(task, "lanes")


class Unlinkable:
    """A program whose kernel calls a function that no library has."""

    IR = """
    declare void @not_in_any_library()
    @numbers = global [4096 x i8] zeroinitializer
    define void @kernel() {
      call void @not_in_any_library()
      ret void
    }
    """

    def __init__(self, program):
        self._program = program

    def __getattr__(self, name):
        return getattr(self._program, name)

    def compile(self, target, report):
        kernel = self._program.compile(target, report)
        return replace(kernel, code=machine.assemble(self.IR, target))


def test_a_kernel_that_does_not_link_falls_back_and_says_why(empty_cache):
    task = JaxTask(toys.Homing(), 10)
    task.step = Unlinkable(task.step)
    for _ in ("newly built", "from the cache"):
        engine = selection.choose(task, "auto")
        assert engine.kind is EngineKind.XLA
        assert "could not build or link" in engine.reason


def test_a_failed_check_falls_back_and_is_remembered(empty_cache):
    task = JaxTask(toys.WrongOnLanes(), 10)
    unchecked = selection.choose(task, "auto")
    assert (unchecked.name, unchecked.trusted) == ("lanes", False)
    assert "reward is 1000.0 on lanes" in selection.verify(task, unchecked, "auto").reason
    assert selection.choose(task, "auto").kind is EngineKind.XLA
