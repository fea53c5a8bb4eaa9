"""Compiles a network's layers for one vector of envs. The weights stay data, so they can change."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Protocol

import numpy as np

from headrace.lanes import frames
from headrace.lanes.codegen.dense import Dense
from headrace.lanes.codegen.routine import Pointer, Routine
from headrace.lanes.formulas import compile_formula
from headrace.lanes.kernel import Kernel
from headrace.lanes.machine import Target
from headrace.policies.layers import DENSE, OPERATIONS, Arrays, Layer
from headrace.policies.spaces import Array

_ELEMENTWISE_SLOTS = 8  # an elementwise kernel does this many, and is repeated along the layer


class Formula:
    """A NumPy function of named weights, compiled, with the frame that its kernel reads.

    It is called as `function(weights, *inputs)`, where each input is a batch of one row. The frame
    holds the inputs, and then the weights, which are the same in each lane.
    """

    def __init__(
        self,
        function: Callable[..., Sequence[Array]],
        input_sizes: Sequence[int],
        weights: Arrays,
        target: Target,
    ) -> None:
        self._names = list(weights)
        input_count = len(input_sizes)

        def formula(*arrays: Array) -> Sequence[Array]:
            named = dict(zip(self._names, arrays[input_count:], strict=True))
            return function(named, *arrays[:input_count])

        shapes = [(1, size) for size in input_sizes] + [np.shape(x) for x in weights.values()]
        self.kernel = compile_formula(formula, shapes, target)
        self.frame = frames.allocate(frames.slot_count(self.kernel.inputs), target.width)
        self._weights = self.frame[sum(input_sizes) :].view(np.float32)

    def set_weights(self, arrays: Arrays) -> None:
        if self._names:
            flat = np.concatenate([arrays[name] for name in self._names], axis=None)
            self._weights[...] = flat[:, None]


class LaneLayer(Protocol):
    """One layer, ready to be written into a native loop."""

    size: int  # of its outputs
    slots: int  # that both of its frames must have, which may be more than it has outputs

    def set_weights(self, arrays: Arrays) -> None: ...

    def emit(self, routine: Routine, source: Pointer, destination: Pointer) -> None:
        """Writes the code that computes one frame from another."""


class FormulaLayer:
    """Any function `apply(weights, x)` of a whole row, traced from NumPy."""

    def __init__(
        self, apply: Callable[[Arrays, Array], Array], weights: Arrays, inputs: int, target: Target
    ) -> None:
        self._inputs = inputs
        self._formula = Formula(lambda named, x: [apply(named, x)], [inputs], weights, target)
        self.size = frames.slot_count(self._formula.kernel.outputs)
        self.slots = self.size

    def set_weights(self, arrays: Arrays) -> None:
        self._formula.set_weights(arrays)

    def emit(self, routine: Routine, source: Pointer, destination: Pointer) -> None:
        frame = routine.address(self._formula.frame)
        routine.copy(source, frame, self._inputs)
        routine.call(self._formula.kernel, frame, destination)


@cache
def _elementwise_kernel(apply: Callable[[Array], Array], target: Target) -> Kernel:
    return compile_formula(lambda x: [apply(x)], [(_ELEMENTWISE_SLOTS,)], target)


class _ElementwiseLayer:
    """An activation, traced from NumPy for a few slots, so that wide layers compile as fast."""

    def __init__(self, apply: Callable[[Array], Array], inputs: int, target: Target) -> None:
        self._kernel = _elementwise_kernel(apply, target)
        self._repeats = -(-inputs // _ELEMENTWISE_SLOTS)
        self.size = inputs
        self.slots = self._repeats * _ELEMENTWISE_SLOTS

    def set_weights(self, arrays: Arrays) -> None:
        pass

    def emit(self, routine: Routine, source: Pointer, destination: Pointer) -> None:
        routine.call(self._kernel, source, destination, self._repeats)


class _DenseLayer:
    """A dense layer as a tiled loop. A traced one would have an instruction for each weight."""

    def __init__(self, weights: Arrays, inputs: int, target: Target) -> None:
        self._kernel_name, self._bias_name = weights
        self.size = len(weights[self._bias_name])
        self._dense = Dense(inputs, self.size, target.width)
        self.slots = self._dense.slots

    def set_weights(self, arrays: Arrays) -> None:
        self._dense.set_weights(arrays[self._kernel_name], arrays[self._bias_name])

    def emit(self, routine: Routine, source: Pointer, destination: Pointer) -> None:
        routine.dense(self._dense, source, destination)


# The operations that have code of their own. Any other is traced from its entry in `OPERATIONS`.
LANE_LAYERS: dict[str, Callable[[Arrays, int, Target], LaneLayer]] = {DENSE: _DenseLayer}


def compile_layer(layer: Layer, arrays: Arrays, inputs: int, target: Target) -> LaneLayer:
    """Compiles a layer of `inputs` inputs, for weights of the same shapes as `arrays`."""
    weights = {name: arrays[name] for name in layer.weights}
    if layer.operation in LANE_LAYERS:
        return LANE_LAYERS[layer.operation](weights, inputs, target)
    operation = OPERATIONS[layer.operation]
    if operation.elementwise:
        return _ElementwiseLayer(operation.apply, inputs, target)
    return FormulaLayer(layer.apply, weights, inputs, target)
