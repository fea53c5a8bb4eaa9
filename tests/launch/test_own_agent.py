"""A user's algorithm and networks: they train, resume and export, and faults name their line."""

import inspect
import shutil
import subprocess
import sys

import numpy as np
import pytest

import headrace
from headrace.agents.options import options_for
from headrace.cli.main import main
from headrace.config import loader
from headrace.launch import agent_code
from headrace.runs import checkpoints, folder
from tests import gym_toys, own_agents, toys
from tests.own_agents import named
from tests.report.helpers import ParsedPage
from tests.running import PPO, has_trained, summary, train, training
from tests.waiting import wait_for

HOMING_OBS = [[99], [101]]


def line_of(name, method):
    return inspect.getsourcelines(getattr(getattr(own_agents, name), method))[1]


@pytest.mark.parametrize(
    ("name", "method", "message"),
    [
        ("GrowingState", "update", r"changes the state: extra/updates is int32\[\] from init"),
        ("VectorMetric", "update", r"gave the metric 'reward' the shape \(64,\)"),
        ("TakenName", "update", "gave the metric 'eval_return' a name like the run's own"),
        ("ShortColumn", "prepare", r"gave reward the shape \(8, 128\)"),
        ("FlatAction", "explore", r"gave actions of shape \(1,\) for one env"),
        ("CountingOnSelf", "update", "is impure: it changes self.calls"),
        ("NumpyNoise", "update", "is impure: two calls with the same arguments"),
        ("EditingState", "update", "is impure: it edits the state"),
        ("TypedKey", "init", "gave extra the type key<fry>, which cannot be saved"),
        ("TakenNameInALoss", "policy_loss", "gave the metric 'seed'"),
        ("RowLosses", "policy_loss", r"gave a loss of shape \(64,\)"),
        ("Unfinished", "init", "must define explore and update"),
    ],
)
def test_a_faulty_algorithm_is_refused_with_its_file_and_line(tmp_path, name, method, message):
    place = rf"own_agents.py, line {line_of(name, method)}\)"
    with pytest.raises(headrace.BadInput, match=f"{place} {message}"):
        train(tmp_path / "run", algo=named(name))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algo": named("Branching")}, r'(?s)TracerBool.*own_agents.py", line \d+, in update'),
        ({"algo": named("Undecorated")}, "lack @dataclass"),
        ({"algo": named("Residual")}, "not a subclass of headrace.ext.Algorithm"),
        ({"algo": named("Missing")}, "no function or class called 'Missing'"),
        ({"algo": "nowhere.py:Mine"}, "there is no file nowhere.py"),
        ({"algo": "sca"}, "Did you mean 'sac'.* named as file.py:Class"),
        ({"algo": named("Pulled"), "algo_args": "toward=1"}, "Did you mean 'towards'"),
        ({"algo": named("Pulled"), "algo_args": "towards=far"}, "towards: 'far' is not allowed"),
        ({"algo_args": "towards=1"}, "they are for your own algorithm"),
        ({"algo": named("Bandit"), "priority_exponent": 0.5}, "Give \\(1, 1\\)"),
        ({"algo": named("Weighted"), "memory": "gru"}, "Weighted cannot train a policy with mem"),
        ({"algo": named("Weighted"), "critic_network": named("Residual")}, "never calls"),
        ({"policy_network": named("too_wide")}, r"gave \(5, 3\) .* must give \(5, 2\)"),
        ({"critic_network": named("too_wide")}, r"critic_network: Residual \(.*own_agents.py, li"),
        ({"policy_network": named("no_module")}, r"no_module \(.*line \d+\) gave a function"),
        ({"policy_network": named("Centring")}, "other outputs alone than in a batch"),
        ({"policy_network": named("Printing")}, "can hold no callback"),
        ({"algo": named("Tighter"), "memory": "gru"}, r"Use self.distribution\("),
        ({"policy_network": named("Raising")}, r'(?s)policy_network: .*own_agents.py", line \d+'),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, settings, message):
    with pytest.raises(headrace.BadInput, match=message):
        train(tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_subclass_changes_one_loss_with_its_own_option_and_metric(tmp_path):
    result = train(tmp_path, algo=own_agents.Pulled, algo_args={"towards": 0.5}, steps=5000)
    np.testing.assert_allclose(result.policy(HOMING_OBS), 0.5, atol=0.1)
    assert "distance" in ParsedPage((tmp_path / "report.html").read_text()).charts
    stored = folder.stored_settings(tmp_path)
    assert (stored.critic_atoms, stored.target_entropy) == (51, -3)  # SAC's preset, and its flag


@pytest.mark.parametrize(("flag", "expected"), [(None, 0.5), (0.7, 0.7)])
def test_a_new_default_goes_over_the_preset_and_under_the_flag(flag, expected):
    overrides = loader.gather({"env": "ant", "algo": named("Tighter"), "gae_lambda": flag})
    settings = loader.with_preset(agent_code.located(overrides))
    assert options_for(own_agents.Tighter.Options, settings).gae_lambda == expected


def test_algo_args_go_over_those_of_a_config_file(tmp_path):
    config = tmp_path / "config.toml"
    config.write_text('env = "ant"\nalgo = "old.py:Mine"\nalgo_args = "a=1,b=2"')
    given = {"algo_args": "b=3", "algo": "new.py:Mine"}
    assert loader.gather(given, config)["algo_args"] == {"a": 1, "b": 3}
    assert loader.gather(given | {"algo": "new.py:Other"}, config)["algo_args"] == {"b": 3}


@pytest.mark.slow
def test_init_from_keeps_the_options_and_its_command_can_be_repeated_with_resume(tmp_path):
    given = PPO | {"algo": named("Tighter"), "steps": 500}
    train(tmp_path / "first", **given, algo_args="width=8")
    given |= {
        "init_from": tmp_path / "first",
        "algo_args": "weight=1.0",
        "tau": 0.5,
        "resume": True,
    }
    train(tmp_path / "second", **given)
    assert folder.stored_settings(tmp_path / "second").algo_args == {"width": 8, "weight": 1.0}
    assert train(tmp_path / "second", **given | {"steps": 1000}).summary["resumes"] == 1
    with pytest.raises(headrace.BadInput, match=r"algo_args: .* cannot change"):
        train(tmp_path / "second", **given | {"algo_args": "width=2"})


@pytest.fixture(scope="module")
def own_run(tmp_path_factory):
    """A run of an algorithm and a network from a file of their own, and that file."""
    root = tmp_path_factory.mktemp("own")
    file = shutil.copy(own_agents.__file__, root / "mine.py")
    given = {"algo": f"{file}:Weighted", "policy_network": f"{file}:Residual", "steps": 12_000}
    return train(root / "run", **PPO | given), root


def test_an_algorithm_on_trajectories_learns_with_its_own_network(own_run):
    result, _ = own_run
    assert result.summary["eval_return"] > 8


def test_its_own_state_goes_on_after_its_file_has_moved(own_run, tmp_path, caplog):
    result, root = own_run
    run = shutil.copytree(root / "run", tmp_path / "run")
    moved = tmp_path / "moved.py"
    moved.write_text((root / "mine.py").read_text())
    with pytest.raises(headrace.BadInput, match="which cannot change"):
        headrace.resume(run, steps=13_000, algo=f"{moved}:Bandit")
    resumed = headrace.resume(run, steps=13_000, algo=f"{moved}:Weighted")
    updates = checkpoints.load(run, whole=True).networks["extra/updates"]
    assert updates == resumed.summary["gradient_steps"] > result.summary["gradient_steps"]
    assert "task has changed" not in caplog.text
    assert "does not use" not in caplog.text


def test_reading_its_run_runs_none_of_its_code(own_run, tmp_path):
    result, root = own_run
    file = root / "mine.py"
    text = file.read_text()
    assert (root / "run/resume/source/0/agent-mine.py").read_text() == text
    file.write_text("raise SystemError('it ran')")
    try:
        assert main(["export", str(root / "run"), "--out", str(tmp_path / "policy.onnx")]) == 0
        assert main(["report", str(root / "run"), "--out", str(tmp_path / "report.html")]) == 0
        assert main(["eval", str(root / "run")]) == 0
        script = f"""import sys, headrace
print(headrace.load_policy({str(root / "run")!r})([99])[0])
assert "jax" not in sys.modules"""
        action = float(subprocess.check_output([sys.executable, "-c", script]))
    finally:
        file.write_text(text)
    assert action == pytest.approx(result.policy([99])[0])


@pytest.mark.slow
def test_a_discrete_algorithm_gets_and_gives_the_index_of_a_choice(tmp_path):
    result = train(tmp_path, env=gym_toys.Naming, algo=named("Bandit"), steps=6000)
    assert result.policy([[5], [6], [7]]).tolist() == [5, 6, 7]


@pytest.mark.slow
def test_a_network_that_cannot_be_exported_is_named_by_check_and_trains_on_xla(tmp_path, capsys):
    network = named("Sorting")
    assert main(["check", "--env", toys.named("Homing"), "--policy-network", network]) == 0
    line = line_of("Sorting", "__call__") + 2
    assert f"own_agents.py:{line}, so it cannot be exported" in capsys.readouterr().out
    result = train(tmp_path, policy_network=network, steps=20_000)
    assert result.summary["eval_return"] > 9
    assert headrace.resume(tmp_path, steps=21_000).summary["eval_return"] > 9


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_new_learner_on_ray_runs_the_code_that_the_run_began_with(tmp_path):
    file = shutil.copy(own_agents.__file__, tmp_path / "mine.py")
    out = tmp_path / "run"
    given = {"algo": f"{file}:Pulled", "critic_network": f"{file}:Residual", "steps": "1G"}
    with training(out, **given, algo_args="towards=-0.5", checkpoint_seconds=1) as job:
        wait_for(lambda: out.exists() and has_trained(out))
        file.write_text("raise SystemError('it ran')")
        job.role("learner").kill()
        wait_for(lambda: summary(out)["restarts"]["learner"])
        steps = summary(out)["gradient_steps"]
        wait_for(lambda: summary(out)["gradient_steps"] > steps)
    np.testing.assert_allclose(headrace.load_policy(out)(HOMING_OBS), -0.5, atol=0.1)
