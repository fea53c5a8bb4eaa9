"""The check passes a real robot's kernel, and fails each one that was built from faulty physics."""

import linecache
import sys
from dataclasses import replace

import jax.numpy as jnp
import pytest

from headrace.envs.engines import kernel_check
from headrace.envs.tasks.jax_task import JaxTask
from headrace.lanes import machine
from tests.envs.helpers import (
    kernels_of,
    load,
)

pytestmark = pytest.mark.slow

GO1 = pytest.param("playground:Go1JoystickFlatTerrain", marks=pytest.mark.exhaustive)


@pytest.fixture(scope="module", params=["ant", GO1])
def robot(request):
    task = load(request.param)
    return task, kernels_of(task)


def change_foot_contacts(patch, change):
    from mujoco.mjx import GeomType
    from mujoco.mjx._src.collision_driver import _COLLISION_FUNC

    pair = GeomType.PLANE, GeomType.SPHERE
    right = _COLLISION_FUNC[pair]

    def wrong(*arguments):
        return change(*right(*arguments))

    wrong.ncon = right.ncon
    patch.setitem(_COLLISION_FUNC, pair, wrong)


def flipped_sign(env, patch):
    """One foot's contact point is as far above the floor as it should be below it."""
    change_foot_contacts(patch, lambda dist, pos, frame: (dist, pos.at[2, 2].mul(-1), frame))


def dropped_contact(env, patch):
    change_foot_contacts(patch, lambda dist, pos, frame: (dist.at[3].set(1), pos, frame))


def index_off_by_one(env, patch):
    change_foot_contacts(patch, lambda dist, pos, frame: (dist.at[1].set(dist[2]), pos, frame))


def stale_constant(env, patch):
    """Friction is 2% less than the model says."""
    name = "_mjx_model" if hasattr(env, "_mjx_model") else "sys"
    model = getattr(env, name)
    stale = {field: getattr(model, field) * 0.98 for field in ("geom_friction", "pair_friction")}
    patch.setattr(env, name, model.replace(**stale))


def wrong_branch(env, patch):
    """One `where` of the contact solver, in MJX or in Brax, takes its other side."""
    right = jnp.where

    def where(condition, *sides):
        caller = sys._getframe(1)
        line = linecache.getline(caller.f_code.co_filename, caller.f_lineno).strip()
        is_faulty = line.startswith(("imp_y =", "static_mask ="))
        return right(condition, *(sides[::-1] if is_faulty else sides))

    patch.setattr(jnp, "where", where)


def test_the_right_kernel_passes(robot):
    assert kernel_check.mismatch(*robot) is None


@pytest.mark.parametrize(
    "fault", [flipped_sign, dropped_contact, stale_constant, index_off_by_one, wrong_branch]
)
def test_a_wrong_kernel_is_caught(robot, fault, monkeypatch):
    task, build = robot
    with monkeypatch.context() as patch:
        fault(task.env, patch)
        faulty = JaxTask(task.env).step
    assert faulty.digest != task.step.digest
    kernel = faulty.compile(machine.native_target(), lambda phase: None)
    verdict = kernel_check.mismatch(task, replace(build, kernels=build.kernels | {"step": kernel}))
    assert verdict.startswith("in step")
