"""What every agent learns, and what it hands to actors."""

from typing import Any, NamedTuple

import jax
import optax

from headrace.agents.parts.moments import Moments

Parts = dict[str, Any]  # weights, or their gradients, by name: "policy", "critics" and so on


class Params(NamedTuple):
    policy: Any
    obs_moments: Moments


class State(NamedTuple):
    learned: Parts
    targets: Parts  # slow copies of some of them
    obs_moments: Moments
    reward_moments: Moments
    optimiser: Parts

    def with_targets_moved(self, tau: float) -> "State":
        leaders = {name: self.learned[name] for name in self.targets}
        return self._replace(targets=optax.incremental_update(leaders, self.targets, tau))  # type: ignore[arg-type]


def named_arrays(state: Any) -> dict[str, Any]:
    """Its arrays in order, by the names that runs store: `learned/policy/params/Dense_0/bias`."""
    leaves = jax.tree.leaves_with_path(state)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}
