"""Episodes over a raw Brax or Playground env, as two pure functions of one env.

Those libraries' own wrappers lose an episode's last observation, restart from one cached state and
keep `info` across episodes. Here a step never resets: it says what happened, and the engine resets.
"""

import copy
import hashlib
import json
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from importlib.resources import files
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from headrace.envs import compat
from headrace.envs.api import (
    MAX_MAGNITUDE,
    Array,
    EngineKind,
    StepResult,
    ended,
)
from headrace.envs.sources.base import RawEnv
from headrace.envs.tasks import (
    contract,
    env_state,
    kept_info,
    side_effects,
    training_wrappers,
    walk,
)
from headrace.envs.tasks.curriculum import EnvCurriculum
from headrace.envs.tasks.env_state import EnvState
from headrace.envs.tasks.randomization import Fields, Randomizer, idle_fields
from headrace.envs.tasks.state_types import StateTypes
from headrace.lanes.frames import slot_count
from headrace.lanes.program import Program
from headrace.policies.spaces import EnvSpec, Obs

if TYPE_CHECKING:
    from mujoco import MjModel

_MOST_TRACES = 12  # a wider type may take one trace to reach each array that it spreads to


class Episode(NamedTuple):
    """All that one env carries from step to step."""

    obs: Obs
    steps: Array  # counted here, so that an env may keep an `info["steps"]` of its own
    state: EnvState
    model: Fields  # the model's fields that were randomised for this episode


class JaxTask:
    """Implements `Task` by tracing a JAX env once, into two programs.

    They are `reset(key) -> Episode` and `step(episode, action) -> (Episode, StepResult)`. If the
    env has a curriculum, `reset` also takes its stage, as a float32 vector.

    Each step works out most of a physics state afresh. An array of the state that no later step
    reads is neither computed nor kept, and is None in an episode. `whole` has the shapes of an
    episode with nothing left out.
    """

    engines = (EngineKind.LANES, EngineKind.XLA)

    def __init__(
        self,
        env: RawEnv,
        episode_length: int | None = None,
        action_repeat: int | None = None,
        randomize: Callable[..., Any] | None = None,
        keep_info: Sequence[str] = (),
    ) -> None:
        bare = training_wrappers.unwrap(env)
        self.env = bare.env
        self.episode_length: int = episode_length or bare.episode_length
        self.action_repeat: int = action_repeat or bare.action_repeat
        self._randomizer = Randomizer(self.env, randomize) if randomize else None
        self._kept_keys = keep_info
        self._types = StateTypes()

        with compat.patched():  # the programs never run the env's Python again
            self.curriculum = EnvCurriculum(self.env)
            reset, step, warnings = self._trace()
        self._whole_programs = reset, step
        self._obs_and_steps = range(len(self.spec.obs) + 1)  # the first arrays of an episode
        self._drop_dead_state(self._obs_and_steps)
        warnings += contract.unlogged_metrics(self.whole.state)
        if self._randomizer:
            warnings += idle_fields(reset, self.reset)
        if walker := walk.inside(self.env):
            warnings += walk.warnings(walker)
        self.warnings = tuple(warnings)

    @property
    def obs_dtypes(self) -> dict[str, str]:
        parts = env_state.raw_obs(self.whole.state)
        return {key: jnp.result_type(*jax.tree.leaves(x)).name for key, x in parts.items()}

    @property
    def episode_names(self) -> tuple[str, ...]:
        leaves = jax.tree.leaves_with_path(self.reset.result)
        return tuple(jax.tree_util.keystr(path, simple=True, separator="/") for path, _ in leaves)

    @property
    def episode_bytes(self) -> int:
        return 4 * slot_count(self.step.inputs)

    @property
    def digest(self) -> str:
        """It covers a curriculum's initial stage, since evaluations play that."""
        digest = self.reset.digest + self.step.digest
        if curriculum := self.spec.curriculum:
            digest += hashlib.sha256(curriculum.initial_stage.tobytes()).hexdigest()
        return digest

    @property
    def mj_model(self) -> "MjModel | None":
        """The env's model in C MuJoCo, if it keeps one."""
        brax_system = getattr(self.env, "sys", None)
        return getattr(self.env, "mj_model", None) or getattr(brax_system, "mj_model", None)

    def also_keeping(self, select: Callable[[Episode], Any]) -> "JaxTask | None":
        """A task whose episodes also hold the arrays that `select` picks out of an episode.

        None if this task's episodes hold them already. The new task needs an engine of its own.
        """

        def is_dropped(whole: jax.ShapeDtypeStruct, kept: jax.ShapeDtypeStruct | None) -> bool:
            return kept is None and whole.size > 0

        dropped, structure = jax.tree.flatten(
            jax.tree.map(is_dropped, self.whole, self.reset.result)
        )
        wanted = jax.tree.leaves(select(jax.tree.unflatten(structure, range(len(dropped)))))
        if not any(dropped[index] for index in wanted):
            return None
        task = copy.copy(self)
        task._drop_dead_state({*self._obs_and_steps, *wanted})
        return task

    def episode_from(self, arrays: Sequence[Array]) -> Episode:
        """Rebuilds episodes from the arrays that `Envs.state_arrays` gives."""
        return jax.tree.unflatten(jax.tree.structure(self.reset.result), arrays)

    def using(self, model: Fields) -> AbstractContextManager[None]:
        """A context in which the env's model has these randomised fields."""
        return self._randomizer.using(model) if self._randomizer else nullcontext()

    def _drop_dead_state(self, always_live: Collection[int]) -> None:
        self.reset, self.step = _without_dead_state(*self._whole_programs, always_live)
        in_state = kept_info.array_indices(self.reset.result.state, self._kept_keys)
        kept_arrays = tuple(len(self._obs_and_steps) + index for index in in_state)
        self.spec: EnvSpec = replace(self.spec, kept_arrays=kept_arrays)

    def _trace(self) -> tuple[Program, Program, list[str]]:
        """Traces `reset` and `step`, and again if the step needs other types than it was given.

        The list has warnings of the step's side effects.
        """
        physics = _physics_paths()
        reset_inputs = [jax.ShapeDtypeStruct((2,), np.uint32)]
        if curriculum := self.curriculum.spec:
            reset_inputs.append(jax.ShapeDtypeStruct((len(curriculum.initial),), np.float32))
        for _ in range(_MOST_TRACES):
            held = side_effects.own_numbers(self.env)
            reset = Program(self._reset, *reset_inputs, folded=physics)
            side_effects.refuse_leaks(reset, "reset", held)
            self.whole: Episode = reset.result
            self.spec = self._describe()
            action = jax.ShapeDtypeStruct((self.spec.action_size,), np.float32)
            held = side_effects.own_numbers(self.env)
            step = Program(self._step, self.whole, action, folded=physics)
            side_effects.refuse_leaks(step, "step", held)
            if not self._types.revise(step.jaxpr):
                frozen = side_effects.frozen_attributes(held, side_effects.own_numbers(self.env))
                return reset, step, list(frozen)
        raise contract.BrokenContract(
            f"the dtypes of its state still change after {_MOST_TRACES} steps. In reset, give each "
            "array the dtype that step gives it."
        )

    def _describe(self) -> EnvSpec:
        env = self.env
        dt = getattr(env, "dt", None)
        return EnvSpec(
            obs={key: value.shape for key, value in self.whole.obs.items()},
            plain_obs=env_state.has_plain_obs(self.whole.state),
            action_size=contract.whole_number("action_size", env.action_size),
            backend="mjx" if hasattr(env, "mjx_model") else getattr(env, "backend", None),
            control_period=None if dt is None else round(float(dt) * self.action_repeat, 7),
            metrics=env_state.metric_names(self.whole.state),
            curriculum=self.curriculum.spec,
            robot=json.dumps(walk.deployment(walker)) if (walker := walk.inside(env)) else None,
        )

    def _reset(self, key: jax.Array, stage: jax.Array | None = None) -> Episode:
        model = {}
        if self._randomizer:
            key, model_key = jax.random.split(key)
            model = self._randomizer.sample(model_key)
        with self.using(model):
            state = self.curriculum.reset(key, stage)
        contract.check_reset(state)
        kept_info.require_keys(state, self._kept_keys)
        state = self._types.after_reset(state)
        return Episode(env_state.observe(state), jnp.zeros((), jnp.int32), state, model)

    def _step(self, episode: Episode, action: jax.Array) -> tuple[Episode, StepResult]:
        """One policy decision. The returned observation is the true next one, at an end too."""
        after, result = self._repeated_step(episode, action)
        if self._kept_keys:
            state = kept_info.keep_usable(episode.state, after.state, self._kept_keys, result.bad)
            after = after._replace(state=state)
        return after, result

    def _repeated_step(self, episode: Episode, action: jax.Array) -> tuple[Episode, StepResult]:
        if self.action_repeat == 1:
            return self._env_step(episode, action)

        def repeat(_: jax.Array, carry: tuple[Episode, StepResult]) -> tuple[Episode, StepResult]:
            before, so_far = carry
            after, result = self._env_step(before, action)
            summed = result._replace(reward=so_far.reward + result.reward)

            def keep_if_ended(old: jax.Array, new: jax.Array) -> jax.Array:
                return jnp.where(ended(so_far), old, new)

            return jax.tree.map(keep_if_ended, carry, (after, summed))

        false = jnp.bool(False)
        no_metrics = jnp.zeros(len(self.spec.metrics), jnp.float32)
        empty = StepResult(jnp.float32(0), false, false, false, no_metrics)
        return jax.lax.fori_loop(0, self.action_repeat, repeat, (episode, empty))

    def _env_step(self, episode: Episode, action: jax.Array) -> tuple[Episode, StepResult]:
        with self.using(episode.model):
            state = self.env.step(self._types.before_step(episode.state), action)
        contract.check_step(episode.state, state)
        state = self._types.after_step(episode.state, state)
        obs = env_state.observe(state)
        steps = episode.steps + 1
        reward = state.reward.astype(jnp.float32).reshape(())
        # Lanes fold 0 * NaN to 0, so a NaN in the physics need not reach the observation.
        checked = (reward, *obs.values(), *episode.obs.values(), *env_state.motion(state))
        bad = ~jnp.stack([(abs(x) < MAX_MAGNITUDE).all() for x in checked]).all()
        terminated = (state.done != 0).reshape(())
        is_cut_off = steps >= self.episode_length
        if (is_time_limit := env_state.own_truncation(state)) is not None:
            is_cut_off |= terminated & is_time_limit
            terminated &= ~is_time_limit
        truncated = is_cut_off & ~terminated
        metrics = env_state.metrics(state)
        result = StepResult(reward, terminated, truncated, bad, metrics)
        return Episode(obs, steps, state, episode.model), result


def _physics_paths() -> tuple[str, ...]:
    """The code whose constants are folded into kernels. An env's other numbers are tunable."""
    brax_parts = [str(part) for part in files("brax").iterdir() if part.name != "envs"]
    return str(files("mujoco.mjx")), *brax_parts


def _without_dead_state(
    reset: Program, step: Program, always_live: Collection[int]
) -> tuple[Program, Program]:
    """Both programs without the arrays of an episode that no result ever depends on.

    The arrays with the indices `always_live` are kept, and so is all that they depend on.
    """
    live = [n in always_live for n in range(len(reset.outputs))]
    whole_result = [True] * len(StepResult._fields)
    while True:
        smaller_step, used_inputs = step.keeping([*live, True], live + whole_result)
        used_state = used_inputs[:-1]  # the last input is the action
        if used_state == live:
            smaller_reset, _ = reset.keeping([True] * len(reset.inputs), live)
            return smaller_reset, smaller_step
        live = used_state
