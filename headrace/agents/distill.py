"""Distillation: a student learns a teacher's actions on the student's own rollouts.

This is DAgger, from Ross et al., "A Reduction of Imitation Learning and Structured Prediction to
No-Regret Online Learning", with no rows kept from earlier rollouts.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from headrace.agents.algorithm import Batch, Metrics
from headrace.agents.deferred import Array, jax, jnp, parts
from headrace.agents.ppo import Ppo, RolloutOptions
from headrace.config.declaration import Group, Mark, setting
from headrace.config.kinds import Text


@dataclass(frozen=True)
class DistillOptions(RolloutOptions):
    """Where the teacher is."""

    teacher: str | None = setting(
        Group.EXTENDING,
        None,
        Text("DIR"),
        "the run whose final policy the student imitates",
        Mark.START_ONLY,
    )


class Distill(Ppo):
    """PPO with another policy loss. Its critic learns the student's values, for PPO to go on."""

    Options = DistillOptions
    _presets = ("ppo", "distill")

    def prepare(self, state: parts.State, trajectories: Batch) -> tuple[parts.State, Batch]:
        state, columns = super().prepare(state, trajectories)
        return state, columns | {"teacher_action": self._teacher_action(trajectories)}

    def _teacher_action(self, trajectories: Batch) -> Array:
        """The teacher's action at each of the T x N steps, in [-1, 1]."""
        count = trajectories["reward"].size
        teacher = self._context.teacher
        if teacher is None:
            return jnp.zeros((count, self.action_size))
        seen = parts.observation(trajectories)
        obs = {key: jax.lax.collapse(x, 0, 2) for key, x in seen.items()}
        action, _ = teacher.spec.step(teacher.arrays, obs, teacher.spec.initial_carry(count))
        return action

    def policy_loss(
        self, policy: Any, state: parts.State, batch: Batch, key: Array
    ) -> tuple[Array, Metrics]:
        """The squared error of the student's deterministic action, or a choice's cross-entropy."""
        distribution = self.distribution(policy, batch)
        if isinstance(distribution, parts.Gaussian):
            losses = ((jnp.tanh(distribution.mean) - batch["teacher_action"]) ** 2).mean(1)
        else:
            choice = parts.action_to_choice(batch["teacher_action"], distribution.logits.shape[1])
            losses = -distribution.log_prob(choice)
        return (batch["valid"] * losses).mean(), {}
