"""The scalar IR: a graph of numbered nodes in SSA form, which is simplified as it is built."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from headrace.core.errors import UnsupportedOperation
from headrace.lanes.frames import Words
from headrace.lanes.ir.matmul import Matmul
from headrace.lanes.ir.ops import OPS, Kind, signed
from headrace.lanes.ir.peephole import PEEPHOLES
from headrace.lanes.thresholds import DEFAULT_THRESHOLDS, Thresholds


class TooLarge(UnsupportedOperation):
    """The program as a whole exceeds a size limit, so the current equation may not be at fault."""


@dataclass
class Loop:
    """A body that runs `trips` times, or until the mask `active` is off in every lane.

    With a `guard` mask it is a branch: it runs once if any lane has the mask on, and otherwise
    leaves its results undefined.
    """

    trips: int
    guard: int | None = None
    active: int | None = None
    initial: dict[int, int] = field(default_factory=dict)  # carry -> its value on entry
    updated: dict[int, int] = field(default_factory=dict)  # carry -> its value in the next trip


class Graph:
    """The nodes of one program. A node is an index into `ops`, `args`, `kinds` and `scopes`.

    Building it does three optimisations: constants fold, equal nodes are shared (value numbering),
    and loop invariants are hoisted, since a node's scope is the innermost loop that it depends on.

    A node's op is one of `ops.OPS`, or:

    - a leaf: a "const", an "input", or a tunable "number" that is set when the kernel is loaded;
    - part of a loop: a "carry" (a phi), the "last" value that a node took, or a copy that is pinned
      "inside" a guarded body;
    - a block of memory: the input "frame", a "table" of constants, a "pack" of nodes, a "stack"
      with one value from each trip of a loop, or the result of a "matmul";
    - a read of a block: an "entry" at a fixed offset, or a "load" at a computed one.
    """

    def __init__(self, thresholds: Thresholds = DEFAULT_THRESHOLDS) -> None:
        self.thresholds = thresholds
        self.ops: list[str] = []
        self.args: list[tuple[int, ...]] = []
        self.kinds: list[Kind] = []
        self.scopes: list[int] = []  # 0 outside every loop; an inner loop has the higher number
        self.uniform: list[bool] = []  # whether all lanes are known to hold the same value

        self.constants: dict[int, Any] = {}  # node -> a float32, int or bool, as its kind says
        self.inputs: dict[int, int] = {}  # node -> its slot in the input frame
        self.numbers: dict[int, int] = {}  # node -> its index among the tunable numbers
        self.tables: dict[int, Words] = {}  # node -> its contents
        self.matmuls: dict[int, Matmul] = {}  # node -> its shape
        self.block_sizes: dict[int, int] = {}  # a block in scratch -> its number of slots
        self.entries: dict[int, int] = {}  # node -> its offset in its block
        self.load_offsets: dict[int, int] = {}  # load -> the offset that is added to its index
        self.loops: dict[int, Loop] = {}  # by scope

        self._interned: dict[Hashable, int] = {}
        self.scope = 0  # of the innermost open loop
        self.elements_visited = 0
        self.frame = self._add("frame", (), "i", 0)
        self.live_mask = self.const("b", True)  # the lanes whose results the open loops will use

    @property
    def operation_count(self) -> int:
        """The number of nodes that are not constants, dead ones included."""
        return len(self.ops) - len(self.constants)

    def charge(self, elements: int) -> None:
        """Counts array elements before they are visited, so that a huge program fails early."""
        self.elements_visited += elements
        if self.elements_visited > self.thresholds.max_elements:
            raise TooLarge(f"a program of over {self.thresholds.max_elements:,} array elements")

    def _add(
        self, op: str, args: tuple[int, ...], kind: Kind, scope: int, uniform: bool = False
    ) -> int:
        node = len(self.ops)
        if node - len(self.constants) >= self.thresholds.max_nodes:
            raise TooLarge(f"a program of over {self.thresholds.max_nodes:,} operations")
        self.ops.append(op)
        self.args.append(args)
        self.kinds.append(kind)
        self.scopes.append(scope)
        self.uniform.append(uniform)
        return node

    def _derive(self, op: str, args: tuple[int, ...], kind: Kind) -> int:
        """Adds a node whose scope and uniformity follow from its arguments."""
        scope = max(map(self.scopes.__getitem__, args))
        return self._add(op, args, kind, scope, all(map(self.uniform.__getitem__, args)))

    def _intern(self, op: str, args: tuple[int, ...], kind: Kind, detail: Hashable = None) -> int:
        key = (op, args, kind, detail)
        if key not in self._interned:
            self._interned[key] = self._derive(op, args, kind)
        return self._interned[key]

    def input(self, kind: Kind) -> int:
        """Adds an input, in the next slot of the frame."""
        node = self._add("input", (), kind, 0)
        self.inputs[node] = len(self.inputs)
        return node

    def number(self, kind: Kind, index: int) -> int:
        """The tunable number with this index."""
        key = ("number", index)
        if key not in self._interned:
            node = self._add("number", (), kind, 0, uniform=True)
            self._interned[key] = node
            self.numbers[node] = index
        return self._interned[key]

    def const(self, kind: Kind, value: Any) -> int:
        key: Hashable
        if kind == "f":
            value = np.float32(value)
            key = (kind, value.tobytes())  # by its bits, for the sake of -0 and NaN
        else:
            value = signed(value) if kind == "i" else bool(value)
            key = (kind, value)
        node = self._interned.get(key)
        if node is None:
            node = self._add("const", (), kind, 0, uniform=True)
            self._interned[key] = node
            self.constants[node] = value
        return node

    def make(self, op: str, *args: int) -> int:
        """The node for an operation of `OPS`, after constant folding and peephole rewrites."""
        spec = OPS[op]
        constants = self.constants
        if spec.commutes and (args[0] in constants, args[0]) > (args[1] in constants, args[1]):
            args = (args[1], args[0])  # the canonical order is by number, with a constant second
        key = (op, *args)
        node = self._interned.get(key)
        if node is None:
            kind = spec.kind or self.kinds[args[-1]]
            if all(map(constants.__contains__, args)):
                node = self.const(kind, spec.fold(*(constants[arg] for arg in args)))
            elif op in PEEPHOLES:
                node = PEEPHOLES[op](self, *args)
            if node is None:
                node = self._derive(op, args, kind)
            self._interned[key] = node
        return node

    def operand_if(self, node: int, op: str) -> int | None:
        """The first operand of `node` if its operation is `op`, and otherwise None."""
        return self.args[node][0] if self.ops[node] == op else None

    def table(self, words: Words) -> int:
        """A block of constants, one word each, which all lanes share."""
        key = ("table", words.tobytes())
        if key not in self._interned:
            node = self._add("table", (), "i", 0, uniform=True)
            self._interned[key] = node
            self.tables[node] = words
        return self._interned[key]

    def pack(self, nodes: Sequence[int]) -> int:
        """A block that holds these nodes in consecutive slots."""
        block = self._intern("pack", tuple(nodes), "i")
        self.block_sizes[block] = len(nodes)
        return block

    def matmul(self, shape: Matmul, operands: Sequence[int]) -> int:
        """A block that holds a matrix product. `Matmul` gives the order of operands and results."""
        block = self._intern("matmul", tuple(operands), "f", shape)
        self.matmuls[block] = shape
        self.block_sizes[block] = shape.result_slots
        return block

    def entry(self, block: int, offset: int, kind: Kind) -> int:
        """The value at a fixed offset in a block. It needs no code."""
        node = self._intern("entry", (block,), kind, offset)
        self.entries[node] = offset
        return node

    def load(self, block: int, offset: int, index: int, kind: Kind) -> int:
        """Each lane's word at `offset + index`, which the caller keeps inside the block."""
        node = self._intern("load", (block, index), kind, offset)
        self.load_offsets[node] = offset
        return node

    @contextmanager
    def loop(self, trips: int, guard: int | None = None) -> Iterator[Loop]:
        """Opens a new scope. Afterwards, read the values that were made in it through `last`."""
        outer_scope = self.scope
        outer_mask = self.live_mask
        self.scope = len(self.loops) + 1
        self.loops[self.scope] = Loop(trips, guard)
        yield self.loops[self.scope]
        self.scope = outer_scope
        self.live_mask = outer_mask

    def carry(self, initial: int) -> int:
        """A value that the open loop passes from trip to trip. The caller sets `Loop.updated`."""
        node = self._add("carry", (), self.kinds[initial], self.scope)
        self.loops[self.scope].initial[node] = initial
        return node

    def counter(self) -> int:
        """The open loop's induction variable, which counts its trips from 0."""
        node = self.carry(self.const("i", 0))
        self.uniform[node] = True
        self.loops[self.scope].updated[node] = self.make("iadd", node, self.const("i", 1))
        return node

    def stack(self, node: int, counter: int) -> int:
        """A block with the value of `node` in each trip. Read it through `last`."""
        block = self._intern("stack", (node, counter), "i")
        self.block_sizes[block] = self.loops[self.scopes[counter]].trips
        return block

    def inside(self, node: int, outer: int) -> int:
        """A copy of `node` in the open scope, so that its uses are not hoisted out of a branch.

        `outer` is the enclosing scope. A node from further out is returned as it is, since
        hoisting its uses saves more than the branch does.
        """
        if node in self.constants or self.scopes[node] < outer:
            return node
        return self._add("inside", (node,), self.kinds[node], self.scope)

    def last(self, node: int) -> int:
        """The value that `node` had in the last trip of the loop that has just closed."""
        if self.scopes[node] <= self.scope:
            return node
        key = ("last", node)
        if key not in self._interned:
            result = self._add("last", (node,), self.kinds[node], self.scope)
            self._interned[key] = result
            if node in self.block_sizes:  # a block is aliased, and not copied
                self.entries[result] = 0
        return self._interned[key]
