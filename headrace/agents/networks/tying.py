"""Makes the built-in networks symmetric, by averaging each layer's weights with their mirror image.

The mirror image of a hidden layer is that layer with its two halves swapped. The work is done once
for a batch, on the weights, and an actor runs a plain network.
"""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from headrace.policies.symmetry import Reflection

Reflect = Reflection | Callable[[Array], Array]  # mirrors the last axis
Layers = dict[str, Any]  # flax's `params`, with an entry for each layer


def swapped_halves(width: int) -> Reflection:
    """The reflection of a hidden layer."""
    return Reflection.permuting([(unit + width // 2) % width for unit in range(width)])


def _swap(x: Array) -> Array:
    """As `swapped_halves`, in a form whose gradient needs no scatter or pad."""
    halves = x.reshape(*x.shape[:-1], 2, -1)
    return jnp.flip(halves, -2).reshape(x.shape)


def _tied_layer(layer: dict[str, Array], inputs: Reflect, outputs: Reflect) -> dict[str, Array]:
    tied = {}
    for name, weights in layer.items():
        image = outputs(weights)
        if name == "kernel":
            image = inputs(image.T).T
        tied[name] = (weights + image) / 2
    return tied


def before_tying(layers: Layers) -> Layers:
    """Widens random initial kernels, since averaging them in pairs halves their variance."""
    return {
        name: layer | {"kernel": math.sqrt(2) * layer["kernel"]} if "kernel" in layer else layer
        for name, layer in layers.items()
    }


def tied_mlp(layers: Layers, inputs: Reflection, outputs: Reflection) -> Layers:
    """An `Mlp`'s weights, such that reflecting its inputs reflects its outputs."""
    last = sum(name.startswith("Dense_") for name in layers) - 1
    tied = dict(layers)
    for name, layer in layers.items():
        if name.startswith(("Dense_", "LayerNorm_")):
            reflect_inputs: Reflect = inputs if name == "Dense_0" else _swap
            reflect_outputs: Reflect = outputs if name == f"Dense_{last}" else _swap
            tied[name] = _tied_layer(layer, reflect_inputs, reflect_outputs)
    return tied


def tied_cell(layers: Layers, inputs: Reflection) -> Layers:
    """The same for flax's GRU and LSTM cells, whose layers on the input have names with an "i"."""
    return {
        name: _tied_layer(layer, inputs if name.startswith("i") else _swap, _swap)
        for name, layer in layers.items()
    }
