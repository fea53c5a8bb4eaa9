"""Describes a Gymnasium env as a task, and holds every env of that task to Gymnasium's contract."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import takewhile
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np

from headrace.config.settings import TaskSettings
from headrace.core.errors import BadInput
from headrace.envs import compat, sources
from headrace.envs.api import DEFAULT_EPISODE_LENGTH, EngineKind
from headrace.envs.sources import user_code
from headrace.envs.tasks.env_layers import INITIAL, UPDATE, find_method
from headrace.envs.tasks.gymnasium_spaces import Actions, ObsPart, obs_parts
from headrace.policies.spaces import EnvSpec
from headrace.system.origins import place_of

if TYPE_CHECKING:
    from gymnasium import Env
    from gymnasium.wrappers import TimeLimit

Info = dict[str, Any]

logger = logging.getLogger(__name__)
_NUMBERS = (float, int, np.floating, np.integer)


class GymnasiumTask:
    """Implements `Task` for a Gymnasium env.

    `env` is only read, and then closed. `make` gives a new env like it.
    """

    engines = (EngineKind.GYMNASIUM,)
    episode_names = ()
    episode_bytes = 0
    digest = None
    warnings: tuple[str, ...] = ()

    def __init__(self, env: "Env", make: Callable[[], "Env"], settings: TaskSettings) -> None:
        self.name = settings.env
        self.owner = _class_and_file(env)
        self.make: Callable[[], Env] = self._new_env
        self._factory = make
        self._made: WeakValueDictionary[int, Env] = WeakValueDictionary()  # by `id`
        self._logged: set[str] = set()
        # A user's Gymnasium env may wrap a JAX one, which it traces when it likes.
        may_trace = sources.source_of(settings.env).uses_jax
        self._patch = compat.old_clip_keywords if may_trace else nullcontext()
        try:
            with self.calling_env():
                self._describe(env, settings)
                self._require_new(env)
        finally:
            self.close_env(env)

    @contextmanager
    def calling_env(self, may_exit: bool = False) -> Iterator[None]:
        """The context for a call of the env's own code. An exception in it becomes `BadInput`."""
        with user_code.as_bad_input("env", self.name, may_exit), self._patch:
            yield

    def close_env(self, env: "Env") -> None:
        """An env that fails to close has done its work, so that is only a warning."""
        try:
            with self.calling_env():
                env.close()
        except BadInput as error:
            self.warn_once(f"An env did not close. {error}")

    def warn_once(self, message: str) -> None:
        """Logs a warning that every env of a batch would otherwise repeat."""
        if message not in self._logged:
            self._logged.add(message)
            logger.warning(message)

    def _describe(self, env: "Env", settings: TaskSettings) -> None:
        _refuse_jax_features(env, settings)
        for space in ("action_space", "observation_space"):
            if getattr(env, space, None) is None:
                raise BadInput(f"env: {self.owner} has no {space}. Set one in its __init__.")
        self.actions = Actions(env.action_space, self.owner)
        self.observation_space = env.observation_space
        self.obs_parts = obs_parts(env.observation_space, self.owner)
        self.obs_dtypes = {part.key: part.dtype for part in self.obs_parts}
        stated_length = settings.episode_length or _own_length(env)
        self.has_default_length = stated_length is None
        self.episode_length = stated_length or DEFAULT_EPISODE_LENGTH
        self.action_repeat = settings.action_repeat or 1
        dt = getattr(env.unwrapped, "dt", None)
        self.spec = EnvSpec(
            obs={part.key: part.shape for part in self.obs_parts},
            plain_obs=[part.path for part in self.obs_parts] == [()],
            action_size=len(self.actions.low),
            backend=None,
            control_period=None if dt is None else float(dt) * self.action_repeat,
            action_bounds=(tuple(self.actions.low.tolist()), tuple(self.actions.high.tolist())),
            choices=self.actions.choices,
            action_shape=self.actions.shape,
        )

    def _new_env(self) -> "Env":
        """An env that shares no state with another, and whose time limits allow a whole episode."""
        env = self._factory()
        self._require_new(env)
        if env.action_space != self.actions.space:
            raise BadInput(
                f"env: {self.name} gave one env with the action_space {self.actions.space}, and "
                f"another with {env.action_space}. Give every {self.owner} the same one."
            )
        for limit in _time_limits(env):
            limit._max_episode_steps = max(limit._max_episode_steps, self.episode_length)
        return env

    def _require_new(self, env: "Env") -> None:
        for layer in _layers(env):
            if id(layer) in self._made:
                raise BadInput(
                    f"env: {self.name} gave the same {_class_and_file(layer)} twice, so every "
                    "slot of a batch would step that one env. The factory must make a new env "
                    "at each call, and not only new wrappers."
                )
            self._made[id(layer)] = layer


class CheckedEnv:
    """One env of a task. It applies the time limit, and refuses results that break the contract.

    Call its methods inside `GymnasiumTask.calling_env`.
    """

    def __init__(self, task: GymnasiumTask) -> None:
        self.env = task.make()
        self.was_cut = False  # whether the task's limit, and not the env, has ended an episode
        self._task = task
        self._steps = 0

    def reset(self, **keywords: Any) -> tuple[Any, Info]:
        """The env's own `reset`, with its `seed` and `options`."""
        result = self.env.reset(**keywords)
        if not (isinstance(result, tuple | list) and len(result) == 2 and _is_info(result[1])):
            raise self._refusal("reset did not return (obs, info)", "Return both, with a dict last")
        self._steps = 0
        return result[0], result[1]

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, Info]:
        """One env step, whose reward is a number and whose flags are bools."""
        result = self.env.step(action)
        try:
            obs, reward, terminated, truncated, info = result
        except (TypeError, ValueError):
            raise self._refusal(
                "step did not return five values",
                "Return (obs, reward, terminated, truncated, info)",
            ) from None
        if not isinstance(reward, _NUMBERS):
            reward = self._single("reward", reward, float)
        if terminated is not False:
            terminated = self._single("terminated", terminated, bool)
        if truncated is not False:
            truncated = self._single("truncated", truncated, bool)
        self._steps += 1
        if self._steps >= self._task.episode_length and not (terminated or truncated):
            self.was_cut = True
            truncated = True
        return obs, reward, terminated, truncated, info

    def array(self, obs: Any, part: ObsPart) -> Any:
        """One array of an observation, which has the shape that its space gives it."""
        value = obs
        try:
            for step in part.path:
                value = value[step]
            shape = value.shape if isinstance(value, np.ndarray) else np.shape(value)
        except (LookupError, TypeError, ValueError):
            fault = f"the observation has no array at {part.field}"
            raise self._refusal(fault, "Make it match the observation_space") from None
        if shape != part.shape:
            fault = f"{part.field} has shape {shape}, and its space says {part.shape}"
            raise self._refusal(fault, "Make the observation match the observation_space")
        return value

    def _single(self, field: str, value: Any, kind: type) -> Any:
        """The one element of a scalar or an array, as a `kind`."""
        try:
            if isinstance(value, np.bool_):  # the usual flag, and far quicker this way
                return kind(value)
            return kind(np.asarray(value).item())
        except (TypeError, ValueError):
            found = f"of shape {value.shape}" if hasattr(value, "shape") else repr(value)
            fault = f"step's {field} is {found}"
            raise self._refusal(fault, f"Return one {kind.__name__}") from None

    def _refusal(self, fault: str, way_out: str) -> BadInput:
        return BadInput(f"env: in {self._task.owner}, {fault}. {way_out}.")


def _refuse_jax_features(env: "Env", settings: TaskSettings) -> None:
    needs_jax = "needs a Brax or Playground env, and this is Gymnasium's."
    if settings.randomize:
        raise BadInput(f"randomize: it {needs_jax}")
    if settings.keep_info:
        raise BadInput(f"keep_info: it {needs_jax} Keep such values on the env itself.")
    if method := find_method(env, INITIAL) or find_method(env, UPDATE):
        raise BadInput(
            f"env: {place_of(method)} asks for a curriculum, which {needs_jax} Rename the method "
            "to train without one."
        )


def _is_info(value: object) -> bool:
    return value is None or isinstance(value, dict)


def _layers(env: "Env") -> list["Env"]:
    """The env and each env inside it, outermost first. An adapter need not be a `Wrapper`."""
    import gymnasium

    layers = [env]
    while True:
        inner = vars(layers[-1]).get("env")
        if not isinstance(inner, gymnasium.Env) or id(inner) in map(id, layers):
            return layers
        layers.append(inner)


def _time_limits(env: "Env") -> list["TimeLimit"]:
    """Those among its wrappers. An adapter's episodes need not be those of the env inside it."""
    from gymnasium import Wrapper
    from gymnasium.wrappers import TimeLimit

    wrappers = takewhile(lambda layer: isinstance(layer, Wrapper), _layers(env))
    return [wrapper for wrapper in wrappers if isinstance(wrapper, TimeLimit)]


def _own_length(env: "Env") -> int | None:
    """The shortest of its time limits. Only an env that was registered has one in its `spec`."""
    lengths = [limit._max_episode_steps for limit in _time_limits(env)]
    return min(lengths, default=getattr(env.spec, "max_episode_steps", None))


def _class_and_file(env: "Env") -> str:
    """Names the env in a message. The globals of its `step` keep their file through pickling."""
    core = env.unwrapped
    file = getattr(core.step, "__globals__", {}).get("__file__")
    name = type(core).__name__
    return f"{name} ({file})" if file else name
