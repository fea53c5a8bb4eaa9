"""What a schedule is made of: straight-line pieces, and loops round them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from headrace.lanes.ir.graph import Graph, Loop


class Output(NamedTuple):
    node: int
    slot: int


class Assign(NamedTuple):
    """Give a loop's carry a value."""

    node: int
    carry: int


class Put(NamedTuple):
    """Store a node at its place in a pack."""

    node: int
    block: int
    place: int


Item = int | Output | Assign | Put  # a number computes that node
Piece = list[Item]


@dataclass
class Repeat:
    """`body`, then `advance` and `body` again for each further trip."""

    loop: Loop
    body: list["Step"]
    advance: list["Step"]
    stacks: list[int]  # the blocks that its trips fill


Step = Piece | Repeat


def items(steps: Iterable[Step]) -> Iterator[Item]:
    for step in steps:
        yield from items([*step.body, *step.advance]) if isinstance(step, Repeat) else step


def operands(graph: Graph, item: Item) -> tuple[int, ...]:
    return graph.args[item] if isinstance(item, int) else (item.node,)
