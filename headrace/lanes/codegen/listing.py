"""Prints a schedule as text, for a person who is debugging the compiler.

`%7` is node 7, `in[2]` an input slot and `number[0]` a tunable number. A node that is kept in
scratch has its slot in a comment. `ir.graph.Graph` describes the operations.
"""

from collections.abc import Iterator

from headrace.lanes.codegen.schedule import Schedule
from headrace.lanes.codegen.steps import (
    Instruction,
    LoopStep,
    Step,
    StoreCarry,
    StoreOutput,
    StorePacked,
)
from headrace.lanes.ir.graph import Graph, Loop

_INDENT = "  "


def listing(schedule: Schedule) -> str:
    header = f"; {schedule.operations} operations, {schedule.scratch_slots} scratch slots"
    return "\n".join([header, *_steps(schedule, schedule.steps, indent="")])


def _steps(schedule: Schedule, steps: list[Step], indent: str) -> Iterator[str]:
    inner = indent + _INDENT
    for step in steps:
        if isinstance(step, LoopStep):
            yield f"{indent}{_loop_header(schedule.graph, step.loop)}:"
            yield from _steps(schedule, step.body, inner)
            if any(step.latch):
                yield f"{indent}latch:"
                yield from _steps(schedule, step.latch, inner)
        elif step:
            yield f"{indent}piece:"
            for instruction in step:
                yield inner + _instruction(schedule, instruction)


def _loop_header(graph: Graph, loop: Loop) -> str:
    if loop.guard is not None:
        return f"if any {_operand(graph, loop.guard)}"
    if loop.active is not None:
        return f"do while any {_operand(graph, loop.active)}"
    return f"loop {loop.trips} times"


def _instruction(schedule: Schedule, instruction: Instruction) -> str:
    graph = schedule.graph
    if isinstance(instruction, StoreOutput):
        return f"out[{instruction.slot}] = {_operand(graph, instruction.node)}"
    if isinstance(instruction, StoreCarry):
        return f"carry %{instruction.carry} = {_operand(graph, instruction.node)}"
    if isinstance(instruction, StorePacked):
        return f"%{instruction.block}[{instruction.offset}] = {_operand(graph, instruction.node)}"
    node = instruction
    operands = ", ".join(_operand(graph, arg) for arg in graph.args[node])
    line = f"%{node}:{graph.kinds[node]} = {graph.ops[node]} {operands}"
    if node in graph.load_offsets:
        line += f" + {graph.load_offsets[node]}"
    if node in schedule.coalesced:
        line += f"  ; updates carry %{schedule.coalesced[node]}"
    elif node in schedule.slots:
        line += f"  ; scratch[{schedule.slots[node]}]"
    return line


def _operand(graph: Graph, node: int) -> str:
    """Spells out a node that has no instruction of its own."""
    if node in graph.constants:
        return str(graph.constants[node])
    if node in graph.inputs:
        return f"in[{graph.inputs[node]}]"
    if node in graph.numbers:
        return f"number[{graph.numbers[node]}]"
    if node in graph.tables:
        return f"table{node}"
    if node == graph.frame:
        return "in"
    if node in graph.entries:
        block = _operand(graph, graph.args[node][0])
        return f"{block}[{graph.entries[node]}]" if graph.ops[node] == "entry" else block
    return f"%{node}"
