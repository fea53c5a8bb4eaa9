"""Emits a schedule as an LLVM module: the entry point, its loops, and a function for each piece.

The entry point is `void kernel(in, out, stuck, scratch, groups, in_stride, out_stride)`. `in` and
`out` are in lane layout (see `frames`), and their strides count slots. `stuck` has one vector for
each group, and the kernel sets the lanes that reach a `while` loop's trip limit. The tunable
numbers are the words of the global `numbers`, which whoever loads the code fills in.
"""

from typing import NamedTuple

from headrace.lanes.codegen import matmul, templates
from headrace.lanes.codegen.builder import Module
from headrace.lanes.codegen.pieces import PieceEmitter
from headrace.lanes.codegen.schedule import Schedule
from headrace.lanes.codegen.steps import LoopStep, Piece, Step
from headrace.lanes.machine import Target


class EmittedModule(NamedTuple):
    text: str  # LLVM IR
    scratch_slots: int  # what a call needs: the schedule's slots, and any for spills


def emit(
    schedule: Schedule, target: Target, tunable_count: int, noise_slots: int = 0
) -> EmittedModule:
    """Generates a kernel's LLVM IR.

    With `noise_slots`, that many relative errors follow the inputs. Each product is then rounded
    without being fused, and is perturbed by one of them.
    """
    module = Module(target.width)
    flush = templates.FLUSH_DENORMALS[target.architecture]
    emitter = _ControlFlowEmitter(module, schedule, noise_slots)
    body = emitter.steps(schedule.steps)
    parts = [
        f"@numbers = dso_local global [{max(tunable_count, 1)} x i32] zeroinitializer",
        templates.SMALL_ANGLE.format(**module.types),
        matmul.definitions(module.types),
        *module.definitions,
        templates.KERNEL.format(enter=flush.enter, leave=flush.leave, body=body, **module.types),
    ]
    return EmittedModule("\n".join(parts), schedule.scratch_slots + emitter.spill_slots)


class _ControlFlowEmitter:
    """Writes the entry point's body, and adds the functions that it calls to the module."""

    def __init__(self, module: Module, schedule: Schedule, noise_slots: int) -> None:
        self._module = module
        self._schedule = schedule
        self._noise_slots = noise_slots
        self._loop_count = 0
        self.spill_slots = 0

    def steps(self, steps: list[Step]) -> str:
        return "\n".join(
            self._loop(step) if isinstance(step, LoopStep) else self._piece(step) for step in steps
        )

    def _piece(self, piece: Piece) -> str:
        """Defines a function for the piece, and returns its call."""
        if not piece:
            return ""
        emitter = PieceEmitter(self._module, self._schedule, self._noise_slots, prefix="v")
        emitter.emit(piece)
        self.spill_slots = max(self.spill_slots, emitter.spill_slots)
        signature = f"@piece{len(self._module.definitions)}({templates.PIECE_PARAMETERS})"
        body = "\n".join(emitter.lines)
        self._module.definitions.append(
            f"define internal void {signature} noinline nounwind {{\n{body}\nret void\n}}"
        )
        return f"call void {signature}"

    def _loop(self, step: LoopStep) -> str:
        self._loop_count += 1
        label = f"loop{self._loop_count}"
        loop = step.loop
        fields = {"n": label, **self._module.types}
        if loop.guard is not None:
            load, guard = self._load_mask(loop.guard, label)
            body = self.steps(step.body)
            return templates.GUARDED.format(load=load, guard=guard, body=body, **fields)
        if loop.active is None:
            test = templates.COUNTED_TEST.format(**fields)
            mark_stuck = ""
        else:
            load, active = self._load_mask(loop.active, label)
            test = templates.WHILE_TEST.format(active=active, **fields)
            if load:
                test = f"{load}\n{test}"
            mark_stuck = templates.MARK_STUCK.format(active=active, **fields)
        body = self.steps(step.body)
        latch = self.steps(step.latch)
        return templates.LOOP.format(
            n=label, trips=loop.trips, body=body, latch=latch, test=test, mark_stuck=mark_stuck
        )

    def _load_mask(self, node: int, label: str) -> tuple[str, str]:
        """Returns the code that loads a loop's mask, and the mask's LLVM value."""
        emitter = PieceEmitter(self._module, self._schedule, self._noise_slots, f"{label}.v")
        value = emitter.value(node)
        return "\n".join(emitter.lines), value
