"""Each source makes its envs, and refuses by name those that it cannot."""

import gymnasium
import pytest
from ml_collections import ConfigDict

from headrace import BadInput
from headrace.config import loader
from headrace.config.pickled import Pickled
from headrace.envs import sources
from headrace.envs.api import EngineKind
from headrace.envs.sources.built_in import BARKOUR, BuiltInSource
from headrace.envs.sources.gymnasium_registry import GymnasiumSource
from headrace.envs.sources.playground import PlaygroundSource
from headrace.envs.sources.user_env import UserSource
from tests import gym_toys, toys
from tests.envs.helpers import checked_engine, load, load_raw

CONFIG = ConfigDict({"ctrl_dt": 0.02, "reward_config": {"scales": {"pose": 1.0}}})


@pytest.mark.parametrize(
    ("env", "source"),
    [
        ("ant", BuiltInSource),
        ("misspelt", BuiltInSource),
        ("playground:CheetahRun", PlaygroundSource),
        ("gymnasium:CartPole-v1", GymnasiumSource),
        ("robot.py:make", UserSource),
        ("package.module:make", UserSource),
        (Pickled("playground:make"), UserSource),
    ],
)
def test_a_name_goes_to_the_source_whose_form_it_has(env, source):
    assert type(sources.source_of(env)) is source


def test_the_table_lists_every_env_of_brax():
    load_raw("fast")
    from brax import envs

    assert set(sources.BUILT_IN) == {*envs._envs, BARKOUR}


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
    assert checked_engine(task).kind is EngineKind.LANES


def test_an_instance_is_copied_for_each_env():
    env = gym_toys.Echo(last=4)
    make = sources.factory(loader.resolve({"env": env}))
    copies = [make(), make()]
    assert [each.last for each in copies] == [4, 4]
    assert len({id(each) for each in (env, *copies)}) == 3


def test_an_instance_of_a_jax_env_loads():
    assert load(toys.Counting(last=7)).env.last == 7


def test_an_instance_keeps_what_was_changed_after_it_was_made():
    env = gymnasium.make("InvertedPendulum-v5")
    env.unwrapped.model.opt.gravity[2] = -1
    copy = load_raw(env)
    copy.reset(seed=0)
    copy.step(copy.action_space.sample())
    assert copy.unwrapped.model.opt.gravity[2] == -1


def test_an_instance_takes_no_keywords():
    with pytest.raises(BadInput, match="<Echo> has been made already, so it cannot take last"):
        load(gym_toys.Echo(), env_args="last=1")


class Configured:
    """Treats its config as Playground's envs do."""

    def __init__(self, config=CONFIG, config_overrides=None, terrain="flat"):
        config.lock().update_from_flattened_dict(config_overrides or {})
        self.seen = (config.reward_config.scales.pose, config.ctrl_dt, terrain)


class PassingOn(Configured):
    def __init__(self, **keywords):
        super().__init__(**keywords)


@pytest.mark.parametrize("env", [Configured, PassingOn])
@pytest.mark.parametrize(
    "pose",
    [
        "reward_config.scales.pose=0.5",
        "reward_config={scales={pose=0.5}}",
        "config_overrides={reward_config.scales.pose=0.5}",
    ],
)
def test_a_class_in_playgrounds_style_gets_overrides_that_no_later_env_keeps(env, pose):
    assert load_raw(env, env_args=f"{pose},ctrl_dt=0.1,terrain=rough").seen == (0.5, 0.1, "rough")
    assert load_raw(env).seen == (1.0, 0.02, "flat")
