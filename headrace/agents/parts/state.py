"""The arrays that an agent trains and saves."""

from typing import Any, NamedTuple

import jax
import optax

from headrace.agents.parts.moments import Moments

# Pytrees of weights or gradients, under "policy", "critics" and so on.
NamedWeights = dict[str, Any]


class State(NamedTuple):
    """Every array that learning changes. Checkpoints store these field names."""

    learned: NamedWeights
    targets: NamedWeights  # the target networks of some of `learned`
    obs_moments: Moments
    reward_moments: Moments  # of the rewards' absolute values
    optimiser: dict[str, optax.OptState]  # one for each of `learned`
    extra: Any = None  # a pytree of whatever else the algorithm keeps

    def with_targets_updated(self, tau: float) -> "State":
        """Moves each target network towards its online network, by Polyak averaging."""
        online = {name: self.learned[name] for name in self.targets}
        targets: Any = optax.incremental_update(online, self.targets, tau)
        return self._replace(targets=targets)


def named_arrays(state: Any) -> dict[str, Any]:
    """A pytree's arrays in order, by their stored names: `learned/policy/params/Dense_0/bias`."""
    leaves = jax.tree.leaves_with_path(state)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}
