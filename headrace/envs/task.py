"""Episodes over a raw env, as two pure functions of one env.

Brax's own wrappers lose an episode's last observation, restart from one cached state and keep
`info` across episodes. Here a step never resets: it says what happened, and the engine resets.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from headrace.core.errors import BadInput
from headrace.core.settings import Settings
from headrace.core.specs import STATE, EnvSpec, Obs
from headrace.envs import sources
from headrace.lanes.program import Program

SANE = 1e12  # an observation or reward past this would overflow the sums of its squares


class Episode(NamedTuple):
    obs: Obs
    steps: Any  # ours, so that an env may keep an `info["steps"]` of its own
    state: Any


class Outcome(NamedTuple):
    reward: Any
    terminated: Any
    truncated: Any  # by the time limit, and not terminated
    bad: Any  # the step gave numbers that cannot be used; the episode ends without it


class Task:
    def __init__(self, env: Any, episode_length: int, action_repeat: int = 1) -> None:
        self.env, self.episode_length, self._repeat = env, episode_length, action_repeat

    @classmethod
    def load(cls, settings: Settings) -> "Task":
        return cls(sources.load(settings), settings.episode_length, settings.action_repeat)

    def reset(self, key: jax.Array) -> Episode:
        state = jax.tree.map(_strongly_typed, self.env.reset(key))
        return Episode(_observe(state), jnp.zeros((), jnp.int32), state)

    def step(self, episode: Episode, action: jax.Array) -> tuple[Episode, Outcome]:
        """One policy decision. The returned observation is the true next one, at an end too."""
        if self._repeat == 1:
            return self._substep(episode, action)

        def repeat(_: Any, old: tuple[Episode, Outcome]) -> tuple[Episode, Outcome]:
            episode, outcome = self._substep(old[0], action)
            new = episode, outcome._replace(reward=old[1].reward + outcome.reward)
            return jax.tree.map(lambda a, b: jnp.where(ended(old[1]), a, b), old, new)

        nothing = Outcome(jnp.float32(0), *[jnp.bool(False)] * 3)
        return jax.lax.fori_loop(0, self._repeat, repeat, (episode, nothing))

    def _substep(self, episode: Episode, action: jax.Array) -> tuple[Episode, Outcome]:
        # Envs change their dicts in place, so they get a copy of the tree.
        state = self.env.step(jax.tree.map(lambda x: x, episode.state), action)
        state = _shaped_like(episode.state, state)
        obs, steps = _observe(state), episode.steps + 1
        reward = state.reward.astype(jnp.float32).reshape(())
        # Lanes fold 0 * NaN to 0, so a NaN in the physics need not reach the observation.
        physics = jax.tree.leaves(getattr(state, "pipeline_state", None))
        sound = [jnp.isfinite(x).all() for x in physics if jnp.issubdtype(x.dtype, jnp.floating)]
        sound += [(abs(x) < SANE).all() for x in (reward, *obs.values())]
        terminated = (state.done != 0).reshape(())
        truncated = (steps >= self.episode_length) & ~terminated
        outcome = Outcome(reward, terminated, truncated, ~jnp.stack(sound).all())
        return Episode(obs, steps, state), outcome

    @cached_property
    def reset_program(self) -> Program:
        return Program(self.reset, jax.ShapeDtypeStruct((2,), np.uint32))

    @cached_property
    def step_program(self) -> Program:
        action = jax.ShapeDtypeStruct((self.spec.action_size,), np.float32)
        return Program(self.step, self.reset_program.result, action)

    @cached_property
    def spec(self) -> EnvSpec:
        episode = self.reset_program.result
        period = getattr(self.env, "dt", None)
        return EnvSpec(
            obs={key: value.shape for key, value in episode.obs.items()},
            plain_obs=not isinstance(episode.state.obs, Mapping),
            action_size=int(self.env.action_size),
            backend=getattr(self.env, "backend", None),
            control_period=None if period is None else round(float(period) * self._repeat, 7),
        )


def ended(outcome: Outcome) -> Any:
    return outcome.terminated | outcome.truncated | outcome.bad


def _observe(state: Any) -> Obs:
    parts = state.obs if isinstance(state.obs, Mapping) else {STATE: state.obs}
    return {key: jnp.asarray(parts[key], jnp.float32) for key in sorted(parts)}


def _strongly_typed(value: Any) -> jax.Array:
    array = jnp.asarray(value)
    return array.astype(array.dtype) if getattr(array, "weak_type", False) else array


def _shaped_like(before: Any, after: Any) -> Any:
    """`after` in the types of `before`: envs return plain numbers where they began with arrays."""
    old, new = (
        {jax.tree_util.keystr(path): jnp.shape(x) for path, x in jax.tree.leaves_with_path(state)}
        for state in (before, after)
    )
    if old != new:
        name = min(name for name, _ in old.items() ^ new.items())
        raise BadInput(
            f"env: state{name} is {old.get(name, 'missing')} after reset and "
            f"{new.get(name, 'missing')} after step. Give it one shape in both."
        )

    def cast(a: jax.Array, b: Any) -> jax.Array:
        return b if getattr(b, "dtype", None) == a.dtype else jnp.asarray(b, a.dtype)

    return jax.tree.map(lambda a, b: _strongly_typed(cast(a, b)), before, after)
