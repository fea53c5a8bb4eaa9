"""The examples run, and learn what they say that they do."""

import runpy

import pytest

import headrace
from tests.paths import EXAMPLES
from tests.running import PPO, train


@pytest.mark.slow
@pytest.mark.usefixtures("optimised_xla")
def test_the_arm_learns_to_reach_on_lanes_under_randomisation(tmp_path):
    arm = EXAMPLES / "arm" / "arm.py"
    result = headrace.train(
        f"{arm}:Arm",
        randomize=f"{arm}:randomize",
        episode_length=50,
        steps="150k",
        envs_per_actor=64,
        batch_size=128,
        critic_layers=[64, 64],
        in_process=True,
        out=tmp_path,
    )
    untrained = next(line["eval_return"] for line in result.metrics if "eval_return" in line)
    assert result.summary["engine"] == "lanes"
    # Doing nothing leaves the tip 0.3 m away for 50 steps; a good reach is there in a few.
    assert untrained < -12
    assert result.summary["eval_return"] > -4
    distances = [line["env/distance"] for line in result.metrics if "env/distance" in line]
    assert 0 < distances[-1] < 0.2


def test_an_outside_trainer_balances_the_pole(capsys):
    runpy.run_path(str(EXAMPLES / "outside_trainer.py"), run_name="__main__")
    returns = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert returns[0] < 100
    assert returns[-1] > 900


@pytest.mark.slow
@pytest.mark.usefixtures("optimised_xla")
def test_crossq_learns_the_toy_to_its_known_best(tmp_path):
    result = train(tmp_path, algo=f"{EXAMPLES / 'crossq.py'}:CrossQ", steps=30_000)
    assert 9.2 <= result.summary["eval_return"] <= 9.5


@pytest.mark.slow
@pytest.mark.usefixtures("optimised_xla")
@pytest.mark.parametrize(
    ("memory", "least", "most"),
    [(None, 0, 4), ("gru", 8, 10), pytest.param("lstm", 8, 10, marks=pytest.mark.exhaustive)],
)
def test_only_memory_recalls_the_cue(tmp_path, memory, least, most):
    given = {"env_args": {"delay": 3}, "episode_length": None, "eval_episodes": 64}
    env = f"{EXAMPLES / 'recall.py'}:Recall"
    result = train(tmp_path, **PPO | given | {"steps": 100_000}, env=env, memory=memory)
    assert least < result.summary["eval_return"] < most
