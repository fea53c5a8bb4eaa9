"""Distillation: a student learns from a teacher who sees more, and then stands alone."""

import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import headrace
from headrace.runs import folder
from tests import gym_toys, saved, toys
from tests.actors.scripted import step_counter
from tests.running import PPO, train

STUDENT = PPO | {"algo": "distill", "steps": 8000}


class Told(toys.Toy):
    """The action should be a cue, which the policy sees only at the first step."""

    def reset(self, key):
        cue = jax.random.uniform(key, (1,), minval=-0.8, maxval=0.8)
        return self.begin({"state": cue, "privileged_state": cue})

    def step(self, state, action):
        reward = 1 - abs(action - state.obs["privileged_state"])[0]
        return state.replace(obs=state.obs | {"state": jnp.zeros(1)}, reward=reward)


def teacher_run(out, **spec_fields):
    """A teacher whose action is nearly the privileged cue."""
    policy = saved.policy((1,), 1, **{"obs_key": "privileged_state"} | spec_fields)
    policy.arrays.update(kernel_0=np.float32([[1.15]]), bias_0=np.float32([0]))
    return saved.run(out, policy, env="gone.py:Env")


@pytest.fixture(scope="module")
def student(tmp_path_factory):
    """A student with memory, whose teacher is gone."""
    root = tmp_path_factory.mktemp("distill")
    teacher = teacher_run(root / "teacher")
    given = {"env": Told, "memory": "gru", "episode_length": 5, "teacher": teacher}
    result = train(root / "student", **STUDENT | given)
    shutil.rmtree(teacher)
    return result, root / "student"


def test_a_student_with_memory_learns_what_only_its_teacher_sees(student):
    result, _ = student
    assert result.summary["eval_return"] > 4.6  # of 5. Without memory, 3.4 is the most


def test_it_goes_on_learning_without_the_teachers_folder(student, tmp_path):
    run = shutil.copytree(student[1], tmp_path / "run")
    assert headrace.resume(run, env=Told, steps=10_000).summary["eval_return"] > 4.6


@pytest.mark.slow
@pytest.mark.parametrize("algo", [None, "ppo"])
def test_init_from_takes_it_on_to_ppo(student, tmp_path, algo):
    given = {"env": Told, "episode_length": 5, "init_from": student[1], "algo": algo, "steps": 500}
    result = train(tmp_path, **PPO | given, activation=algo and "tanh")  # which auto is
    stored = folder.stored_settings(tmp_path)
    assert (stored.algo, stored.memory) == ("ppo", "gru")
    assert next(line["eval_return"] for line in result.metrics if "eval_return" in line) > 4.6


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_student_learns_discrete_choices(tmp_path):
    given = {"env": gym_toys.Naming, "discount": 0.1}
    train(tmp_path / "teacher", **PPO | given | {"steps": 15_000})
    result = train(tmp_path / "student", **STUDENT | given, teacher=tmp_path / "teacher")
    assert result.policy([[5], [6], [7]]).tolist() == [5, 6, 7]


def test_a_teacher_that_does_not_fit_is_refused(tmp_path):
    def refusal(**settings):
        with pytest.raises(headrace.BadInput) as caught:
            train(tmp_path / "run", **STUDENT | {"env": Told} | settings)
        assert not (tmp_path / "run").exists()
        return str(caught.value)

    teacher = teacher_run(tmp_path / "teacher")
    slow = teacher_run(tmp_path / "slow", control_period=0.5)
    remembering = saved.run(tmp_path / "remembering", step_counter((1,)), env="gone.py:Env")
    assert "Name it: --teacher DIR" in refusal()
    assert "Add --algo distill" in refusal(algo="ppo", teacher=teacher)
    assert "is not a run folder" in refusal(teacher=tmp_path / "nowhere")
    assert "teacher: the policy maps" in refusal(teacher=teacher, env=toys.Homing)
    assert "acts every 0.5 s" in refusal(teacher=slow)
    assert "has memory" in refusal(teacher=remembering)
