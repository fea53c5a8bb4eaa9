"""An env's curriculum: what its methods are given, and how their mistakes are refused."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from brax.envs.base import Wrapper
from brax.envs.wrappers import training

from headrace.config import loader
from headrace.core.errors import BadInput
from headrace.envs.tasks.curriculum import EnvCurriculum
from headrace.envs.tasks.jax_task import JaxTask
from headrace.tools.check import check
from tests import gym_toys, toys
from tests.envs.curriculum_toys import Ladder, Slipping
from tests.envs.helpers import load

KEY = np.zeros(2, np.uint32)
HERE = r"test_curriculum\.py, line \d+"


class Given(toys.Homing):
    """Starts from `initial`, updates with `update`, and keeps what its `reset` is given."""

    def __init__(self, initial, update=lambda curriculum: curriculum):
        self.initial = initial
        self.update = update

    def initial_curriculum(self):
        return self.initial

    def update_curriculum(self, curriculum, stats):
        return self.update(curriculum)

    def reset(self, key, curriculum):
        return super().reset(key).replace(info={"given": curriculum})


def mixed():
    return {"a": {"gap": np.float32([1, 2]), "on": True}, "level": 3, "push": jnp.array(0.5)}


def updated(env):
    curriculum = EnvCurriculum(env)
    return curriculum.update(curriculum.spec.initial_stage, {})


def first_obs(task, level):
    return task.reset(KEY, np.float32([level])).obs["state"].tolist()


def test_each_number_is_named_by_its_path():
    spec = EnvCurriculum(Given(mixed())).spec
    expected = {"a/gap/0": 1, "a/gap/1": 2, "a/on": 1, "level": 3, "push": 0.5}
    assert spec.numbers(spec.initial_stage) == expected


def test_reset_is_given_the_stage_in_the_leaves_own_types():
    state = EnvCurriculum(Given(mixed())).reset(KEY, jnp.float32([4, 5, 0, 6, 0.25]))
    leaves = [(leaf.dtype.name, leaf.tolist()) for leaf in jax.tree.leaves(state.info["given"])]
    assert leaves == [("float32", [4, 5]), ("bool", False), ("int32", 6), ("float32", 0.25)]


def test_the_update_is_given_the_types_that_the_env_began_with():
    seen = []
    updated(Given(mixed(), lambda curriculum: seen.append(curriculum) or curriculum))
    assert jax.tree.map(type, seen[0]) == jax.tree.map(type, mixed())


def test_python_numbers_keep_their_precision_from_update_to_update():
    assert updated(Given([0.1, 10**12], lambda old: [old[0], old[1] + 1])).tolist() == [
        0.1,
        10**12 + 1,
    ]


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ({"level": 0.5}, "level = 0.5, which its type int64 cannot hold"),
        ({"level": np.nan}, "level = nan. Keep every number finite"),
        ({"level": np.zeros(2)}, r"level the shape \(2,\)"),
        ({"level": "hard"}, "holds only numbers"),
        ({"levle": 1}, "with the same structure"),
        (None, "returned None"),
    ],
)
def test_an_update_that_does_not_fit_is_refused_with_its_file_and_line(result, message):
    with pytest.raises(BadInput, match=f"update_curriculum .*{HERE}.*{message}"):
        updated(Given({"level": 0}, lambda curriculum: result))


def test_an_update_that_raises_shows_the_users_line():
    with pytest.raises(BadInput, match=r"(?s)KeyError: 'levle'.*test_curriculum\.py"):
        updated(Given({"level": 0}, lambda curriculum: curriculum["levle"]))


@pytest.mark.parametrize(
    ("missing", "message"),
    [
        (["update_curriculum"], "no update_curriculum"),
        (["initial_curriculum"], "no initial_curriculum"),
        (["initial_curriculum", "update_curriculum"], "takes a curriculum, and it has no"),
    ],
)
def test_an_env_that_lacks_a_method_is_refused_with_a_file_and_line(missing, message):
    env = type("Partial", (Given,), dict.fromkeys(missing))({"level": 0.0})
    with pytest.raises(BadInput, match=f"{HERE}.*{message}"):
        JaxTask(env)


def test_a_reset_that_takes_no_curriculum_is_refused_with_its_file_and_line():
    class Deaf(Ladder):
        def reset(self, key): ...

    with pytest.raises(BadInput, match=f"reset .*{HERE}.* takes no curriculum"):
        JaxTask(Deaf())


def test_an_initial_curriculum_of_none_turns_it_off():
    task = JaxTask(Given(None))
    assert task.spec.curriculum is None
    assert task.digest == JaxTask(toys.Homing()).digest


def test_the_stage_reaches_an_env_inside_wrappers_that_pass_only_a_key():
    task = JaxTask(training.wrap(Wrapper(Ladder()), episode_length=6, action_repeat=2))
    assert first_obs(task, level=4) == [0, 4]


def test_a_curriculum_and_a_randomiser_work_together():
    env = Ladder()
    env.sys = toys.Weighing().sys
    assert first_obs(JaxTask(env, randomize=toys.heavier), level=4) == [0, 4]


def test_another_initial_stage_is_another_task_on_the_same_code():
    easy = JaxTask(Ladder(start=0))
    hard = JaxTask(Ladder(start=5))
    assert easy.digest != hard.digest
    assert easy.reset.digest == hard.reset.digest


def test_a_saved_stage_is_restored_by_name_and_new_leaves_start_afresh():
    spec = EnvCurriculum(Given({"gap": np.ones(2), "level": 0.0, "new": 7.0})).spec
    saved = {"gap": np.zeros(3), "gone": np.array(1.0), "level": np.array(4.0)}
    assert spec.restored(saved).tolist() == [1, 1, 4, 7]


def test_a_gymnasium_env_with_a_curriculum_is_refused():
    class Schooled(gym_toys.Echo):
        def initial_curriculum(self): ...

    with pytest.raises(BadInput, match=f"{HERE}.* needs a Brax or Playground env"):
        load(Schooled)


def test_check_tries_the_update_on_its_random_play():
    with pytest.raises(BadInput, match="gave level = nan"):
        check(loader.resolve({"env": Slipping}), timing_seconds=0.01)
