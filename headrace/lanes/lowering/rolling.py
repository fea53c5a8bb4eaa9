"""Finds work that is repeated along an axis, so that it can be one loop and not many copies.

`vmap` leaves no mark in a jaxpr but one more axis on every array. Axes that pass through equations
in parallel are joined into classes. A stretch of one class's equations can be a loop if no other
equation interrupts it by reading across the axis.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from headrace.lanes.lowering.axes import ParallelAxis, parallel_axes
from headrace.lanes.lowering.inlining import Equation, FlatJaxpr
from headrace.lanes.rules import shapes
from headrace.lanes.thresholds import Thresholds

Axis = tuple[int, int]  # a value, and one of its axes


@dataclass
class RolledLoop:
    """Equations to lower as one loop over `trips` slices."""

    trips: int
    members: list[tuple[Equation, ParallelAxis]] = field(default_factory=list)
    first: int = 0  # the positions of its first and last members, among the equations searched
    last: int = 0
    cost: float = 0  # of all its trips
    defined: dict[int, int] = field(default_factory=dict)  # a member's result -> its sliced axis
    live_in: set[Axis] = field(default_factory=set)  # defined before the loop, and sliced in it
    live_out: list[int] = field(default_factory=list)  # defined in the loop, and read after it
    work_per_word: float = 0  # its cost, divided by the size of what is live in and out

    @property
    def saving(self) -> float:
        """The operations that it takes out of the code."""
        return self.cost - self.cost / self.trips

    def overlaps(self, other: "RolledLoop") -> bool:
        return self.first <= other.last and other.first <= self.last


class LoopFinder:
    """Plans the rolled loops of one call of a jaxpr.

    `constant` holds the values that are known to be constant. Their equations fold away.
    """

    def __init__(self, flat: FlatJaxpr, constant: set[int], thresholds: Thresholds) -> None:
        self._flat = flat
        self._thresholds = thresholds
        self._constant = set(constant)
        self._readers: dict[int, list[Equation | None]] = defaultdict(list)  # None is the caller
        for equation in flat.equations:
            if self._constant.issuperset(equation.inputs):
                self._constant.update(equation.outputs)
            for value in equation.inputs:
                self._readers[value].append(equation)
        for value in flat.outputs:
            self._readers[value].append(None)

    def plan(
        self, equations: Sequence[Equation], rolled: frozenset[Axis], share: float
    ) -> list[Equation | RolledLoop]:
        """The equations in a valid order, with each worthwhile loop as one item.

        `rolled` holds the axes that enclosing loops have taken, and `share` is the fraction of an
        array that one trip of those loops computes.
        """
        costs = [share * self._cost(equation) for equation in equations]
        min_saving = self._thresholds.min_rolling_saving
        if sum(costs) < min_saving:
            return list(equations)
        loops = [
            x for x in self._possible_loops(equations, costs, rolled) if x.saving >= min_saving
        ]
        for loop in loops:
            self._measure(loop, share)
        planned: list[Equation | RolledLoop] = []
        start = 0
        for loop in self._select(loops):
            members = {id(equation) for equation, _ in loop.members}
            planned += equations[start : loop.first]
            between = [e for e in equations[loop.first : loop.last] if id(e) not in members]
            planned += self.plan(between, rolled, share)
            planned.append(loop)
            start = loop.last + 1
        return [*planned, *equations[start:]]

    def _select(self, loops: list[RolledLoop]) -> list[RolledLoop]:
        """Greedily takes the loops with the most work per word. Returns them in program order."""
        selected: list[RolledLoop] = []
        for loop in sorted(loops, key=lambda loop: (-loop.work_per_word, loop.first)):
            is_worthwhile = loop.work_per_word >= self._thresholds.min_work_per_word
            if is_worthwhile and not any(map(loop.overlaps, selected)):
                selected.append(loop)
        return sorted(selected, key=lambda loop: loop.first)

    def _cost(self, equation: Equation) -> float:
        """Estimates how many operations an equation lowers to."""
        name = equation.eqn.primitive.name
        avals = self._flat.avals
        if name in shapes.RULES or self._constant.issuperset(equation.outputs):
            return 0
        size = avals[equation.outputs[0]].size
        if name in ("gather", "dynamic_slice"):
            return 0 if self._constant.issuperset(equation.inputs[1:]) else 4 * size
        if name.startswith(("scatter", "dynamic_update")):
            return 0
        if name == "dot_general":
            (summed, _), _ = equation.eqn.params["dimension_numbers"]
            inner = math.prod(avals[equation.inputs[0]].shape[axis] for axis in summed)
            has_own_loop = inner >= self._thresholds.min_matmul_inner
            return size if has_own_loop else 2 * size * inner
        if name in ("random_bits", "random_split", "threefry2x32"):
            return 100 * size
        return max(size, *(avals[value].size for value in equation.inputs))

    def _axis_classes(
        self, equations: Sequence[Equation], rolled: frozenset[Axis]
    ) -> list[list[tuple[int, ParallelAxis]]]:
        """Joins axes by union-find. For each class, gives its equations' positions and axes."""
        parents: dict[Axis, Axis] = {}

        def root(axis: Axis) -> Axis:
            while (parent := parents.setdefault(axis, axis)) != axis:
                parents[axis] = parents[parent]
                axis = parent
            return axis

        members = []
        for position, equation in enumerate(equations):
            if self._constant.issuperset(equation.outputs):
                continue
            for parallel in parallel_axes(equation.eqn):
                outputs = [(value, parallel.output) for value in equation.outputs]
                varying = [a for a in _sliced(equation, parallel) if a[0] not in self._constant]
                if varying and outputs[0] not in rolled:
                    members.append((position, parallel, outputs[0]))
                    for axis in (*varying, *outputs):
                        parents[root(axis)] = root(varying[0])
        classes = defaultdict(list)
        for position, parallel, axis in members:
            classes[root(axis)].append((position, parallel))
        return list(classes.values())

    def _possible_loops(
        self, equations: Sequence[Equation], costs: list[float], rolled: frozenset[Axis]
    ) -> Iterator[RolledLoop]:
        """Splits each class of axes into loops, at the equations that read across the axis."""
        positions = {id(equation): position for position, equation in enumerate(equations)}
        for members in self._axis_classes(equations, rolled):
            if (
                sum(costs[position] for position, _ in members)
                < self._thresholds.min_rolling_saving
            ):
                continue
            axis_at = dict(members)  # where an equation has the class twice, either axis will do
            loops: list[RolledLoop] = []
            barrier = 0  # the position that the latest loop must end before
            for position, parallel in axis_at.items():
                equation = equations[position]
                if position >= barrier:
                    trips = self._flat.avals[equation.outputs[0]].shape[parallel.output]
                    loops.append(RolledLoop(trips, first=position))
                    barrier = len(equations)
                loop = loops[-1]
                loop.members.append((equation, parallel))
                loop.last = position
                loop.cost += costs[position]
                sliced = _sliced(equation, parallel)
                loop.live_in.update(axis for axis in sliced if axis[0] not in loop.defined)
                for value in equation.outputs:
                    loop.defined[value] = parallel.output
                    for reader in self._readers[value]:
                        at = positions.get(id(reader))
                        if at is None:
                            continue
                        if _reads_across(equations[at], axis_at.get(at), value, parallel.output):
                            barrier = min(barrier, at)
            yield from loops

    def _measure(self, loop: RolledLoop, share: float) -> None:
        """Sets the loop's `live_out` and `work_per_word`."""
        members = {id(equation) for equation, _ in loop.members}
        loop.live_out = [
            value
            for value in loop.defined
            if any(id(reader) not in members for reader in self._readers[value])
        ]
        loaded = [value for value, _ in loop.live_in if value not in self._constant]
        words = share * sum(self._flat.avals[value].size for value in loaded + loop.live_out)
        loop.work_per_word = loop.cost / max(words, 1)


def _sliced(equation: Equation, parallel: ParallelAxis) -> list[Axis]:
    """The operands that a loop along this axis reads one slice at a time."""
    pairs = zip(equation.inputs, parallel.inputs, strict=True)
    return [(value, axis) for value, axis in pairs if axis is not None]


def _reads_across(reader: Equation, parallel: ParallelAxis | None, value: int, axis: int) -> bool:
    """Whether `reader` needs more than one slice of `value` along `axis` at a time."""
    if parallel is None:
        return True
    pairs = zip(reader.inputs, parallel.inputs, strict=True)
    return any(operand == value and its_axis != axis for operand, its_axis in pairs)
