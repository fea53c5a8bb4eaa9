"""An episode of a Gymnasium env, in the env's own pictures."""

import copy
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from headrace.core.errors import BadInput
from headrace.envs.api import ended
from headrace.envs.sources import user_code
from headrace.envs.tasks.gymnasium_task import GymnasiumEnvs, GymnasiumTask
from headrace.policies.policy import Policy
from headrace.tools.render import opengl

_USUAL_FRAMES_A_SECOND = 30


class HostedEpisode:
    """`score` and `length` grow as `pictures` plays it."""

    def __init__(self, task: GymnasiumTask) -> None:
        for name in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):
            os.environ.setdefault(name, "dummy")
        self._env = env = task.make()
        if "rgb_array" not in env.metadata.get("render_modes", ()):
            raise BadInput(
                f"env: {task.name} draws no pictures. Give it a `render` method, and list "
                "'rgb_array' in its metadata['render_modes']."
            )
        if hasattr(env.unwrapped, "mujoco_renderer"):
            opengl.require()
        env.unwrapped.render_mode = "rgb_array"  # a user's factory need not take the keyword
        rate = env.metadata.get("render_fps") or _USUAL_FRAMES_A_SECOND
        self.period = task.spec.control_period or task.action_repeat / rate
        self._task = copy.copy(task)
        self._task.make = lambda: env
        self.score, self.length = 0.0, 0

    def _picture(self, width: int) -> Any:
        with user_code.blamed("env", self._task.name):
            if (pixels := self._env.render()) is None:
                raise BadInput(f"env: {self._task.name} gave no picture. Return one from `render`.")
            image = Image.fromarray(np.asarray(pixels, np.uint8)).convert("RGB")
        return np.asarray(image.resize((width, max(2, round(width * image.height / image.width)))))

    def pictures(
        self, policy: Policy, rng: np.random.Generator, steps: int, stride: int, width: int
    ) -> Iterator[Any]:
        envs = GymnasiumEnvs(self._task, 1)
        try:
            envs.reset(np.arange(1), rng)
            yield self._picture(width)
            carry = policy.spec.initial_carry(1)
            while self.length < steps:
                action, carry = policy.spec.step(policy.arrays, envs.observe(), carry)
                outcome = envs.step(action)
                if outcome.bad[0]:
                    break
                self.score, self.length = self.score + float(outcome.reward[0]), self.length + 1
                if self.length % stride == 0:
                    yield self._picture(width)
                if ended(outcome)[0]:
                    break
        finally:
            envs.close()
