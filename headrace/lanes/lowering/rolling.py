"""Finds work that is repeated along an axis, so that it can be one loop and not many copies.

`vmap` leaves no mark in a jaxpr but one more axis on every array. Axes that pass through equations
in parallel are joined into classes. A run is a stretch of one class's equations which no other
equation interrupts by reading across the axis.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from headrace.lanes.lowering.axes import Parallel, parallel_axes
from headrace.lanes.lowering.inlining import Equation, Flat
from headrace.lanes.rules import shapes
from headrace.lanes.rules.algebra.products import LEAST_INNER

LEAST_SAVING = 8000  # operations that a loop must take out of the code
LEAST_WORK_A_WORD = 5  # operations a trip, for each word that it reads or writes

Axis = tuple[int, int]  # a value, and one of its axes


@dataclass
class Run:
    """Equations to lower as one loop over `trips` slices."""

    trips: int
    members: list[tuple[Equation, Parallel]] = field(default_factory=list)
    first: int = 0  # positions among the equations that it was found in
    last: int = 0
    cost: float = 0  # of all its trips
    made: dict[int, int] = field(default_factory=dict)  # value -> its axis
    read: set[Axis] = field(default_factory=set)  # sliced, and made before the run
    results: list[int] = field(default_factory=list)  # made, and used after the run
    work_a_word: float = 0  # its cost, over the size of what it reads and leaves

    @property
    def saving(self) -> float:
        return self.cost - self.cost / self.trips


class Roller:
    """`fixed` holds the values that are constant, whose equations fold away and need no loop."""

    def __init__(self, flat: Flat, fixed: set[int]) -> None:
        self._flat = flat
        self._fixed = set(fixed)
        self._readers: dict[int, list[Equation | None]] = defaultdict(list)
        for equation in flat.equations:
            if self._fixed.issuperset(equation.inputs):
                self._fixed.update(equation.outputs)
            for value in equation.inputs:
                self._readers[value].append(equation)
        for value in flat.outputs:
            self._readers[value].append(None)

    def plan(
        self, equations: Sequence[Equation], rolled: frozenset[Axis] = frozenset(), share: float = 1
    ) -> list[Equation | Run]:
        """The equations in a valid order, with each run that is worth a loop as one item.

        Within a loop, the `rolled` axes are spoken for, and each array counts for a `share`.
        """
        costs = [share * self._cost(equation) for equation in equations]
        if sum(costs) < LEAST_SAVING:
            return list(equations)
        chosen: list[Run] = []
        runs = [run for run in self._runs(equations, costs, rolled) if run.saving >= LEAST_SAVING]
        for run in runs:
            self._measure(run, share)
        for run in sorted(runs, key=lambda run: (-run.work_a_word, run.first)):
            is_apart = all(run.last < other.first or other.last < run.first for other in chosen)
            if is_apart and run.work_a_word >= LEAST_WORK_A_WORD:
                chosen.append(run)
        planned: list[Equation | Run] = []
        start = 0
        for run in sorted(chosen, key=lambda run: run.first):
            members = {id(equation) for equation, _ in run.members}
            planned += equations[start : run.first]
            between = [e for e in equations[run.first : run.last] if id(e) not in members]
            planned += self.plan(between, rolled, share)
            planned.append(run)
            start = run.last + 1
        return [*planned, *equations[start:]]

    def _cost(self, equation: Equation) -> float:
        """Roughly how many operations it makes."""
        name, avals = equation.eqn.primitive.name, self._flat.avals
        if name in shapes.RULES or self._fixed.issuperset(equation.outputs):
            return 0
        size = avals[equation.outputs[0]].size
        if name in ("gather", "dynamic_slice"):
            return 0 if self._fixed.issuperset(equation.inputs[1:]) else 4 * size
        if name.startswith(("scatter", "dynamic_update")):
            return 0
        if name == "dot_general":
            (summed, _), _ = equation.eqn.params["dimension_numbers"]
            inner = math.prod(avals[equation.inputs[0]].shape[axis] for axis in summed)
            return 2 * size * inner if inner < LEAST_INNER else size  # it has a loop of its own
        if name in ("random_bits", "random_split", "threefry2x32"):
            return 100 * size
        return max(size, *(avals[value].size for value in equation.inputs))

    def _classes(
        self, equations: Sequence[Equation], rolled: frozenset[Axis]
    ) -> list[list[tuple[int, Parallel]]]:
        """For each class of axes, the positions of its equations and how they carry it."""
        parents: dict[Axis, Axis] = {}

        def root(axis: Axis) -> Axis:
            while (parent := parents.setdefault(axis, axis)) != axis:
                parents[axis] = parents[parent]
                axis = parent
            return axis

        carried = []
        for position, equation in enumerate(equations):
            if self._fixed.issuperset(equation.outputs):
                continue
            for parallel in parallel_axes(equation.eqn):
                own = (equation.outputs[0], parallel.output)
                varying = [a for a in _sliced(equation, parallel) if a[0] not in self._fixed]
                if varying and own not in rolled:
                    carried.append((position, parallel, own))
                    for axis in (*varying, *((out, parallel.output) for out in equation.outputs)):
                        parents[root(axis)] = root(varying[0])
        classes = defaultdict(list)
        for position, parallel, own in carried:
            classes[root(own)].append((position, parallel))
        return list(classes.values())

    def _runs(
        self, equations: Sequence[Equation], costs: list[float], rolled: frozenset[Axis]
    ) -> Iterator[Run]:
        positions = {id(equation): position for position, equation in enumerate(equations)}
        for members in self._classes(equations, rolled):
            if sum(costs[position] for position, _ in members) < LEAST_SAVING:
                continue
            carrying = dict(members)  # where an equation has the class twice, one will do
            run, end = None, 0
            for position, parallel in carrying.items():
                equation = equations[position]
                if run is None or position >= end:
                    trips = self._flat.avals[equation.outputs[0]].shape[parallel.output]
                    yield from [run] if run else []
                    run, end = Run(trips, first=position), len(equations)
                run.members.append((equation, parallel))
                run.last = position
                run.cost += costs[position]
                run.read.update(a for a in _sliced(equation, parallel) if a[0] not in run.made)
                for value in equation.outputs:
                    run.made[value] = parallel.output
                    for reader in self._readers[value]:
                        at = positions.get(id(reader))
                        if at is not None and not _carries(
                            equations[at], carrying.get(at), (value, parallel.output)
                        ):
                            end = min(end, at)
            yield from [run] if run else []

    def _measure(self, run: Run, share: float) -> None:
        """Finds what crosses the run's edges."""
        members = {id(equation) for equation, _ in run.members}
        run.results = [
            value
            for value in run.made
            if any(id(reader) not in members for reader in self._readers[value])
        ]
        crossing = [value for value, _ in run.read if value not in self._fixed] + run.results
        words = share * sum(self._flat.avals[value].size for value in crossing)
        run.work_a_word = run.cost / max(words, 1)


def _sliced(equation: Equation, parallel: Parallel) -> list[Axis]:
    pairs = zip(equation.inputs, parallel.inputs, strict=True)
    return [(value, axis) for value, axis in pairs if axis is not None]


def _carries(reader: Equation, parallel: Parallel | None, made: Axis) -> bool:
    """Whether `reader` needs only one slice of this value at a time."""
    if parallel is None:
        return False
    pairs = zip(reader.inputs, parallel.inputs, strict=True)
    return all(axis == made[1] for value, axis in pairs if value == made[0])
