"""Small envs with a curriculum, or with `info` to keep, whose right answers are known."""

from pathlib import Path

import jax.numpy as jnp

from tests import toys


def named(factory):
    """The text of `--env` for a class in this file."""
    return f"{Path(__file__)}:{factory}"


class Ladder(toys.Toy):
    """Observes [its steps, its episode's level], and earns that level at each step.

    The level rises by 1 at each update, up to `top`. The metric `height` is the step's number.
    """

    def __init__(self, start=0.0, top=1e6, width=1):
        self.start = start
        self.top = top
        self.width = width

    def initial_curriculum(self):
        return {"level": float(self.start)}

    def update_curriculum(self, curriculum, stats):
        return {"level": min(curriculum["level"] + 1, self.top)}

    def reset(self, key, curriculum):
        obs = jnp.array([0.0, *[curriculum["level"]] * self.width])
        return self.begin(obs, metrics={"height": 0.0})

    def step(self, state, action):
        obs = state.obs.at[0].add(1)
        return state.replace(obs=obs, reward=obs[1], metrics={"height": obs[0]})


class Auditing(Ladder):
    """Its curriculum counts the episodes that it is told of, and keeps the latest `stats`."""

    def initial_curriculum(self):
        stats = ("env_steps", "progress", "length", "terminated", "mean/height", "final/height")
        return {"level": float(self.start), "episodes": 0, "stats": dict.fromkeys(stats, 0.0)}

    def update_curriculum(self, curriculum, stats):
        assert stats["episodes"] > 0
        return {
            "level": curriculum["level"],
            "episodes": curriculum["episodes"] + stats["episodes"],
            "stats": {name: stats[name] for name in curriculum["stats"]},
        }


class Slipping(Ladder):
    """Its update gives NaN."""

    def update_curriculum(self, curriculum, stats):
        return {"level": float("nan")}


class Veteran(toys.Toy):
    """Observes two counts of steps in its `info`. `kept` turns to NaN at `spoil_at`."""

    def __init__(self, spoil_at=-1):
        self.spoil_at = spoil_at

    def reset(self, key):
        return self.begin(jnp.zeros(2), info={"fresh": 0, "kept": 10.0, "unread": 0.0})

    def step(self, state, action):
        fresh = state.info["fresh"] + 1
        kept = state.info["kept"] + 1
        stored = jnp.where(kept == self.spoil_at, jnp.nan, kept)
        info = state.info | {"fresh": fresh, "kept": stored}
        return state.replace(obs=jnp.float32([fresh, kept]), reward=kept, info=info)
