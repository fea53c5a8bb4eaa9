"""A network as a list of layers, and what each layer computes in NumPy or JAX.

`agents.networks.tracing` derives the list from a flax module. Three back ends interpret it, each
through one table: `OPERATIONS` here, `actors.lane_layers` and `tools.export`.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from headrace.policies.spaces import Array

Arrays = dict[str, Array]  # a policy's weights, under their names in policy.safetensors

DENSE = "dense"
_JOINER = "+"


class Operation(NamedTuple):
    """One kind of layer. `apply(x, *weights)` maps [B, inputs] to [B, outputs].

    Lanes trace `apply` unless they have code of their own for it, so it keeps to what
    `lanes.formulas` can trace.
    """

    apply: Callable[..., Array]
    weights: tuple[str, ...] = ()  # no two operations share a name
    elementwise: bool = False  # it has no weights, and each output depends on one input


def _dense(x: Array, kernel: Array, bias: Array) -> Array:
    outputs = x @ kernel
    outputs += bias
    return outputs


OPERATIONS: dict[str, Operation] = {
    DENSE: Operation(_dense, ("kernel", "bias")),
    "relu": Operation(lambda x: x.clip(0, np.inf), elementwise=True),
    "tanh": Operation(lambda x: x.__array_namespace__().tanh(x), elementwise=True),
}


class Layer(NamedTuple):
    """One use of an operation in a network."""

    operation: str  # a key of `OPERATIONS`
    weights: tuple[str, ...]  # keys of `Arrays`, in the order that the operation takes them

    def apply(self, arrays: Arrays, x: Array) -> Array:
        return OPERATIONS[self.operation].apply(x, *[arrays[name] for name in self.weights])


def layers_of(operations: Iterable[str]) -> tuple[Layer, ...]:
    """Names the weights by counting each operation's uses: `kernel_0`, `kernel_1` and so on."""
    uses: Counter[str] = Counter()
    layers = []
    for operation in operations:
        if operation not in OPERATIONS:
            known = ", ".join(OPERATIONS)
            raise ValueError(f"a policy cannot run the layer {operation!r}. It can run {known}.")
        weights = tuple(f"{name}_{uses[operation]}" for name in OPERATIONS[operation].weights)
        layers.append(Layer(operation, weights))
        uses[operation] += 1
    return tuple(layers)


@cache
def decode_layers(hidden_count: int, activation: str) -> tuple[Layer, ...]:
    """The layers that policy.json stands for.

    The file describes dense layers with the same operations between each two. Its `activation`
    names those operations, joined by "+" if there are several.
    """
    hidden_block = [DENSE, *activation.split(_JOINER)]
    return layers_of([*hidden_block * hidden_count, DENSE])


def encode_activation(layers: Sequence[Layer]) -> str:
    """The `activation` that `decode_layers` turns back into these layers."""
    operations = [layer.operation for layer in layers]
    dense_at = [index for index, operation in enumerate(operations) if operation == DENSE]
    between = operations[1 : dense_at[1]] if len(dense_at) > 1 else []
    hidden_count = len(dense_at) - 1
    is_repeated = operations == [*[DENSE, *between] * hidden_count, DENSE]
    if not is_repeated or (hidden_count and not between):
        raise ValueError(
            f"policy.json cannot describe the layers {', '.join(operations)}. It holds dense "
            "layers with the same operations between each two."
        )
    return _JOINER.join(between)
