"""From a schedule to LLVM IR on vectors.

The kernel is `void kernel(in, out, stuck, scratch, groups, in_stride, out_stride)`. A group is
`width` calls of the function; its frame is a run of slots, each one vector of 32-bit words, and the
strides count slots. `stuck` gets a vector a group, set in lanes that reached a `while`'s trip cap.
"""

import struct

from headrace.lanes import matmul
from headrace.lanes.graph import Graph
from headrace.lanes.machine import Target
from headrace.lanes.ops import OPS
from headrace.lanes.schedule import Assign, Output, Piece, Repeat, Schedule

_FRAME = "ptr noalias %in, ptr noalias %out, ptr noalias %scratch"

# The polynomials' own reduction loses digits on huge angles, so those take the C library's.
_SMALL_ANGLE = """
define internal {F} @small_angle({F} %x) alwaysinline nounwind {{
  %size = call {F} @llvm.fabs.{f}({F} %x)
  %huge = fcmp oge {F} %size, splat (float 8192.0)
  %any = call i1 @llvm.vector.reduce.or.{b}({B} %huge)
  br i1 %any, label %rare, label %usual, !prof !{{!"branch_weights", i32 1, i32 100000}}
rare:
  %wrapped = call {F} @wrap_angle({F} %x)
  %mixed = select {B} %huge, {F} %wrapped, {F} %x
  ret {F} %mixed
usual:
  ret {F} %x
}}
define internal {F} @wrap_angle({F} %x) noinline cold nounwind {{
  %sin = call {F} @llvm.sin.{f}({F} %x)
  %cos = call {F} @llvm.cos.{f}({F} %x)
  %angle = call {F} @llvm.atan2.{f}({F} %sin, {F} %cos)
  ret {F} %angle
}}
"""

# Denormals are flushed to zero, as in XLA: the lines that set the mode, and those that restore it.
_FLUSH = {
    "x86_64": (
        """%mode = alloca i32
        call void @llvm.x86.sse.stmxcsr(ptr %mode)
        %saved = load i32, ptr %mode
        %flushing = or i32 %saved, 32832
        store i32 %flushing, ptr %mode
        call void @llvm.x86.sse.ldmxcsr(ptr %mode)""",
        """store i32 %saved, ptr %mode
        call void @llvm.x86.sse.ldmxcsr(ptr %mode)""",
    ),
    "aarch64": (
        """%saved = call i64 @llvm.aarch64.get.fpcr()
        %flushing = or i64 %saved, 16777216
        call void @llvm.aarch64.set.fpcr(i64 %flushing)""",
        "call void @llvm.aarch64.set.fpcr(i64 %saved)",
    ),
}

_KERNEL = """
define void @kernel(ptr %ins, ptr %outs, ptr %stucks, ptr %scratch,
                    i64 %groups, i64 %in_stride, i64 %out_stride) nounwind {{
entry:
  {enter}
  br label %group
group:
  %g = phi i64 [0, %entry], [%g.next, %next]
  %in.at = mul i64 %g, %in_stride
  %out.at = mul i64 %g, %out_stride
  %in = getelementptr {I}, ptr %ins, i64 %in.at
  %out = getelementptr {I}, ptr %outs, i64 %out.at
  %stuck = getelementptr {I}, ptr %stucks, i64 %g
  {body}
  br label %next
next:
  %g.next = add i64 %g, 1
  %more = icmp ult i64 %g.next, %groups
  br i1 %more, label %group, label %exit
exit:
  {leave}
  ret void
}}
"""

_REPEAT = """
  br label %{n}.enter
{n}.enter:
  br label %{n}.body
{n}.body:
  %{n}.trip = phi i32 [1, %{n}.enter], [%{n}.next, %{n}.advance]
  {body}
  %{n}.allowed = icmp ult i32 %{n}.trip, {trips}
  {test}
  br i1 %{n}.again, label %{n}.advance, label %{n}.done
{n}.advance:
  {advance}
  %{n}.next = add i32 %{n}.trip, 1
  br label %{n}.body
{n}.done:
  {flag}
"""

_GUARDED = """
  {load}
  %{n}.any = call i1 @llvm.vector.reduce.or.{b}({B} {guard})
  br i1 %{n}.any, label %{n}.body, label %{n}.done
{n}.body:
  {body}
  br label %{n}.done
{n}.done:
"""

_WHILE_TEST = """
  %{n}.any = call i1 @llvm.vector.reduce.or.{b}({B} {active})
  %{n}.again = and i1 %{n}.any, %{n}.allowed
"""

_WHILE_FLAG = """
  %{n}.before = load {I}, ptr %stuck, align 4
  %{n}.after = select {B} {active}, {I} splat (i32 1), {I} %{n}.before
  store {I} %{n}.after, ptr %stuck, align 4
"""


def emit(graph: Graph, schedule: Schedule, target: Target) -> tuple[str, int]:
    """The IR, and the slots of scratch that it needs."""
    module = _Module(graph, schedule, target.width)
    enter, leave = _FLUSH[target.architecture]
    body = module.steps(schedule.steps)
    kernel = _KERNEL.format(enter=enter, leave=leave, body=body, **module.types)
    helpers = [_SMALL_ANGLE.format(**module.types), matmul.definition(module.types["F"])]
    return "\n".join([*helpers, *module.functions, kernel]), module.scratch_slots


class _Module:
    def __init__(self, graph: Graph, schedule: Schedule, width: int) -> None:
        self.graph, self.slots = graph, schedule.slots
        self.spare = self.scratch_slots = schedule.scratch_slots
        self.functions: list[str] = []
        self.types = {}
        for kind, element, suffix in (
            ("f", "float", "f32"),
            ("i", "i32", "i32"),
            ("b", "i1", "i1"),
        ):
            self.types[kind.upper()] = f"<{width} x {element}>"
            self.types[kind] = f"v{width}{suffix}"
        self._loops, self._width = 0, width

    def steps(self, steps: list[Piece | Repeat]) -> str:
        return "\n".join(
            self._repeat(step) if isinstance(step, Repeat) else self._piece(step) for step in steps
        )

    def table(self, slots: list[int]) -> str:
        name, cells = f"@table{len(self.functions)}", (f"i32 {4 * self._width * n}" for n in slots)
        self.functions.append(
            f"{name} = private constant [{len(slots)} x i32] [{', '.join(cells)}]"
        )
        return f"ptr {name}"

    def _piece(self, piece: Piece) -> str:
        block = _Block(self, "v")
        block.run(piece)
        name = f"@piece{len(self.functions)}({_FRAME})"
        lines = "\n".join(block.lines)
        self.functions.append(
            f"define internal void {name} noinline nounwind {{\n{lines}\nret void\n}}"
        )
        return f"call void {name}"

    def _repeat(self, repeat: Repeat) -> str:
        self._loops += 1
        n, loop = f"loop{self._loops}", repeat.loop
        block = _Block(self, f"{n}.v")
        if loop.guard is not None:
            guard, body = block.value(loop.guard), self.steps(repeat.body)
            load = "\n".join(block.lines)
            return _GUARDED.format(n=n, load=load, guard=guard, body=body, **self.types)
        test, flag = f"%{n}.again = and i1 %{n}.allowed, true", ""
        if loop.active is not None:
            names = {"n": n, "active": block.value(loop.active), **self.types}
            test = "\n".join([*block.lines, _WHILE_TEST.format(**names)])
            flag = _WHILE_FLAG.format(**names)
        body, advance = self.steps(repeat.body), self._piece(repeat.advance)
        return _REPEAT.format(
            n=n, trips=loop.trips, body=body, advance=advance, test=test, flag=flag
        )


class _Block:
    """Straight-line code that loads what it lacks on first use."""

    def __init__(self, module: _Module, prefix: str) -> None:
        self._module, self._graph, self._prefix = module, module.graph, prefix
        self._names: dict[int, str] = {}
        self.lines: list[str] = []

    def run(self, piece: Piece) -> None:
        graph, slots = self._graph, self._module.slots
        assigned = {item.carry for item in piece if isinstance(item, Assign)}
        for item in piece:  # carries that swap must be read before either is written
            if isinstance(item, Assign) and item.node in assigned:
                self.value(item.node)
        for item in piece:
            if isinstance(item, Output):
                self._store(item.node, "%out", item.slot)
            elif isinstance(item, Assign):
                self._store(item.node, "%scratch", slots[item.carry])
            elif item in graph.products:
                self._multiply(item)
            else:
                self._names[item] = self._compute(item)
                if item in slots:
                    self._store(item, "%scratch", slots[item])

    def _compute(self, node: int) -> str:
        graph, name = self._graph, f"%{self._prefix}{node}"
        operands = [self.value(arg) for arg in graph.args[node]]
        if graph.ops[node] in ("last", "inside"):
            return operands[0]
        types = {"r": name, "T": self._type(graph.kinds[node]), **self._module.types}
        self.lines.append(OPS[graph.ops[node]].ir.format(*operands, **types))
        return name

    def _multiply(self, node: int) -> None:
        module, product, operands = self._module, self._graph.products[node], self._graph.args[node]
        elsewhere = dict.fromkeys(n for n in operands if n not in module.slots)  # constants, inputs
        parked = {operand: module.spare + n for n, operand in enumerate(elsewhere)}
        for operand, slot in parked.items():
            self._store(operand, "%scratch", slot)
        module.scratch_slots = max(module.scratch_slots, module.spare + len(parked))
        slots = [parked[n] if n in parked else module.slots[n] for n in operands]
        tables = [module.table(side) for side in product.in_order(slots)]
        result = self._address("%scratch", module.slots[node])
        sizes = [f"i64 {size}" for size in (*product.tiles, product.inner)]
        self.lines.append(
            f"call void @matmul(ptr %scratch, {', '.join([*tables, result, *sizes])})"
        )

    def value(self, node: int) -> str:
        if node not in self._names:
            known = node in self._graph.values
            self._names[node] = self._constant(node) if known else self._load(node)
        return self._names[node]

    def _type(self, kind: str) -> str:
        return self._module.types[kind.upper()]

    def _constant(self, node: int) -> str:
        value, kind = self._graph.values[node], self._graph.kinds[node]
        if kind == "f":
            return f"splat (float 0x{struct.pack('>d', value).hex()})"
        return f"splat ({'i32' if kind == 'i' else 'i1'} {int(value)})"

    def _write(self, instruction: str) -> str:
        name = f"%{self._prefix}.{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def _address(self, base: str, slot: int) -> str:
        pointer = self._write(f"getelementptr {self._type('i')}, ptr {base}, i64 {slot}")
        return f"ptr {pointer}"

    # In memory a boolean is a word of all ones or all zeros, which is what vector compares give.

    def _load(self, node: int) -> str:
        kind, inputs = self._graph.kinds[node], self._graph.inputs
        place = ("%in", inputs[node]) if node in inputs else ("%scratch", self._module.slots[node])
        stored = self._type("i" if kind == "b" else kind)
        name = self._write(f"load {stored}, {self._address(*place)}, align 4")
        return self._write(f"icmp slt {stored} {name}, zeroinitializer") if kind == "b" else name

    def _store(self, node: int, base: str, slot: int) -> None:
        kind, name = self._graph.kinds[node], self.value(node)
        if kind == "b":
            kind, name = "i", self._write(f"sext {self._type('b')} {name} to {self._type('i')}")
        # Else LLVM may turn a select and its store into a masked store, which is slow on AMD.
        store = "store volatile" if self._graph.ops[node] == "select" else "store"
        self.lines.append(
            f"{store} {self._type(kind)} {name}, {self._address(base, slot)}, align 4"
        )
