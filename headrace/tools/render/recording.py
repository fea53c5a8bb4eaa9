"""Records an episode of a policy, as the bytes of a video or of a page for Brax's viewer."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from headrace.config.settings import Settings
from headrace.core import seeds
from headrace.core.errors import BadInput
from headrace.envs.api import EngineKind
from headrace.envs.engines.engine import Engine
from headrace.envs.tasks.gymnasium_task import GymnasiumTask
from headrace.launch.prepare.same_spaces import require_same_spaces
from headrace.policies.policy import Policy
from headrace.runs.origin import Origin
from headrace.tools.render import opengl, video
from headrace.tools.render.gymnasium_episode import GymnasiumEpisode

if TYPE_CHECKING:
    from headrace.envs.tasks.jax_task import JaxTask

_ENCODERS: dict[str, video.Encoder] = {".mp4": video.mp4, ".gif": video.gif}
_DEFAULT_PERIOD = 0.04  # seconds a step, for an env with no `dt`


class Recording(NamedTuple):
    """A recorded episode, to be written to a file."""

    data: bytes  # of the file
    description: str  # a sentence on what it shows


@dataclass(frozen=True)
class _Request:
    policy: Policy
    rng: np.random.Generator
    steps: int  # at most
    width: int  # in pixels
    encode: video.Encoder | None  # None for Brax's viewer


def render(
    settings: Settings,
    policy: Policy,
    suffix: str,
    steps: int | None,
    width: int,
    trained_on: Origin | None = None,
    in_mujoco: bool = False,
) -> Recording:
    """Plays the policy in the settings' env. `suffix` is ".mp4", ".gif" or ".html"."""
    encode = _ENCODERS.get(suffix)
    if encode is video.mp4:
        video.require_mp4()
    if encode is not None and settings.backend:
        opengl.require()
    elif encode is not None:
        opengl.choose()  # an env with no backend may be Gymnasium's, and draw without OpenGL
    from headrace.tools import simulator  # JAX takes seconds, so refusals come first

    load = simulator.prepare_in_mujoco if in_mujoco else simulator.prepare
    task, engine = load(settings, trained_on=trained_on)
    require_same_spaces(policy.spec, task.spec, settings.env)
    rng = seeds.stream(settings.seed, 0, "render")
    request = _Request(policy, rng, steps or task.episode_length, width, encode)
    if engine.kind is EngineKind.GYMNASIUM:
        return _record_gymnasium(cast(GymnasiumTask, task), request)
    return _record_motion(cast("JaxTask", task), engine, settings.env, request)


def _record_gymnasium(task: GymnasiumTask, request: _Request) -> Recording:
    if request.encode is None:
        raise BadInput("out: Brax's viewer cannot show a Gymnasium env. Write a .mp4 or .gif.")
    episode = GymnasiumEpisode(task)
    stride = video.stride(episode.period)
    pictures = episode.pictures(request.policy, request.rng, request.steps, stride, request.width)
    data = request.encode(pictures, stride * episode.period)
    score = None if episode.is_bad else episode.score
    return Recording(data, _describe("one episode", episode.length, episode.period, score))


def _record_motion(task: "JaxTask", engine: Engine, env_name: str, request: _Request) -> Recording:
    from headrace.tools.render import drawing, motion, viewer  # MuJoCo, now that OpenGL is set

    model = motion.model_of(task, env_name)
    played = motion.play(task, model, engine, request.policy, request.rng, request.steps)
    period = task.spec.control_period or _DEFAULT_PERIOD
    if request.encode is None:
        data = viewer.page(played, period).encode()
    else:
        stride = video.stride(period)
        pictures = drawing.pictures(played, period, stride, request.width, opengl.require())
        data = request.encode(pictures, stride * period)
    sound_episodes = motion.EPISODES - played.bad_episodes
    subject = f"the median of {sound_episodes} episodes" if sound_episodes else "one episode"
    score = played.score if sound_episodes else None
    description = _describe(subject, len(played.poses) - 1, period, score)
    if played.bad_episodes:
        description += (
            f" Of the {motion.EPISODES} played, {played.bad_episodes} gave NaN or huge numbers."
        )
    return Recording(data, description)


def _describe(subject: str, length: int, period: float, score: float | None) -> str:
    """`score` is None for an episode that ended in a bad step."""
    outcome = "until a step gave NaN or huge numbers" if score is None else f"return {score:,.1f}"
    return f"It shows {subject}: {length:,} steps, {length * period:,.1f} s, {outcome}."
