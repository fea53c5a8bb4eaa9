"""Compiles a policy's graph for one vector of envs. The weights stay data, so they can change.

Each dense layer is a tiled loop. All that lies between two depths of them is one kernel.
"""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Protocol

import numpy as np

from headrace.actors.lane_operations import Scalars, compute
from headrace.lanes import frames
from headrace.lanes.codegen.dense import Dense
from headrace.lanes.codegen.routine import Pointer, Routine
from headrace.lanes.formulas import compile_formula
from headrace.lanes.ir.scalar import Scalar
from headrace.lanes.kernel import Kernel
from headrace.lanes.machine import Target
from headrace.policies.graph import DENSE, ELEMENTWISE, Arrays, Graph, Node

_ELEMENTWISE_SLOTS = 8  # an activation's kernel does this many, and is repeated along the layer
_MOST_SCALARS = 60_000  # outside dense layers. More would take an actor too long to compile

Places = dict[str, Pointer]  # where each value's first slot is


def why_not_on_lanes(graph: Graph) -> str | None:
    """The reason why this graph is not compiled, or None if it is."""
    if graph.unsupported:
        return f"it uses {graph.unsupported}"
    scalars = sum(node.size for node in graph.nodes if node.operation != DENSE)
    if scalars > _MOST_SCALARS:
        return f"it computes {scalars:,} numbers outside its dense layers, over {_MOST_SCALARS:,}"
    return None


class _Stage(Protocol):
    """Some nodes of a graph, ready to be written into a native loop."""

    def set_weights(self, arrays: Arrays) -> None: ...

    def emit(self, routine: Routine, places: Places) -> Places:
        """Writes the code that reads its operands from `places`, and says where its results are."""


class LaneGraph:
    """A graph, compiled for weights of the same shapes as `arrays`."""

    def __init__(self, graph: Graph, arrays: Arrays, target: Target) -> None:
        self._graph = graph
        self._stages: list[_Stage] = []
        sizes = graph.sizes
        for nodes in _by_depth(graph):
            others = [node for node in nodes if node.operation != DENSE]
            for node in nodes:
                if node.operation == DENSE:
                    self._stages.append(_DenseStage(node, arrays, target))
            if others:
                results = _used_elsewhere(graph, others)
                self._stages.append(_formula_stage(others, results, sizes, arrays, target))

    def set_weights(self, arrays: Arrays) -> None:
        for stage in self._stages:
            stage.set_weights(arrays)

    def emit(self, routine: Routine, inputs: Places) -> Places:
        """Writes the code that computes the outputs, and says where each is."""
        places = dict(inputs)
        for stage in self._stages:
            places |= stage.emit(routine, places)
        return {name: places[value] for name, value in self._graph.outputs}


def _by_depth(graph: Graph) -> list[list[Node]]:
    """The nodes, grouped by the most dense layers on any path to them, their own included."""
    depths: dict[object, int] = {}
    groups: dict[int, list[Node]] = {}
    for node in graph.nodes:
        depth = max(depths.get(operand, 0) for operand in node.operands)
        if node.operation == DENSE:
            depth += 1
        depths[node.name] = depth
        groups.setdefault(depth, []).append(node)
    return [groups[depth] for depth in sorted(groups)]


def _used_elsewhere(graph: Graph, nodes: Sequence[Node]) -> list[Node]:
    names = {node.name for node in nodes}
    used = {x for node in graph.nodes if node.name not in names for x in node.operands}
    used |= {value for _, value in graph.outputs}
    return [node for node in nodes if node.name in used]


class _DenseStage:
    """A dense layer as a tiled loop. A traced one would have an instruction for each weight."""

    def __init__(self, node: Node, arrays: Arrays, target: Target) -> None:
        self._node = node
        self._source, self._kernel_name, self._bias_name = map(str, node.operands)
        self._inputs, self._outputs = arrays[self._kernel_name].shape
        self._dense = Dense(self._inputs, self._outputs, target.width)

    def set_weights(self, arrays: Arrays) -> None:
        self._dense.set_weights(arrays[self._kernel_name], arrays[self._bias_name])

    def emit(self, routine: Routine, places: Places) -> Places:
        """With several vectors in a row, each one's outputs overwrite the padding of the last."""
        frame = routine.new_frame(self._node.size + self._dense.slots)
        for vector in range(self._node.size // self._outputs):
            source = routine.slot(places[self._source], vector * self._inputs)
            routine.dense(self._dense, source, routine.slot(frame, vector * self._outputs))
        return {self._node.name: frame}


def _formula_stage(
    nodes: list[Node], results: list[Node], sizes: Mapping[str, int], arrays: Arrays, target: Target
) -> _Stage:
    made = {node.name for node in nodes}
    read = [x for node in nodes for x in node.operands if isinstance(x, str) and x not in made]
    read = list(dict.fromkeys(read))
    size = results[0].size
    is_elementwise = all(node.operation in ELEMENTWISE and node.size == size for node in nodes)
    follows_dense = len(read) == 1 and read[0] in sizes and size % _ELEMENTWISE_SLOTS == 0
    if is_elementwise and follows_dense and results == nodes[-1:]:
        return _ActivationStage(nodes, read[0], target)
    values = {name: sizes[name] for name in read if name in sizes}
    weights = {name: arrays[name].size for name in read if name not in sizes}
    return _FormulaStage(nodes, results, values, weights, target)


def _evaluate(
    nodes: Sequence[Node], results: Sequence[str], sizes: Mapping[str, int], inputs: list[Scalar]
) -> list[Scalar]:
    """The scalars of the `results`, from those of the operands that `sizes` lists, in its order."""
    values: dict[str, Scalars] = {}
    start = 0
    for name, size in sizes.items():
        values[name] = inputs[start : start + size]
        start += size
    for node in nodes:
        operands = [values[x] if isinstance(x, str) else [inputs[0].lift(x)] for x in node.operands]
        values[node.name] = compute(node, operands)
    return [x for name in results for x in values[name]]


class _FormulaStage:
    """Any nodes but dense layers. Its frame has their operands, then their weights in each lane."""

    def __init__(
        self,
        nodes: list[Node],
        results: list[Node],
        value_sizes: dict[str, int],
        weight_sizes: dict[str, int],
        target: Target,
    ) -> None:
        self._results = results
        self._value_sizes = value_sizes
        self._weight_names = list(weight_sizes)
        sizes = value_sizes | weight_sizes
        formula = partial(_evaluate, nodes, [node.name for node in results], sizes)
        self._kernel = compile_formula(formula, sum(sizes.values()), target)
        self._frame = frames.allocate(sum(sizes.values()), target.width)
        self._weights = self._frame[sum(value_sizes.values()) :].view(np.float32)

    def set_weights(self, arrays: Arrays) -> None:
        if self._weight_names:
            flat = np.concatenate([arrays[name] for name in self._weight_names], axis=None)
            self._weights[...] = flat[:, None]

    def emit(self, routine: Routine, places: Places) -> Places:
        frame = routine.address(self._frame)
        routine.join([(places[name], size) for name, size in self._value_sizes.items()], frame)
        outputs = routine.new_frame(frames.slot_count(self._kernel.outputs))
        routine.call(self._kernel, frame, outputs)
        results = {}
        start = 0
        for node in self._results:
            results[node.name] = routine.slot(outputs, start)
            start += node.size
        return results


class _ActivationStage:
    """A function of each element, compiled for a few slots, so that wide layers compile as fast."""

    def __init__(self, nodes: list[Node], source: str, target: Target) -> None:
        self._source = source
        self._result = nodes[-1]
        # With these names and sizes, layers that share an activation share its kernel.
        names: dict[object, str] = {node.name: str(index) for index, node in enumerate(nodes)}
        names[source] = "x"
        anonymous = [
            Node(
                names[node.name],
                node.operation,
                tuple(names.get(x, x) for x in node.operands),
                _ELEMENTWISE_SLOTS,
            )
            for node in nodes
        ]
        self._kernel = _activation_kernel(tuple(anonymous), target)

    def set_weights(self, arrays: Arrays) -> None:
        pass

    def emit(self, routine: Routine, places: Places) -> Places:
        frame = routine.new_frame(self._result.size)
        repeats = self._result.size // _ELEMENTWISE_SLOTS
        routine.call(self._kernel, places[self._source], frame, repeats)
        return {self._result.name: frame}


@cache
def _activation_kernel(nodes: tuple[Node, ...], target: Target) -> Kernel:
    formula = partial(_evaluate, nodes, [nodes[-1].name], {"x": _ELEMENTWISE_SLOTS})
    return compile_formula(formula, _ELEMENTWISE_SLOTS, target)
