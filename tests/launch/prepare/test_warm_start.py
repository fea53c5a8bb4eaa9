"""`--init-from`: a run that starts from another's networks."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import headrace
from headrace.launch.prepare.warm_start import network_mismatch, shapes_of
from headrace.policies.policy import Policy
from headrace.runs import checkpoints, folder
from tests import toys
from tests.running import TOY, train
from tests.saved import FIXTURES


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    out = tmp_path_factory.mktemp("parent")
    train(out, algo="td3", steps=3000)
    return out


@pytest.mark.slow
def test_a_run_starts_from_anothers_networks_and_takes_their_sizes(parent, tmp_path):
    not_given = dict.fromkeys(("policy_layers", "critic_layers", "discount", "n_step"))
    child = train(tmp_path, init_from=parent, seed=1, **not_given)
    assert child.summary["algo"] == "td3"
    stored = folder.stored_settings(tmp_path)
    assert (stored.discount, stored.n_step) == (TOY["discount"], TOY["n_step"])
    first = checkpoints.load(tmp_path, 0, whole=True).networks
    np.testing.assert_equal(first, checkpoints.load(parent, whole=True).networks)
    groups = {name.split("/")[0] for name in first}
    assert groups == {"learned", "targets", "obs_moments", "reward_moments"}
    parent_kernel = headrace.load_policy(parent).arrays["kernel_0"]
    assert (child.policy.arrays["kernel_0"] != parent_kernel).any()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algo": "ppo"}, "algo: ppo was given, and the networks of .* have td3"),
        ({"critic_layers": [5]}, r"critic_layers: \(5,\) was given"),
        ({"env": toys.named("Counting")}, r"other observations or actions .* \(1, 16\) there"),
        ({"checkpoint": 7}, "there is no '7'. Choose from final, best"),
        ({"init_from": FIXTURES / "format-1"}, "format 1, which saved the policy and no critics"),
        ({"init_from": "nowhere"}, "init_from: nowhere is not a run folder"),
    ],
)
def test_networks_that_do_not_fit_are_refused(parent, tmp_path, settings, message):
    with pytest.raises(headrace.BadInput, match=message):
        train(tmp_path / "run", **{"init_from": parent} | settings)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("parts", "fits"),
    [
        ({"goal": (2, 1), "hand": (2,)}, True),
        ({"hand": (2,), "goal": (2,)}, False),
        ({"goal": (2,), "foot": (2,)}, False),
        ({"goal": (1,), "hand": (3,)}, False),
    ],
)
def test_inputs_of_the_same_total_size_must_keep_their_keys_and_places(parts, fits):
    saved = checkpoints.load(FIXTURES / "format-3", whole=True)
    spec = replace(saved.policy.spec, obs_parts=(("goal", (2,)), ("hand", (2,))))
    saved = saved._replace(policy=Policy(spec, saved.policy.arrays))
    env_info = SimpleNamespace(
        network_shapes=shapes_of(saved.networks),
        policy_spec=replace(spec, obs_parts=tuple(parts.items())),
    )
    assert (network_mismatch(saved, env_info) is None) is fits
