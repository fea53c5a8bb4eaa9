"""A scalar program as numbered nodes, simplified as they are made."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from headrace.core.errors import UnsupportedOperation
from headrace.lanes.codegen.matmul import Product
from headrace.lanes.frames import Words
from headrace.lanes.ir.ops import OPS, signed
from headrace.lanes.ir.peephole import SHORTCUTS

MAX_NODES = 1_000_000
MAX_WORK = 8_000_000  # array elements visited, whether or not they make a node


class TooLarge(UnsupportedOperation):
    """The program as a whole is past a limit, whichever equation happened to cross it."""


@dataclass
class Loop:
    """A body that runs `trips` times, or until no lane is `active` after a trip.

    With a `guard`, it runs once if any lane has that set, and otherwise leaves its results unset.
    """

    trips: int
    guard: int | None = None
    active: int | None = None
    first: dict[int, int] = field(default_factory=dict)  # carry -> its value on entry
    following: dict[int, int] = field(default_factory=dict)  # carry -> its value next time


class Graph:
    """Equal nodes are shared, and a node belongs to the innermost loop that it depends on.

    The second rule is all that hoisting takes. A node is one of the operations of `OPS`, or:

    - a leaf: a "const", an "input", or a tunable "number" that is set when the kernel is loaded;
    - part of a loop: a "carry", the "last" value that a node took, or a value taken "inside" a
      guarded body;
    - a block of memory: the input "frame", a "table" of constants, a "pack" of nodes, a "stack"
      with one value from each trip of a loop, or the result of a "matmul";
    - a read of a block: an "entry" at a fixed place, or a "load" at a computed one.
    """

    def __init__(self) -> None:
        self.ops: list[str] = []
        self.args: list[tuple[int, ...]] = []
        self.kinds: list[str] = []
        self.scopes: list[int] = []  # 0 outside every loop; an inner loop has the higher number
        self.uniform: list[bool] = []  # whether all lanes are known to hold one value
        self.values: dict[int, Any] = {}
        self.inputs: dict[int, int] = {}  # node -> its slot in a frame
        self.numbers: dict[int, int] = {}  # node -> its place among the tunable numbers
        self.loops: dict[int, Loop] = {}
        self.tables: dict[int, Words] = {}
        self.sizes: dict[int, int] = {}  # block in scratch -> its slots
        self.products: dict[int, Product] = {}
        self.entries: dict[int, int] = {}  # node -> its place in its block
        self.offsets: dict[int, int] = {}  # load -> the place that its index counts from
        self.notes: dict[Any, Any] = {}  # what one rule leaves for a later one
        self._known: dict[tuple[Any, ...], int] = {}
        self.scope = 0
        self.work = 0
        self.frame = self._add("frame", (), "i", 0)
        self.live = self.const("b", True)  # the lanes whose results the open loops will use

    def spend(self, work: int) -> None:
        """Account for work about to be done, so that a huge program is refused at once."""
        self.work += work
        if self.work > MAX_WORK:
            raise TooLarge(f"a program of over {MAX_WORK:,} array elements")

    def _add(
        self, op: str, args: tuple[int, ...], kind: str, scope: int, uniform: bool = False
    ) -> int:
        if len(self.ops) - len(self.values) >= MAX_NODES:
            raise TooLarge(f"a program of over {MAX_NODES:,} operations")
        self.ops.append(op)
        self.args.append(args)
        self.kinds.append(kind)
        self.scopes.append(scope)
        self.uniform.append(uniform)
        return len(self.ops) - 1

    def _derive(self, op: str, args: tuple[int, ...], kind: str) -> int:
        scope = max(map(self.scopes.__getitem__, args))
        return self._add(op, args, kind, scope, all(map(self.uniform.__getitem__, args)))

    def _share(self, op: str, args: tuple[int, ...], kind: str, detail: Any = None) -> int:
        key = (op, args, kind, detail)
        if key not in self._known:
            self._known[key] = self._derive(op, args, kind)
        return self._known[key]

    def input(self, kind: str) -> int:
        node = self._add("input", (), kind, 0)
        self.inputs[node] = len(self.inputs)
        return node

    def number(self, kind: str, place: int) -> int:
        key = ("number", place)
        if key not in self._known:
            self._known[key] = self._add("number", (), kind, 0, uniform=True)
            self.numbers[self._known[key]] = place
        return self._known[key]

    def const(self, kind: str, value: Any) -> int:
        value = np.float32(value) if kind == "f" else signed(value) if kind == "i" else bool(value)
        key = (kind, value.tobytes() if kind == "f" else value)
        node = self._known.get(key)
        if node is None:
            node = self._known[key] = self._add("const", (), kind, 0, uniform=True)
            self.values[node] = value
        return node

    def make(self, op: str, *args: int) -> int:
        spec, values = OPS[op], self.values
        if spec.commutes and (args[0] in values, args[0]) > (args[1] in values, args[1]):
            args = (args[1], args[0])  # one order for sharing, with a constant second
        key = (op, *args)
        node = self._known.get(key)
        if node is None:
            kind = spec.kind or self.kinds[args[-1]]
            if all(map(values.__contains__, args)):
                node = self.const(kind, spec.fold(*(values[arg] for arg in args)))
            elif op in SHORTCUTS:
                node = SHORTCUTS[op](self, *args)
            if node is None:
                node = self._derive(op, args, kind)
            self._known[key] = node
        return node

    def operand(self, node: int, op: str) -> int | None:
        """The first operand of `node`, if `op` made it."""
        return self.args[node][0] if self.ops[node] == op else None

    def table(self, words: Words) -> int:
        """A block of constants, one word each, which all lanes share."""
        key = ("table", words.tobytes())
        if key not in self._known:
            self._known[key] = self._add("table", (), "i", 0, uniform=True)
            self.tables[self._known[key]] = words
        return self._known[key]

    def pack(self, nodes: Sequence[int]) -> int:
        """A block that holds these nodes side by side."""
        block = self._share("pack", tuple(nodes), "i")
        self.sizes[block] = len(nodes)
        return block

    def matmul(self, product: Product, operands: Sequence[int]) -> int:
        """The block that holds a product of floats. `Product` gives the order of both."""
        block = self._share("matmul", tuple(operands), "f", product)
        self.products[block] = product
        self.sizes[block] = product.result_slots
        return block

    def entry(self, block: int, place: int, kind: str) -> int:
        node = self._share("entry", (block,), kind, place)
        self.entries[node] = place
        return node

    def load(self, block: int, offset: int, index: int, kind: str) -> int:
        """Each lane's word at `offset + index`, which the caller keeps inside the block."""
        node = self._share("load", (block, index), kind, offset)
        self.offsets[node] = offset
        return node

    @contextmanager
    def loop(self, trips: int, guard: int | None = None) -> Iterator[Loop]:
        outer, live = self.scope, self.live
        self.scope = len(self.loops) + 1
        self.loops[self.scope] = Loop(trips, guard)
        yield self.loops[self.scope]
        self.scope, self.live = outer, live

    def carry(self, first: int) -> int:
        """A value that the open loop passes from one trip to the next."""
        node = self._add("carry", (), self.kinds[first], self.scope)
        self.loops[self.scope].first[node] = first
        return node

    def counter(self) -> int:
        """The number of the open loop's trip, from 0."""
        node = self.carry(self.const("i", 0))
        self.uniform[node] = True
        self.loops[self.scope].following[node] = self.make("iadd", node, self.const("i", 1))
        return node

    def stack(self, node: int, counter: int) -> int:
        """A block with the value of `node` in each trip. Read it through `last`."""
        block = self._share("stack", (node, counter), "i")
        self.sizes[block] = self.loops[self.scopes[counter]].trips
        return block

    def inside(self, node: int, outer: int) -> int:
        """`node`, tied to the open body so that its uses stay there. `outer` is the next scope.

        What varies only further out is left free, since hoisting its uses saves more.
        """
        if node in self.values or self.scopes[node] < outer:
            return node
        return self._add("inside", (node,), self.kinds[node], self.scope)

    def last(self, node: int) -> int:
        """What `node` was in the last trip of the loop that has just closed."""
        if self.scopes[node] <= self.scope:
            return node
        key = ("last", node)
        if key not in self._known:
            self._known[key] = self._add("last", (node,), self.kinds[node], self.scope)
            if node in self.sizes:  # a block stays where it is
                self.entries[self._known[key]] = 0
        return self._known[key]
