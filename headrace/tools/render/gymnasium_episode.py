"""Plays one episode of a Gymnasium env, which draws its own pictures."""

import copy
import os
from collections.abc import Iterator

import numpy as np
from PIL import Image

from headrace.core.errors import BadInput
from headrace.envs.api import ended
from headrace.envs.engines.gymnasium_envs import GymnasiumEnvs
from headrace.envs.tasks.gymnasium_task import GymnasiumTask
from headrace.policies.policy import Policy
from headrace.tools.render import opengl
from headrace.tools.render.video import Picture

_DEFAULT_FRAMES_A_SECOND = 30


class GymnasiumEpisode:
    """An episode that is played as `pictures` is iterated. `score` and `length` grow meanwhile."""

    def __init__(self, task: GymnasiumTask) -> None:
        for name in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):
            os.environ.setdefault(name, "dummy")
        env = task.make()
        if "rgb_array" not in env.metadata.get("render_modes", ()):
            raise BadInput(
                f"env: {task.name} draws no pictures. Give it a `render` method, and list "
                "'rgb_array' in its metadata['render_modes']."
            )
        if hasattr(env.unwrapped, "mujoco_renderer"):
            opengl.require()
        env.unwrapped.render_mode = "rgb_array"  # a user's factory need not take the keyword
        frame_rate = env.metadata.get("render_fps") or _DEFAULT_FRAMES_A_SECOND
        self._env = env
        self._task = copy.copy(task)
        self._task.make = lambda: env  # so that the env that is stepped is the one that draws
        self.period = task.spec.control_period or task.action_repeat / frame_rate
        self.score = 0.0
        self.length = 0
        self.is_bad = False  # it was cut short by NaN or huge numbers

    def pictures(
        self, policy: Policy, rng: np.random.Generator, steps: int, stride: int, width: int
    ) -> Iterator[Picture]:
        """Plays up to `steps` steps, with a picture at the start and after every `stride`th."""
        envs = GymnasiumEnvs(self._task, 1)
        try:
            envs.reset(np.arange(1), rng)
            carry = policy.spec.initial_carry(1)
            yield self._picture(width)
            while self.length < steps:
                action, carry = policy.spec.step(policy.arrays, envs.observe(), carry)
                result = envs.step(action)
                if result.bad[0]:
                    self.is_bad = True
                    break
                self.score += float(result.reward[0])
                self.length += 1
                if self.length % stride == 0:
                    yield self._picture(width)
                if ended(result)[0]:
                    break
        finally:
            envs.close()

    def _picture(self, width: int) -> Picture:
        with self._task.calling_env():
            pixels: object = self._env.render()
            if pixels is None:
                raise BadInput(f"env: {self._task.name} gave no picture. Return one from `render`.")
            image = Image.fromarray(np.asarray(pixels, np.uint8)).convert("RGB")
        height = max(2, round(width * image.height / image.width))
        return np.asarray(image.resize((width, height)))
