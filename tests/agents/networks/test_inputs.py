"""Which keys of an observation the policy and the critic see."""

import numpy as np
import pytest

from headrace.agents.networks.inputs import Inputs
from headrace.config import loader
from headrace.config.settings import Settings
from headrace.core.errors import BadInput
from headrace.policies.spaces import EnvSpec


def inputs_of(keys, **given):
    shapes = {key: (0,) if key == "empty" else (1,) for key in keys.split()}
    return Inputs(Settings(**loader.clean(given)), EnvSpec(shapes, False, 1, None, None))


@pytest.mark.parametrize(
    ("keys", "given", "policy_sees", "critic_sees_too"),
    [
        ("goal privileged_state state", {}, "state", "privileged_state"),
        ("goal place", {}, "goal place", ""),
        ("goal place privileged_state", {}, "goal place", "privileged_state"),
        ("goal place wind", {"critic_obs": "wind"}, "goal place", "wind"),
        ("goal place", {"critic_obs": "goal,place"}, "goal place", ""),
        ("goal state/a state/b statement", {}, "state/a state/b", ""),
        ("a b c d", {"policy_obs": "c, a,c", "critic_obs": ["d", "a", "b"]}, "c a", "d b"),
        ("arm/q arm/v goal", {"policy_obs": ("goal", "arm")}, "goal arm/q arm/v", ""),
        ("x x,y y", {"policy_obs": "x,y"}, "x,y", ""),
    ],
)
def test_the_networks_see_the_keys_chosen_in_order(keys, given, policy_sees, critic_sees_too):
    inputs = inputs_of(keys, **given)
    obs = {key: np.float32([[index]]) for index, key in enumerate(keys.split())}
    seen = [keys.split()[int(index)] for index in np.asarray(inputs.flatten(obs))[0]]
    assert seen[: inputs.policy_size] == list(inputs.policy_shapes) == policy_sees.split()
    assert seen[inputs.policy_size :] == critic_sees_too.split()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"policy_obs": "goal,plaice"}, "policy_obs: .* no 'plaice'. Choose from empty, goal"),
        ({"critic_obs": "goal,"}, "critic_obs: .* no ''"),
        ({"policy_obs": "empty"}, "policy_obs: empty holds no numbers"),
        ({"policy_obs": []}, "policy_obs: .* a list of keys"),
    ],
)
def test_keys_that_cannot_be_seen_are_refused(given, message):
    with pytest.raises(BadInput, match=message):
        inputs_of("empty goal", **given)
