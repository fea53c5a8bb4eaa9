"""From a policy and its settings to the bytes of a rollout."""

from headrace.config.settings import Settings
from headrace.core import seeds
from headrace.core.errors import BadInput
from headrace.core.specs import EnvSpec
from headrace.envs.tasks.gymnasium_task import GymnasiumTask
from headrace.policies.policy import Policy
from headrace.tools.render import opengl, video
from headrace.tools.render.gymnasium_episode import HostedEpisode

_ENCODERS = {".mp4": video.mp4, ".gif": video.gif}
_USUAL_PERIOD = 0.04  # for an env with no `dt`


def _refuse_misfit(policy: Policy, spec: EnvSpec, env: str) -> None:
    policy_spec = policy.spec
    needs = (
        policy_spec.obs_shape,
        policy_spec.choices or len(policy_spec.action_low),
        bool(policy_spec.choices),
    )
    has = (spec.obs.get(policy_spec.obs_key), spec.choices or spec.action_size, bool(spec.choices))
    if needs != has:
        wants, offers = (
            f"{obs} observations and {n} {'choices' if discrete else 'actions'}"
            for obs, n, discrete in (needs, has)
        )
        raise BadInput(f"env: the policy is for {wants}, and {env} has {offers}.")


def _remark(what: str, length: int, period: float, score: float) -> str:
    return f"It shows {what}: {length:,} steps, {length * period:,.1f} s, return {score:,.1f}."


def render(
    settings: Settings, policy: Policy, suffix: str, steps: int | None, width: int
) -> tuple[bytes, str]:
    """The file, and a sentence on what it shows."""
    encode = _ENCODERS.get(suffix)
    if suffix == ".mp4":
        video.require_mp4()
    # An env with no backend may be Gymnasium's, and draw without OpenGL.
    if encode and not opengl.choose() and settings.backend:
        opengl.require()
    from headrace.tools.simulator import prepare  # JAX takes seconds, so refusals come first

    task, engine = prepare(settings)
    _refuse_misfit(policy, task.spec, settings.env)
    rng, steps = seeds.stream(settings.seed, 0, "render"), steps or task.episode_length

    if isinstance(task, GymnasiumTask):
        if encode is None:
            raise BadInput("out: Brax's viewer cannot show a Gymnasium env. Write a .mp4 or .gif.")
        episode = HostedEpisode(task)
        stride = video.stride(episode.period)
        data = encode(episode.pictures(policy, rng, steps, stride, width), stride * episode.period)
        return data, _remark("one episode", episode.length, episode.period, episode.score)

    from headrace.tools.render import drawing, motion, viewer  # MuJoCo, now that OpenGL is chosen

    played = motion.play(task, motion.model_of(task, settings.env), engine, policy, rng, steps)
    period = task.spec.control_period or _USUAL_PERIOD
    if encode is None:
        data = viewer.page(played, period).encode()
    else:
        stride = video.stride(period)
        pictures = drawing.pictures(played, period, stride, width, opengl.require())
        data = encode(pictures, stride * period)
    what = f"the median of {motion.EPISODES} episodes"
    return data, _remark(what, len(played.poses) - 1, period, played.score)
