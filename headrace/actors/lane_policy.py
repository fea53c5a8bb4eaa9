"""An exploring policy as machine code for one vector of envs."""

import math

from headrace.actors.lane_layers import Formula, FormulaLayer, LaneLayer, compile_layer
from headrace.core.specs import Field
from headrace.lanes import frames
from headrace.lanes.codegen.routine import Pointer, Routine
from headrace.lanes.machine import Target
from headrace.policies.exploring import Exploration
from headrace.policies.layers import Arrays
from headrace.policies.policy import OBS_MEAN, OBS_STD
from headrace.policies.spaces import Array


class LanePolicy:
    """An `Exploration` with no carry, compiled for weights of the same shapes as `arrays`.

    The normaliser and the sampling are traced from their NumPy definitions.
    """

    extra_fields: tuple[Field, ...]  # the row fields that it gives besides the action

    def __init__(
        self, exploration: Exploration, arrays: Arrays, action_size: int, target: Target
    ) -> None:
        spec = exploration.policy_spec
        self.obs_shapes = spec.obs_shapes
        self._action_size = action_size

        moments = {name: arrays[name] for name in (OBS_MEAN, OBS_STD)}
        normaliser = FormulaLayer(spec.normalise, moments, math.prod(spec.obs_shape), target)
        self._layers: list[LaneLayer] = [normaliser]
        for layer in spec.layers:
            self._layers.append(compile_layer(layer, arrays, self._layers[-1].size, target))
        self._output_size = self._layers[-1].size

        def sample(weights: Arrays, outputs: Array, noise: Array, ranks: Array) -> list[Array]:
            action, extra_fields = exploration.sample(weights, outputs, noise, ranks)
            self.extra_fields = tuple(Field(name, x.shape[1:]) for name, x in extra_fields.items())
            return [action, *extra_fields.values()]

        network_names = set(moments).union(*(layer.weights for layer in spec.layers))
        sample_weights = {name: x for name, x in arrays.items() if name not in network_names}
        self._sample = Formula(sample, [self._output_size, action_size, 1], sample_weights, target)

    def set_weights(self, arrays: Arrays) -> None:
        for layer in self._layers:
            layer.set_weights(arrays)
        self._sample.set_weights(arrays)

    def emit(self, routine: Routine, obs: Pointer, noise: Pointer, ranks: Pointer) -> Pointer:
        """Writes the code that acts. The frame returned gets the action, then the extra fields.

        `obs` and `ranks` are in lane layout, and `noise` is a row for each lane.
        """
        outputs = self._emit_network(routine, obs)
        frame = routine.address(self._sample.frame)
        noise_slot = self._output_size
        ranks_slot = noise_slot + self._action_size
        routine.copy(outputs, frame, self._output_size)
        routine.to_lanes(
            noise, routine.slot(frame, noise_slot), self._action_size, stride=self._action_size
        )
        routine.copy(ranks, routine.slot(frame, ranks_slot), 1)
        acted = routine.new_frame(frames.slot_count(self._sample.kernel.outputs))
        routine.call(self._sample.kernel, frame, acted)
        return acted

    def _emit_network(self, routine: Routine, obs: Pointer) -> Pointer:
        """The layers write to two frames in turn, which keeps their working set in cache."""
        slots = max(layer.slots for layer in self._layers)
        frame_pair = routine.new_frame(slots), routine.new_frame(slots)
        source = obs
        for index, layer in enumerate(self._layers):
            destination = frame_pair[index % 2]
            layer.emit(routine, source, destination)
            source = destination
        return source
