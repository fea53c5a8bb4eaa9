"""Episodes over a raw Brax or Playground env, as two pure functions of one env.

Their own wrappers lose an episode's last observation, restart from one cached state and keep
`info` across episodes. Here a step never resets: it says what happened, and the engine resets.
"""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from importlib.resources import files
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict

from headrace.core.errors import BadInput
from headrace.core.specs import STATE, EnvSpec, Obs
from headrace.envs.api import DEFAULT_EPISODE_LENGTH, SANE, StepResult, ended
from headrace.envs.tasks.randomization import Fields, Randomizer
from headrace.lanes.program import Program

_MOTION = ("q", "qd", "x", "xd", "qpos", "qvel")


class Episode(NamedTuple):
    obs: Obs
    steps: Any  # ours, so that an env may keep an `info["steps"]` of its own
    state: Any
    model: Fields  # the randomised ones


class Task:
    """`reset(key) -> Episode` and `step(episode, action) -> (Episode, Outcome)`, traced once.

    Most of a physics state is worked out afresh by each step. An array of the state that no later
    step reads is neither computed nor kept, and is None in an episode.
    """

    def __init__(
        self,
        env: Any,
        episode_length: int | None = None,
        action_repeat: int | None = None,
        randomize: Callable[..., Any] | None = None,
    ) -> None:
        own = getattr(env, "_config", None)  # Playground's
        self.env = env
        self.episode_length = episode_length or getattr(
            own, "episode_length", DEFAULT_EPISODE_LENGTH
        )
        self.action_repeat = action_repeat or getattr(own, "action_repeat", 1)
        self._randomizer = Randomizer(env, randomize) if randomize else None
        physics = _physics_paths()
        reset = Program(self._reset, jax.ShapeDtypeStruct((2,), np.uint32), folded=physics)
        self.whole: Episode = reset.result  # the shapes, with nothing left out
        self.spec = self._describe()
        action = jax.ShapeDtypeStruct((self.spec.action_size,), np.float32)
        step = Program(self._step, self.whole, action, folded=physics)
        self.reset, self.step = _without_dead_state(reset, step, always=len(self.spec.obs) + 1)

    def _describe(self) -> EnvSpec:
        env, state = self.env, self.whole.state
        period = getattr(env, "dt", None)
        backend = "mjx" if hasattr(env, "mjx_model") else getattr(env, "backend", None)
        return EnvSpec(
            obs={key: value.shape for key, value in self.whole.obs.items()},
            plain_obs=not isinstance(state.obs, Mapping),
            action_size=int(env.action_size),
            backend=backend,
            control_period=None if period is None else round(float(period) * self.action_repeat, 7),
            metrics=tuple(_metrics(state)),
        )

    def using(self, model: Fields) -> AbstractContextManager[None]:
        """While it is open, the env has these randomised fields."""
        return self._randomizer.using(model) if self._randomizer else nullcontext()

    def _reset(self, key: jax.Array) -> Episode:
        model = {}
        if self._randomizer:
            key, model_key = jax.random.split(key)
            model = self._randomizer.draw(model_key)
        with self.using(model):
            state = self.env.reset(key)
        if not all(hasattr(state, part) for part in ("obs", "reward", "done")):
            raise BadInput(f"env: reset gave a {type(state).__name__}, not a State.")
        for name in ("reward", "done"):
            if jnp.size(getattr(state, name)) != 1:
                shape = jnp.shape(getattr(state, name))
                raise BadInput(f"env: {name} has shape {shape}. Give one env, with no batch axis.")
        state, model = jax.tree.map(_strongly_typed, (state, model))
        return Episode(_observe(state), jnp.zeros((), jnp.int32), state, model)

    def _step(self, episode: Episode, action: jax.Array) -> tuple[Episode, StepResult]:
        """One policy decision. The returned observation is the true next one, at an end too."""
        if self.action_repeat == 1:
            return self._substep(episode, action)

        def repeat(_: Any, old: tuple[Episode, StepResult]) -> tuple[Episode, StepResult]:
            episode, outcome = self._substep(old[0], action)
            new = episode, outcome._replace(reward=old[1].reward + outcome.reward)
            return jax.tree.map(lambda a, b: jnp.where(ended(old[1]), a, b), old, new)

        no = jnp.bool(False)
        nothing = StepResult(jnp.float32(0), no, no, no, jnp.zeros(len(self.spec.metrics)))
        return jax.lax.fori_loop(0, self.action_repeat, repeat, (episode, nothing))

    def _substep(self, episode: Episode, action: jax.Array) -> tuple[Episode, StepResult]:
        with self.using(episode.model):
            # Envs change their dicts in place, so they get a copy of the tree.
            state = self.env.step(jax.tree.map(lambda x: x, episode.state), action)
        state = _shaped_like(episode.state, state)
        obs, steps = _observe(state), episode.steps + 1
        reward = state.reward.astype(jnp.float32).reshape(())
        # Lanes fold 0 * NaN to 0, so a NaN in the physics need not reach the observation.
        checked = (reward, *obs.values(), *episode.obs.values(), *_motion(state))
        bad = ~jnp.stack([(abs(x) < SANE).all() for x in checked]).all()
        terminated = (state.done != 0).reshape(())
        truncated = (steps >= self.episode_length) & ~terminated
        metrics = jnp.array([x.reshape(()) for x in _metrics(state).values()], jnp.float32)
        outcome = StepResult(reward, terminated, truncated, bad, metrics)
        return Episode(obs, steps, state, episode.model), outcome


def _physics_paths() -> tuple[str, ...]:
    """The code whose constants are folded into kernels. An env's other numbers are tunable."""
    brax, mjx = (files(package) for package in ("brax", "mujoco.mjx"))
    return str(mjx), *(str(part) for part in brax.iterdir() if part.name != "envs")


def _without_dead_state(reset: Program, step: Program, always: int) -> tuple[Program, Program]:
    """Keeps an episode's first `always` arrays, and what they or an outcome ever depend on."""
    live = [n < always for n in range(len(reset.outputs))]
    outcome = [True] * len(StepResult._fields)
    while True:
        smaller, used = step.keeping([*live, True], live + outcome)
        if used[:-1] == live:
            return reset.keeping([True], live)[0], smaller
        live = used[:-1]


def _observe(state: Any) -> Obs:
    parts = state.obs if isinstance(state.obs, Mapping) else {STATE: state.obs}
    return {key: jnp.asarray(parts[key], jnp.float32) for key in sorted(parts)}


def _metrics(state: Any) -> dict[str, Any]:
    flat = flatten_dict(dict(getattr(state, "metrics", None) or {}), sep="/")
    return {name: flat[name] for name in sorted(flat) if flat[name].size == 1}


def _motion(state: Any) -> list[jax.Array]:
    """The positions and velocities, from which the rest of the physics follows."""
    physics = getattr(state, "pipeline_state", getattr(state, "data", None))
    named = [getattr(physics, name) for name in _MOTION if hasattr(physics, name)]
    return [x for x in jax.tree.leaves(named) if jnp.issubdtype(x.dtype, jnp.floating)]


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
