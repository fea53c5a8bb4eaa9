"""An exploring policy as machine code for one vector of envs."""

from headrace.actors.lane_graph import LaneGraph
from headrace.core.specs import Field
from headrace.lanes.codegen.routine import Pointer, Routine
from headrace.lanes.machine import Target
from headrace.policies.exploring import NEXT_CARRY, NOISE, RANKS, Exploration
from headrace.policies.graph import Arrays
from headrace.policies.mlp_graph import CARRY, OBS
from headrace.policies.policy import ACTION


class LanePolicy:
    """An `Exploration`, compiled for weights of the same shapes as `arrays`."""

    def __init__(
        self, exploration: Exploration, arrays: Arrays, action_size: int, target: Target
    ) -> None:
        self.obs_shapes = exploration.policy_spec.obs_shapes
        self.carry_size = exploration.policy_spec.carry_size
        self.extra_fields = tuple(Field(*field) for field in exploration.field_shapes)
        self._action_size = action_size
        self._graph = LaneGraph(exploration.graph, arrays, target)

    def set_weights(self, arrays: Arrays) -> None:
        self._graph.set_weights(arrays)

    def emit(
        self, routine: Routine, obs: Pointer, noise: Pointer, ranks: Pointer, carry: Pointer
    ) -> Pointer:
        """Writes the code that acts. The frame returned gets the action, then the extra fields.

        `noise` is a row for each lane, and the others are in lane layout. `carry` is overwritten.
        """
        noise_frame = routine.new_frame(self._action_size)
        routine.to_lanes(noise, noise_frame, self._action_size, stride=self._action_size)
        inputs = {OBS: obs, NOISE: noise_frame, RANKS: ranks, CARRY: carry}
        outputs = self._graph.emit(routine, inputs)

        parts = [(outputs[ACTION], self._action_size)]
        parts += [(outputs[field.name], field.words) for field in self.extra_fields]
        acted = routine.new_frame(sum(size for _, size in parts))
        routine.join(parts, acted)
        if self.carry_size:  # last, since a row's field holds the old one
            routine.copy(outputs[NEXT_CARRY], carry, self.carry_size)
        return acted
