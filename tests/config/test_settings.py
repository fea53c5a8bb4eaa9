"""The table of settings: defaults, marks and the algorithms' options."""

from dataclasses import dataclass

import pytest

from headrace.config import algorithms, loader
from headrace.config.declaration import AlgorithmOptions, Mark, declared_in, option
from headrace.config.kinds import Count, Real
from headrace.config.settings import SETTINGS, Settings, is_read_by, marked, merge_options


def test_every_default_is_a_value_that_its_kind_allows():
    defaults = {name: getattr(Settings, name) for name in SETTINGS if name != "env"}
    assert Settings(**loader.clean(defaults)) == Settings()


def test_an_agent_is_given_only_the_options_that_its_algorithm_declares():
    options = Settings(algo="ddpg", noise_max=0.3, clip_range=0.1).algorithm_options
    assert vars(options) == {"noise_min": 0.05, "noise_max": 0.3}


@pytest.mark.parametrize(
    ("name", "readers"),
    [
        ("discount", ["sac", "td3", "ddpg", "ppo"]),
        ("n_step", ["sac", "td3", "ddpg"]),
        ("max_lag", ["ppo"]),
        ("noise_min", ["td3", "ddpg"]),
        ("policy_delay", ["td3"]),
    ],
)
def test_who_reads_a_setting_follows_from_the_algorithms(name, readers):
    algos = ("sac", "td3", "ddpg", "ppo")
    assert [algo for algo in algos if is_read_by(name, algo)] == readers


def test_marks_give_the_settings_that_carry_any_of_them_in_order():
    limits = ("steps", "seconds", "target_return")
    assert marked(Mark.LIMIT | Mark.USER_CODE) == ("env", "randomize", *limits)


def test_marks_that_imply_another_come_with_it():
    assert set(marked(Mark.SHAPES_NETWORKS | Mark.NAMES_ENV)) <= set(marked(Mark.INSPECTED))
    assert set(marked(Mark.CHANGE_NOTED | Mark.LIMIT)) <= set(marked(Mark.CHANGEABLE))


@dataclass(frozen=True)
class MyOptions(AlgorithmOptions):
    heads: int = option(2, Count(1, 10), "number of heads")
    clip_range: float = option(0.5, Real(0, 1), "a name that PPO has too")


def test_an_option_that_may_change_a_shape_is_in_the_inspection_key():
    marks = {name: setting.marks for name, setting in declared_in(MyOptions).items()}
    assert marks == {"heads": Mark.INSPECTED, "clip_range": Mark.NONE}


def test_an_option_cannot_take_the_name_of_another_option_or_setting():
    mine = declared_in(MyOptions)
    with pytest.raises(TypeError, match="'clip_range' is declared twice"):
        merge_options([declared_in(algorithms.built_in("ppo").Options), mine], taken=())
    with pytest.raises(TypeError, match="'heads' is declared twice"):
        merge_options([mine], taken=["heads"])
