"""The parts of a schedule: pieces of straight-line code, and the loops around them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from headrace.lanes.ir.graph import Graph, Loop


class StoreOutput(NamedTuple):
    """Stores a node in a slot of the output frame."""

    node: int
    slot: int


class StoreCarry(NamedTuple):
    """Stores a node as the value of a loop's carry."""

    node: int
    carry: int


class StorePacked(NamedTuple):
    """Stores a node at its offset in a "pack" block."""

    node: int
    block: int
    offset: int


Instruction = int | StoreOutput | StoreCarry | StorePacked  # a node's number means "compute it"
Piece = list[Instruction]


@dataclass
class LoopStep:
    """A loop, which runs `body`, and then `latch` and `body` for each further trip."""

    loop: Loop
    body: list["Step"]
    latch: list["Step"]  # updates the carries
    stacks: list[int]  # the blocks that its trips fill


Step = Piece | LoopStep


def instructions(steps: Iterable[Step]) -> Iterator[Instruction]:
    """All the instructions of these steps, with those of nested loops."""
    for step in steps:
        if isinstance(step, LoopStep):
            yield from instructions([*step.body, *step.latch])
        else:
            yield from step


def operands(graph: Graph, instruction: Instruction) -> tuple[int, ...]:
    return graph.args[instruction] if isinstance(instruction, int) else (instruction.node,)
