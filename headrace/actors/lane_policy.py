"""An exploring policy as machine code for one vector of envs. Its weights stay data."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace.core.specs import Field
from headrace.lanes import frames
from headrace.lanes.codegen.dense import Dense
from headrace.lanes.codegen.routine import Pointer, Routine
from headrace.lanes.formulas import compile_formula
from headrace.lanes.machine import Target
from headrace.policies.exploring import Exploration
from headrace.policies.policy import Arrays

_ACTIVATION_SLOTS = 8  # it divides every dense layer's slots


class _Formula:
    """`function(weights, *inputs)`, compiled, and the frame that it reads.

    Each input is a batch of one row. The weights follow them, the same in each lane.
    """

    def __init__(
        self,
        function: Callable[..., Sequence[Any]],
        sizes: Sequence[int],
        weights: Arrays,
        target: Target,
    ) -> None:
        self._names = list(weights)

        def formula(*arrays: Any) -> Sequence[Any]:
            named = dict(zip(self._names, arrays[len(sizes) :], strict=True))
            return function(named, *arrays[: len(sizes)])

        shapes = [(1, size) for size in sizes] + [np.shape(x) for x in weights.values()]
        self.kernel = compile_formula(formula, shapes, target)
        self.frame = frames.allocate(frames.slot_count(self.kernel.inputs), target.width)
        self._weights = self.frame[sum(sizes) :].view(np.float32)

    def set_weights(self, arrays: Arrays) -> None:
        if self._names:
            self._weights[...] = np.concatenate([arrays[n] for n in self._names], None)[:, None]


class LanePolicy:
    """An `Exploration` on lanes, for weights of the same shapes as `arrays`.

    The normaliser, the activation and the sampling are traced from their NumPy definitions.
    `extra_fields` are the row fields that it gives besides the action.
    """

    def __init__(
        self, exploration: Exploration, arrays: Arrays, action_size: int, target: Target
    ) -> None:
        policy_spec, rest = exploration.policy_spec, dict(arrays)
        self._action_size = action_size
        self._obs_size = math.prod(policy_spec.obs_shape)
        moments = {name: rest.pop(name) for name in ("obs_mean", "obs_std")}
        self._normalise = _Formula(
            lambda weights, obs: [policy_spec.normalise(weights, obs)],
            [self._obs_size],
            moments,
            target,
        )
        self._layers = []
        for n in range(len(policy_spec.hidden_layers) + 1):
            inputs, self._output_size = rest.pop(f"kernel_{n}").shape
            del rest[f"bias_{n}"]
            self._layers.append(Dense(inputs, self._output_size, target.width))
        self._activate = compile_formula(
            lambda x: [policy_spec.activate(x)], [(_ACTIVATION_SLOTS,)], target
        )

        def sample(*arguments: Any) -> list[Any]:
            action, extra_fields = exploration.sample(*arguments)
            self.extra_fields = tuple(Field(name, x.shape[1:]) for name, x in extra_fields.items())
            return [action, *extra_fields.values()]

        self._sample = _Formula(sample, [self._output_size, action_size, 1], rest, target)

    def set_weights(self, arrays: Arrays) -> None:
        self._normalise.set_weights(arrays)
        self._sample.set_weights(arrays)
        for n, layer in enumerate(self._layers):
            layer.set_weights(arrays[f"kernel_{n}"], arrays[f"bias_{n}"])

    def act(self, routine: Routine, obs: Pointer, noise: Pointer, ranks: Pointer) -> Pointer:
        """Write the code that acts. It leaves the action and the extras in the frame returned.

        `obs` and `ranks` are in lane layout, and `noise` is a row for each lane.
        """
        outputs = self._network(routine, obs)
        frame, size = routine.address(self._sample.frame), self._action_size
        routine.copy(outputs, frame, self._output_size)
        routine.to_lanes(noise, routine.slot(frame, self._output_size), size, stride=size)
        routine.copy(ranks, routine.slot(frame, self._output_size + size), 1)
        acted = routine.new_frame(frames.slot_count(self._sample.kernel.outputs))
        routine.call(self._sample.kernel, frame, acted)
        return acted

    def _network(self, routine: Routine, obs: Pointer) -> Pointer:
        slots = max(self._obs_size, *(layer.slots for layer in self._layers))
        inputs, outputs = routine.new_frame(slots), routine.new_frame(slots)
        raw = routine.address(self._normalise.frame)
        routine.copy(obs, raw, self._obs_size)
        routine.call(self._normalise.kernel, raw, inputs)
        for layer in self._layers[:-1]:
            routine.dense(layer, inputs, outputs)
            routine.call(self._activate, outputs, inputs, layer.slots // _ACTIVATION_SLOTS)
        routine.dense(self._layers[-1], inputs, outputs)
        return outputs
