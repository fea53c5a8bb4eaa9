"""Each source of envs, and randomisation."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from headrace import BadInput
from headrace.config import loader
from headrace.core import seeds
from headrace.envs.api import ended
from headrace.envs.engines import selection
from headrace.envs.loading import load_task, open_envs
from headrace.envs.robots.menagerie import fetch_assets, run_git
from headrace.envs.tasks.jax_task import JaxTask
from tests import gym_toys, toys


def load(env, **settings):
    return load_task(loader.resolve({"env": env, **settings}))


def started(task, count, engine="auto", role="actor-0"):
    envs, rng = open_envs(task, selection.choose(task, engine), count), seeds.stream(0, 0, role)
    envs.reset(np.arange(count), rng)
    return envs, rng


@pytest.mark.parametrize(
    "env",
    [
        toys.named("Counting"),
        "tests.toys:Counting",
        toys.Counting,
        lambda last: toys.Counting(last),
    ],
)
def test_a_factory_gets_its_keywords(env):
    assert load(env, env_args="last=7").env.last == 7


@pytest.mark.parametrize("engine", ["lanes", "xla"])
def test_a_random_mass_is_fixed_in_an_episode_and_new_in_the_next_with_one_trace(engine):
    task, masses = load(toys.Weighing, randomize=toys.heavier, episode_length=3), []
    for actor in ("actor-0", "actor-1"):
        envs, rng = started(task, 2, engine, actor)
        for _ in range(4):
            first = envs.observe()["state"]
            for _ in range(3):
                result = envs.step(np.zeros((2, 1), np.float32))
                assert (envs.observe()["state"][:, 1:] == first[:, 1:]).all()
                assert (result.metrics[:, 0] == first[:, 1]).all()
            assert (first[:, 2] == 10).all()  # the change that it makes for all envs alike
            masses += first[:, 1].tolist()
            envs.reset(np.flatnonzero(ended(result)), rng)
    assert len(set(masses)) == 16
    assert all(1 <= mass < 2 for mass in masses)
    assert (task.env.traces, task.env.sys.mass) == (1, 1)


@pytest.mark.parametrize(
    ("env", "function", "message"),
    [
        (toys.Weighing, lambda model, rng: model, "the model and its in_axes"),
        (toys.Weighing, lambda model, rng: (model, toys.Model(0, None)), "one entry for each key"),
        (toys.Homing, toys.heavier, "keeps no model"),
        (gym_toys.Echo, toys.heavier, "needs a Brax or Playground env"),
    ],
)
def test_randomisation_that_cannot_work_is_refused(env, function, message):
    with pytest.raises(BadInput, match=message):
        load(env, randomize=function)


def test_state_that_no_step_reads_is_not_kept():
    episode = JaxTask(toys.OwnInfo()).reset.result
    assert (episode.state.obs, set(episode.state.info)) == (None, {"count", "steps"})
    assert None not in episode.state.info.values()


def test_gymnasium_envs_get_scaled_actions_and_give_their_true_last_observation():
    envs, rng = started(load(gym_toys.Echo, env_args={"last": 4}, action_repeat=3), 3)
    before = envs.observe()["state"]
    assert len(set(before[:, 2])) == 3
    actions = np.float32([[-1], [0.5], [1]])
    assert envs.step(actions).reward.tolist() == [-18, 0, -6]
    result = envs.step(actions)
    assert (result.reward.tolist(), result.terminated.all()) == ([-6, 0, -2], True)
    assert envs.observe()["state"][:, :2].tolist() == [[4, 10], [4, 16], [4, 18]]
    envs.reset(np.array([1]), rng)
    assert envs.observe()["state"][:, 0].tolist() == [4, 0, 4]
    assert not before[:, :2].any()


@pytest.mark.parametrize(("given", "length"), [(None, 200), (7, 7), (300, 300)])
def test_a_gymnasium_time_limit_is_the_envs_own_unless_one_is_set(given, length):
    envs, _ = started(load("gymnasium:Pendulum-v1", episode_length=given), 1)
    results = [envs.step(np.zeros((1, 1), np.float32)) for _ in range(length)]
    assert [bool(result.truncated[0]) for result in results] == [False] * (length - 1) + [True]
    assert not results[-1].terminated[0]


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (gym_toys.Switching, r"the action space MultiDiscrete\(\[2 2\]\) cannot be trained"),
        ("gymnasium:Pendulm-v1", "Did you mean: `Pendulum`"),
        ("playground:CheetaRun", "Did you mean 'CheetahRun'"),
        (dict, "gave a dict"),
    ],
)
def test_an_env_that_cannot_be_trained_is_refused_by_name(env, message):
    with pytest.raises(BadInput, match=message):
        load(env)


@pytest.mark.parametrize(
    ("backend", "option", "feature"),
    [("spring", 'integrator="RK4"', "euler"), ("mjx", 'solver="PGS"', "PGS")],
)
def test_a_feature_that_the_backend_lacks_gets_one_line_naming_both(backend, option, feature):
    def make(backend):
        from brax.envs.base import PipelineEnv
        from brax.io import mjcf

        class Falling(toys.Homing, PipelineEnv):
            def reset(self, key):
                return self.begin(self.pipeline_init(self.sys.init_q, key[:1] * 0.0).q)

        body = '<worldbody><body><joint/><geom size="1"/></body></worldbody>'
        return Falling(mjcf.loads(f"<mujoco><option {option}/>{body}</mujoco>"), backend)

    with pytest.raises(BadInput, match=f"the {backend} backend lacks: .*{feature}") as caught:
        load(make, backend=backend)
    assert "\n" not in str(caught.value)


def test_a_playground_env_keeps_its_configs_limits_and_takes_overrides():
    task = load("playground:PendulumSwingup", env_args="episode_length=50,action_repeat=2")
    assert (task.episode_length, task.action_repeat, task.spec.backend) == (50, 2, "mjx")
    assert task.spec.control_period == pytest.approx(2 * task.env.dt)
    assert selection.verify(task, selection.choose(task, "auto"), "auto").name == "lanes"


def test_assets_are_fetched_once_however_many_ask(tmp_path):
    origin, folder = tmp_path / "origin", tmp_path / "deps" / "menagerie"
    origin.mkdir()
    (origin / "robot.xml").write_text("<mujoco/>")
    git = ["git", "-C", origin, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add a robot"]):
        subprocess.run([*git, *arguments], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    commands = []

    def git(where, command, *arguments):
        commands.append(command)
        run_git(where, command, *arguments)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: fetch_assets(folder, origin.as_uri(), commit, git), range(4)))
    assert (folder / "robot.xml").read_text() == "<mujoco/>"
    assert commands.count("fetch") == 1


def test_a_failed_fetch_says_what_to_do_and_leaves_no_folder(tmp_path):
    with pytest.raises(BadInput, match=r"git clone .* then copy that folder to .*menagerie"):
        fetch_assets(tmp_path / "menagerie", (tmp_path / "absent").as_uri(), "0" * 40)
    assert not (tmp_path / "menagerie").exists()
