"""`--init-from`: the networks that a run starts from, and the settings that come with them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from headrace.config import loader
from headrace.config.settings import Settings
from headrace.core.errors import BadInput
from headrace.core.messages import NETWORKS, Checkpoint
from headrace.runs import checkpoints, folder

_SHAPING = ("algo", "policy_layers", "critic_layers", "critic_atoms", "policy_obs")
_SCALING = ("discount", "n_step")  # they give a critic's outputs their meaning, and may be changed
_REWARD_MEMORY = 1000  # batches, so that the scale soon follows a changed reward


def load(overrides: Mapping[str, Any]) -> tuple[dict[str, Any], Checkpoint | None]:
    """The choices with those that shaped the other run's networks, and those at step 0."""
    if "init_from" not in overrides:
        return dict(overrides), None
    try:
        run = folder.open_run(overrides["init_from"])
        stored = folder.stored_settings(run)
        saved = checkpoints.load(run, overrides.get("checkpoint", Settings.checkpoint), whole=True)
    except BadInput as error:
        raise BadInput(f"init_from: {error}") from None
    taken = {name: getattr(stored, name) for name in (*_SHAPING, *_SCALING)}
    for name in loader.unread(taken, stored.algo):
        del taken[name]
    for name, value in taken.items():
        if name in _SHAPING and overrides.get(name, value) != value:
            raise BadInput(
                f"{name}: {overrides[name]} was given, and the networks of {run} have {value}. "
                "Leave it out, or drop init_from."
            )
    taken |= {"critic_obs": stored.critic_obs} if stored.critic_obs else {}
    networks, count = dict(saved.networks or {}), "reward_moments/batches"
    networks[count] = np.array(min(networks[count], _REWARD_MEMORY), np.float32)
    return {**taken, **overrides, "init_from": str(run.absolute())}, Checkpoint(
        saved.policy, 0, 0, {NETWORKS: networks}
    )


def misfit(then: Mapping[str, Any], now: Mapping[str, Any]) -> str | None:
    """The last name under which the shapes differ, with both."""
    there, here = ({name: tuple(shape) for name, shape in side.items()} for side in (then, now))
    if differing := {name for name, _ in there.items() ^ here.items()}:
        name = max(differing)
        return f"{name} is {there.get(name, 'missing')} there and {here.get(name, 'missing')} here"
    return None


def refuse_misfit(inherited: Checkpoint, shapes: Mapping[str, Any], s: Settings) -> None:
    have = {name: array.shape for name, array in (inherited.networks or {}).items()}
    if found := misfit(have, shapes):
        raise BadInput(
            f"init_from: {s.env} has other observations or actions than the env of {s.init_from}: "
            f"{found}."
        )
