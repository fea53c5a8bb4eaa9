"""A trainer that knows only Gymnasium's `VectorEnv`, on Headrace's simulator.

It is the cross-entropy method over linear policies, with one sampled policy in each env.

python examples/outside_trainer.py
"""

import numpy as np
from gymnasium.vector import VectorEnv

import headrace


def cross_entropy(envs: VectorEnv, generations: int) -> float:
    """Trains linear policies, and returns the last generation's mean return."""
    rng = np.random.default_rng(0)
    shape = (*envs.single_action_space.shape, *envs.single_observation_space.shape)
    mean = np.zeros(shape)
    std = np.ones(shape)
    for generation in range(generations):
        policies = rng.normal(mean, std, (envs.num_envs, *shape))
        obs, _ = envs.reset(seed=generation)
        returns = np.zeros(envs.num_envs)
        playing = np.ones(envs.num_envs, bool)
        while playing.any():
            actions = np.tanh(np.einsum("nao,no->na", policies, obs))
            obs, reward, terminated, truncated, _ = envs.step(actions)
            returns += playing * reward
            playing &= ~(terminated | truncated)
        elite = policies[np.argsort(returns)[-envs.num_envs // 10 :]]
        mean = elite.mean(0)
        std = elite.std(0)
        print(f"generation {generation}: mean return {returns.mean():.0f}")
    return returns.mean()


if __name__ == "__main__":
    cross_entropy(headrace.make_vec_env("inverted_pendulum", 512, backend="spring"), generations=8)
