"""`--init-from`: starts a run from another run's networks, with the settings that shaped them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from headrace.config import algorithms, loader
from headrace.config.declaration import Mark
from headrace.config.settings import ALGOS, Settings, agent_code, is_read_by, marked
from headrace.core.errors import BadInput
from headrace.core.messages import NETWORKS, Checkpoint, Part
from headrace.launch.plan import EnvInfo
from headrace.policies.policy import PolicySpec
from headrace.runs import checkpoints, folder
from headrace.runs.store import Place

_REWARD_BATCHES = "reward_moments/batches"  # the count behind the running scale of rewards
_MOST_REWARD_BATCHES = 1000  # so that the scale soon follows a changed reward

Shapes = Mapping[str, Sequence[int]]  # of arrays, by name


def load(overrides: Mapping[str, Any]) -> tuple[dict[str, Any], Checkpoint | None]:
    """Adds the other run's settings to the overrides, and loads its networks as step 0.

    Without `init_from`, it returns the overrides as they are and no checkpoint.
    """
    if "init_from" not in overrides:
        return dict(overrides), None
    try:
        run = folder.open_run(overrides["init_from"])
        stored = folder.stored_settings(run)
        saved = checkpoints.load(run, overrides.get("checkpoint", Settings.checkpoint), whole=True)
    except BadInput as error:
        raise BadInput(f"init_from: {error}") from None
    _refuse_other_networks(overrides, stored, run)
    inherited = _inherited_settings(stored)
    if vars(stored)["teacher"] and "teacher" not in overrides:  # a student goes on with PPO
        inherited["algo"] = "ppo"
    if stored.algo_args and algorithms.is_same(
        stored.algo, overrides.get("algo", inherited["algo"])
    ):
        inherited["algo_args"] = stored.algo_args  # they may shape its networks
        overrides = loader.over(inherited, overrides)
    networks = dict(saved.networks)
    batches = min(float(networks[_REWARD_BATCHES]), _MOST_REWARD_BATCHES)
    networks[_REWARD_BATCHES] = np.array(batches, np.float32)
    start = Checkpoint(saved.policy, env_steps=0, gradient_steps=0, parts={NETWORKS: networks})
    return {**inherited, **overrides, "init_from": str(run.absolute())}, start


def _inherited_settings(stored: Settings) -> dict[str, Any]:
    """Those that shape the networks, and those that give a critic's outputs their meaning."""
    values = {name: getattr(stored, name) for name in marked(Mark.SHAPES_NETWORKS | Mark.INHERITED)}
    unused = loader.unread(values, stored.algo)
    return {
        name: value for name, value in values.items() if value is not None and name not in unused
    }


def _refuse_other_networks(overrides: Mapping[str, Any], stored: Settings, run: Place) -> None:
    for name in marked(Mark.SHAPES_NETWORKS):
        had = getattr(stored, name)
        given = overrides.get(name, had)
        if name == "activation" and stored.algo in ALGOS:
            had, given = (replace(stored, activation=x).hidden_activation for x in (had, given))
        if (
            given != had
            and is_read_by(name, stored.algo)
            and not _may_share_networks(name, given, had)
        ):
            raise BadInput(
                f"{name}: {given} was given, and the networks of {run} have "
                f"{'none' if had is None else had}. Leave it out, or drop init_from."
            )


def _may_share_networks(name: str, given: str, had: str | None) -> bool:
    """Whether two algorithms or networks may fit the same weights. Their shapes then decide."""
    if name == "algo":
        return {given, had} == {"ppo", "distill"} or not {given, had} <= set(ALGOS)
    return name in marked(Mark.AGENT_CODE) and had is not None


def refuse_other_spaces(start: Checkpoint, env_info: EnvInfo, settings: Settings) -> None:
    """Raises unless the networks from `init_from` fit this run's env."""
    mismatch = network_mismatch(start, env_info)
    if mismatch is None:
        return
    cause = f"{settings.env} has other observations or actions than the env of {settings.init_from}"
    if agent_code(settings):
        cause = f"your algorithm or network has other weights than that run's, or else {cause}"
    raise BadInput(f"init_from: {cause}: {mismatch}.")


def network_mismatch(saved: Checkpoint, env_info: EnvInfo) -> str | None:
    """Describes an array that the env does not fit, or else inputs that have changed places."""
    if mismatch := shape_mismatch(shapes_of(saved.networks), env_info.network_shapes):
        return mismatch
    there = _inputs_in_words(saved.policy.spec)
    here = _inputs_in_words(env_info.policy_spec)
    return None if there == here else f"the policy sees {there} there and {here} here"


def _inputs_in_words(policy: PolicySpec) -> str:
    """Each key with its size, in the order of the network's inputs."""
    return ", ".join(f"{key} ({math.prod(shape)})" for key, shape in policy.obs_shapes.items())


def shapes_of(part: Part) -> Shapes:
    return {name: array.shape for name, array in part.items()}


def shape_mismatch(saved: Shapes, needed: Shapes) -> str | None:
    """Describes one array whose shapes differ, or returns None if all agree."""
    there = {name: tuple(shape) for name, shape in saved.items()}
    here = {name: tuple(shape) for name, shape in needed.items()}
    differing = [name for name in there.keys() | here.keys() if there.get(name) != here.get(name)]
    if not differing:
        return None
    name = max(differing)
    return f"{name} is {there.get(name, 'missing')} there and {here.get(name, 'missing')} here"
