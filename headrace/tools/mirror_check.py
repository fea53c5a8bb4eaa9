"""Tests whether an env's dynamics agree with its `mirror`, from steps of random play.

A mirror maps observations and not states, so a mirrored step cannot be played. Instead a model of
the steps is fitted twice: to the real ones, and to those with their mirror images. If the images
are steps that the env could take, they cost the model nothing on real steps that it has not seen.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from headrace.core.errors import BadInput
from headrace.envs.api import Envs, Task
from headrace.envs.tasks.mirror import Mirror, WrongMirror
from headrace.policies.spaces import Obs
from headrace.policies.symmetry import Symmetry
from headrace.tools.bench.env import RandomPlay

Matrix = NDArray[np.float64]

_RANDOM_FEATURES = 64  # and as many again, which are their mirror images
_PRODUCTS = 32  # of two inputs, picked for what they say of the reward
_RIDGE = 1e-4
_CLIP = 5.0  # standard deviations, so that a few collisions do not decide the fit
# The images may add this much to the error: a share of it, and a share of the variance.
_SHARE_OF_ERROR = 0.25
_SHARE_OF_VARIANCE = 0.02
_FEWEST_STEPS = 1000
_MOST_INPUTS = 1000
_MOST_LISTED = 4


class Steps(NamedTuple):
    """Steps of random play, as [T, N, ...], with each observation flattened."""

    obs: Matrix
    action: Matrix
    reward: Matrix
    next_obs: Matrix
    bad: NDArray[np.bool_]


def findings(task: Task, envs: Envs, count: int, length: int) -> tuple[list[str], list[str]]:
    """The problems and the warnings about the env's `mirror`, from `count` envs' random play."""
    mirror = Mirror.of(task)
    if mirror is None:
        return [], []
    try:
        symmetry = mirror.symmetry()
    except WrongMirror as error:
        return [str(error).removeprefix("symmetry: ").removesuffix(".")], []
    except BadInput as error:
        return [], [f"--symmetry cannot be used: {str(error).removeprefix('symmetry: ')}"]
    wrong = None
    if len(mirror.names) <= _MOST_INPUTS:
        steps = _play(envs, count, length, task.spec.action_size)
        wrong = _disagreements(steps, symmetry, mirror.names[: mirror.obs_size])
    if wrong is None:
        return [], [f"{mirror.place} was not compared with the dynamics: there are too few steps"]
    if not wrong:
        return [], []
    problem = (
        f"the dynamics disagree with {mirror.place}: a mirrored step is not the env's own, "
        f"in {', '.join(wrong[:_MOST_LISTED])}. Check the signs of those, and of what moves them"
    )
    return [problem], []


def _play(envs: Envs, count: int, length: int, action_size: int) -> Steps:
    def flat(obs: Obs) -> Matrix:
        return np.hstack([x.reshape(count, x.size // count) for x in obs.values()], dtype=float)

    play = RandomPlay(envs, count, action_size)
    taken = []
    for _ in range(length):
        obs = flat(envs.observe())
        result = play()
        taken.append((obs, play.actions, result.reward, flat(play.obs), result.bad))
    return Steps._make(map(np.array, zip(*taken, strict=True)))


def _disagreements(steps: Steps, symmetry: Symmetry, obs_names: Sequence[str]) -> list[str] | None:
    """The observations and the reward that the mirror contradicts, worst first.

    None if there are too few steps to tell.
    """
    is_sound = ~steps.bad
    inputs = np.concatenate([steps.obs, steps.action], axis=2)[is_sound]
    if len(inputs) < _FEWEST_STEPS:
        return None
    changes = (steps.next_obs - steps.obs)[is_sound]
    rewards = steps.reward[is_sound, None]
    images = symmetry.obs.followed_by(symmetry.action)(inputs)
    # Each of these is [2, steps, ...]: the real ones, and their images.
    x = _standardised(np.stack([inputs, images]))
    y = np.stack([np.hstack([each, rewards]) for each in (changes, symmetry.obs.linear(changes))])
    y = _standardised(y)
    is_held_out = np.nonzero(is_sound)[1] % 4 == 0  # by env, since an env's steps are alike
    features = _features(x, y[0, :, -1], ~is_held_out)

    def error_after_fitting(sides: int) -> Matrix:
        known = np.concatenate(features[:sides, ~is_held_out])
        gram = known.T @ known + _RIDGE * len(known) * np.eye(known.shape[1])
        weights = np.linalg.solve(gram, known.T @ np.concatenate(y[:sides, ~is_held_out]))
        return ((features[0, is_held_out] @ weights - y[0, is_held_out]) ** 2).mean(0)

    allowed = (1 + _SHARE_OF_ERROR) * error_after_fitting(1) + _SHARE_OF_VARIANCE
    excess = error_after_fitting(2) / allowed
    names = [*obs_names, "the reward"]
    return [names[index] for index in np.argsort(-excess) if excess[index] > 1]


def _standardised(both: Matrix) -> Matrix:
    """Over the real steps and their images together. What varies only by rounding becomes 0."""
    mean = both.mean((0, 1))
    std = np.maximum(both.std((0, 1)), 1e-4 * (1 + abs(mean)))
    return ((both - mean) / std).clip(-_CLIP, _CLIP)


def _features(x: Matrix, reward: Matrix, is_known: NDArray[np.bool_]) -> Matrix:
    """Each feature comes with its own image, so that a model that fits can be made symmetric."""
    size = x.shape[2]
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(size, _RANDOM_FEATURES)) / np.sqrt(size)
    smooth = np.tanh(x @ directions + rng.normal(size=_RANDOM_FEATURES))
    real = x[0, is_known]
    centred_reward = reward[is_known, None] - reward[is_known].mean()
    relevance = np.triu(abs(real.T @ (real * centred_reward)))
    first, second = np.divmod(np.argsort(-relevance, axis=None)[:_PRODUCTS], size)
    bent = np.concatenate([smooth, x[..., first] * x[..., second]], axis=2)
    return np.concatenate([np.ones_like(x[..., :1]), x, bent, bent[::-1]], axis=2)
