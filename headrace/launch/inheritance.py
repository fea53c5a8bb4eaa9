"""`--init-from`: the networks that a run starts from, and the settings that come with them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from headrace.core import config
from headrace.core.errors import BadInput
from headrace.core.settings import Settings
from headrace.runs import checkpoints, folder

Networks = dict[str, np.ndarray]

_SHAPING = ("algo", "policy_layers", "critic_layers", "critic_atoms", "policy_obs")
_SCALING = ("discount", "n_step")  # they give a critic's outputs their meaning, and may be changed
_REWARD_MEMORY = 1000  # batches, so that the scale soon follows a changed reward


def load(chosen: Mapping[str, Any]) -> tuple[dict[str, Any], Networks | None]:
    """The choices with those that shaped the other run's networks, and the networks."""
    if "init_from" not in chosen:
        return dict(chosen), None
    try:
        run = folder.open_run(chosen["init_from"])
        stored = folder.stored_settings(run)
        networks = checkpoints.load_networks(run, chosen.get("checkpoint", Settings.checkpoint))
    except BadInput as error:
        raise BadInput(f"init_from: {error}") from None
    taken = {name: getattr(stored, name) for name in (*_SHAPING, *_SCALING)}
    for name in config.unread(taken, stored.algo):
        del taken[name]
    for name, value in taken.items():
        if name in _SHAPING and chosen.get(name, value) != value:
            raise BadInput(
                f"{name}: {chosen[name]} was given, and the networks of {run} have {value}. "
                "Leave it out, or drop init_from."
            )
    taken |= {"critic_obs": stored.critic_obs} if stored.critic_obs else {}
    count = "reward_moments/batches"
    networks[count] = np.array(min(networks[count], _REWARD_MEMORY), np.float32)
    return {**taken, **chosen, "init_from": str(Path(run).absolute())}, networks


def refuse_misfit(networks: Networks, shapes: Mapping[str, tuple[int, ...]], s: Settings) -> None:
    have = {name: array.shape for name, array in networks.items()}
    if differing := {name for name, _ in have.items() ^ shapes.items()}:
        name = max(differing)
        raise BadInput(
            f"init_from: {s.env} has other observations or actions than the env of {s.init_from}: "
            f"{name} is {have.get(name, 'missing')} there and {shapes.get(name, 'missing')} here."
        )
