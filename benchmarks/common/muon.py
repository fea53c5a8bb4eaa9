"""PPO whose hidden layers take Muon's steps in place of Adam's. It uses an internal attribute."""

from typing import Any

import jax
import optax

from headrace.ext import Ppo

_HIDDEN = ("Dense_0", "Dense_1")


def _labels(weights: Any) -> Any:
    def label(path: Any, leaf: jax.Array) -> str:
        is_hidden = any(name in jax.tree_util.keystr(path) for name in _HIDDEN)
        return "muon" if is_hidden and leaf.ndim == 2 else "adam"

    return jax.tree.map_with_path(label, weights)


def _axes(kernels: Any) -> Any:
    return jax.tree.map(lambda _: optax.contrib.MuonDimensionNumbers(), kernels)


class MuonPpo(Ppo):
    def setup(self) -> None:
        super().setup()
        rate = self.settings.learning_rate
        orthogonal = optax.contrib.scale_by_muon(beta=0.9, weight_dimension_numbers=_axes)
        # An orthogonal update of a layer 128 wide has an RMS of 0.09, and Adam's is about 0.2.
        muon = optax.chain(orthogonal, optax.scale(-3 * rate))
        by_layer = optax.partition({"muon": muon, "adam": optax.adam(rate)}, _labels)
        self._optimiser._adam = optax.chain(optax.clip_by_global_norm(1.0), by_layer)
