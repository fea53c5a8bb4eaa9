"""From a schedule to LLVM IR on vectors.

The kernel is `void kernel(in, out, stuck, scratch, groups, in_stride, out_stride)`. A group is
`width` calls of the function; its frame is a run of slots, each one vector of 32-bit words, and the
strides count slots. `stuck` gets a vector a group, set in lanes that reached a `while`'s trip cap.
The tunable numbers are the words of the global `numbers`, which whoever loads the code fills in.
"""

import struct
from collections import Counter

from headrace.lanes.codegen import matmul, templates
from headrace.lanes.codegen.schedule import Schedule
from headrace.lanes.codegen.steps import Assign, Output, Piece, Put, Repeat, Step, operands
from headrace.lanes.frames import Words
from headrace.lanes.ir.graph import Graph
from headrace.lanes.ir.ops import OPS
from headrace.lanes.machine import Target

_WINDOW_SLOTS = 256
_WINDOWS = 9
_LEAST_WINDOW_USES = 4


def emit(
    graph: Graph, schedule: Schedule, target: Target, numbers: int, noise_slots: int = 0
) -> tuple[str, int]:
    """The IR, and the slots of scratch that it needs.

    With `noise_slots`, that many floats follow the inputs. Each product is rounded by itself, and
    then moved by one of them, relatively.
    """
    module = _Module(graph, schedule, target.width, noise_slots)
    enter, leave = templates.FLUSH[target.architecture]
    body = module.steps(schedule.steps)
    kernel = templates.KERNEL.format(enter=enter, leave=leave, body=body, **module.types)
    helpers = [
        f"@numbers = dso_local global [{max(numbers, 1)} x i32] zeroinitializer",
        templates.SMALL_ANGLE.format(**module.types),
        matmul.definitions(module.types),
    ]
    return "\n".join([*helpers, *module.functions, kernel]), module.scratch_slots


class _Module:
    def __init__(self, graph: Graph, schedule: Schedule, width: int, noise_slots: int) -> None:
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
        self.width = width
        self.noise_slots = noise_slots
        self._loops = 0
        self._globals: dict[bytes, str] = {}

    def steps(self, steps: list[Step]) -> str:
        return "\n".join(
            self._repeat(step) if isinstance(step, Repeat) else self._piece(step) for step in steps
        )

    def constant_words(self, words: Words) -> str:
        """The name of a global that holds them."""
        data = words.astype("<i4").tobytes()
        if data not in self._globals:
            name = self._globals[data] = f"@words{len(self._globals)}"
            text = "\\" + data.hex("\\")
            self.functions.append(
                f'{name} = private constant [{len(data)} x i8] c"{text}", align 64'
            )
        return self._globals[data]

    def _piece(self, piece: Piece) -> str:
        if not piece:
            return ""
        block = _Block(self, "v")
        block.run(piece)
        name = f"@piece{len(self.functions)}({templates.FRAME})"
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
            return templates.GUARDED.format(n=n, load=load, guard=guard, body=body, **self.types)
        test, flag = f"%{n}.again = and i1 %{n}.allowed, true", ""
        if loop.active is not None:
            names = {"n": n, "active": block.value(loop.active), **self.types}
            test = "\n".join([*block.lines, templates.WHILE_TEST.format(**names)])
            flag = templates.WHILE_FLAG.format(**names)
        body, advance = self.steps(repeat.body), self.steps(repeat.advance)
        return templates.REPEAT.format(
            n=n, trips=loop.trips, body=body, advance=advance, test=test, flag=flag
        )


class _Block:
    """Straight-line code that loads what it lacks on first use."""

    def __init__(self, module: _Module, prefix: str) -> None:
        self._module, self._graph, self._prefix = module, module.graph, prefix
        self._names: dict[int, str] = {}
        self._windows: dict[int, str] = {}  # a pointer to the middle of each, by its number
        self.lines: list[str] = []

    def run(self, piece: Piece) -> None:
        graph, slots = self._graph, self._module.slots
        if self._module.width == 16:
            self._open_windows(piece)
        assigned = {item.carry for item in piece if isinstance(item, Assign)}
        for item in piece:  # carries that swap must be read before either is written
            if isinstance(item, Assign) and item.node in assigned:
                self.value(item.node)
        for item in piece:
            if isinstance(item, Output):
                self._store(item.node, "%out", item.slot)
            elif isinstance(item, Assign):
                self._store(item.node, "%scratch", slots[item.carry])
            elif isinstance(item, Put):
                self._store(item.node, "%scratch", slots[item.block] + item.place)
            elif graph.ops[item] == "stack":
                node, counter = graph.args[item]
                self._store_at(node, self._indexed(item, 0, counter))
            elif item in graph.products:
                self._multiply(item)
            else:
                self._names[item] = self._compute(item)
                if item in slots:
                    self._store(item, "%scratch", slots[item])

    def _open_windows(self, piece: Piece) -> None:
        """Gives a register to each stretch of scratch that the piece uses much.

        AVX-512 reaches 128 vectors either way of a register with one byte in place of four, and a
        large kernel runs only as fast as its code can be fetched.
        """
        slots = self._module.slots
        nodes = {node for item in piece for node in (item, *operands(self._graph, item))}
        uses = Counter(slots[node] // _WINDOW_SLOTS for node in nodes if node in slots)
        middles = {
            window: self._address("%scratch", window * _WINDOW_SLOTS + _WINDOW_SLOTS // 2)
            for window, count in sorted(uses.items(), key=lambda use: (-use[1], use[0]))[:_WINDOWS]
            if count >= _LEAST_WINDOW_USES
        }
        for window, middle in middles.items():
            # Without the empty assembly, LLVM would fold the pointer back into each offset.
            self._windows[window] = self._write(f'call ptr asm "", "=r,0"({middle}) memory(none)')

    def _compute(self, node: int) -> str:
        graph, name = self._graph, f"%{self._prefix}{node}"
        if graph.ops[node] == "load":
            return self._load_indexed(node)
        values = [self.value(arg) for arg in graph.args[node]]
        if graph.ops[node] in ("last", "inside"):
            return values[0]
        types = {"r": name, "T": self._type(graph.kinds[node]), **self._module.types}
        line = OPS[graph.ops[node]].ir.format(*values, **types)
        if graph.ops[node] == "add" and any(map(self._is_masked, graph.args[node])):
            line = line.replace("fadd", "fadd nsz")  # which lets it be one masked instruction
        self.lines.append(line)
        if graph.ops[node] == "mul" and self._module.noise_slots:
            return self._with_noise(node, name)
        return name

    def _with_noise(self, node: int, product: str) -> str:
        slot = len(self._graph.inputs) + hash((node,)) % self._module.noise_slots
        error = self._load_vector(self._address("%in", slot), "f")
        name = f"{product}.noisy"
        self.lines.append(
            OPS["fma"].ir.format(product, error, product, r=name, **self._module.types)
        )
        return name

    def _is_masked(self, node: int) -> bool:
        graph = self._graph
        return graph.ops[node] == "select" and graph.values.get(graph.args[node][2]) == 0

    def _multiply(self, node: int) -> None:
        module, product, nodes = self._module, self._graph.products[node], self._graph.args[node]
        elsewhere = dict.fromkeys(n for n in nodes if n not in module.slots)  # constants, inputs
        parked = {operand: module.spare + n for n, operand in enumerate(elsewhere)}
        for operand, slot in parked.items():
            self._store(operand, "%scratch", slot)
        module.scratch_slots = max(module.scratch_slots, module.spare + len(parked))
        offsets = [4 * module.width * parked.get(n, module.slots.get(n, 0)) for n in nodes]
        tables = [f"ptr {module.constant_words(table)}" for table in product.tables(offsets)]
        result = self._address("%scratch", module.slots[node])
        self.lines.append(product.call(tables, result))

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
        if base == "%scratch" and (window := slot // _WINDOW_SLOTS) in self._windows:
            base, slot = self._windows[window], slot % _WINDOW_SLOTS - _WINDOW_SLOTS // 2
        pointer = self._write(f"getelementptr {self._type('i')}, ptr {base}, i64 {slot}")
        return f"ptr {pointer}"

    # In memory a boolean is a word of all ones or all zeros, which is what vector compares give.

    def _load(self, node: int) -> str:
        graph, kind = self._graph, self._graph.kinds[node]
        if node in graph.numbers:
            word = self._write(f"getelementptr i32, ptr @numbers, i64 {graph.numbers[node]}")
            return self._broadcast(f"ptr {word}", kind)
        if node in graph.inputs:
            return self._load_vector(self._address("%in", graph.inputs[node]), kind)
        return self._load_vector(self._address("%scratch", self._module.slots[node]), kind)

    def _stored_type(self, kind: str) -> str:
        return self._type("i" if kind == "b" else kind)

    def _as_kind(self, loaded: str, kind: str) -> str:
        if kind != "b":
            return loaded
        return self._write(f"icmp slt {self._type('i')} {loaded}, zeroinitializer")

    def _load_vector(self, address: str, kind: str) -> str:
        return self._as_kind(
            self._write(f"load {self._stored_type(kind)}, {address}, align 4"), kind
        )

    def _broadcast(self, address: str, kind: str) -> str:
        """One word, in every lane."""
        vector, element = self._stored_type(kind), "float" if kind == "f" else "i32"
        word = self._write(f"load {element}, {address}, align 4")
        first = self._write(f"insertelement {vector} poison, {element} {word}, i64 0")
        spread = (
            f"shufflevector {vector} {first}, {vector} poison, {self._type('i')} zeroinitializer"
        )
        return self._as_kind(self._write(spread), kind)

    def _start(self, block: int, offset: int) -> str:
        """The address of a place in a block: a word of a table, or a slot of any other."""
        graph, module = self._graph, self._module
        if block in graph.tables:
            table = module.constant_words(graph.tables[block])
            return "ptr " + self._write(f"getelementptr i32, ptr {table}, i64 {offset}")
        if block == graph.frame:
            return self._address("%in", offset)
        return self._address("%scratch", module.slots[block] + offset)

    def _indexed(self, block: int, offset: int, index: int) -> str:
        """The address of place `offset + index`, for an index that is the same in every lane."""
        unit = "i32" if block in self._graph.tables else self._type("i")
        first = self._write(f"extractelement {self._type('i')} {self.value(index)}, i64 0")
        start = self._start(block, offset)
        return "ptr " + self._write(f"getelementptr {unit}, {start}, i32 {first}")

    def _load_indexed(self, node: int) -> str:
        graph, width = self._graph, self._module.width
        block, index = graph.args[node]
        kind, offset, is_table = graph.kinds[node], graph.offsets[node], block in graph.tables
        if graph.uniform[index]:
            load = self._broadcast if is_table else self._load_vector
            return load(self._indexed(block, offset, index), kind)
        integers, words = self._type("i"), self.value(index)
        if not is_table:
            lanes = ", ".join(f"i32 {lane}" for lane in range(width))
            slots = self._write(f"mul {integers} {words}, splat (i32 {width})")
            words = self._write(f"add {integers} {slots}, <{lanes}>")
        places = self._write(f"getelementptr i32, {self._start(block, offset)}, {integers} {words}")
        vector, suffix = self._stored_type(kind), self._module.types["f" if kind == "f" else "i"]
        gathered = self._write(
            f"call {vector} @llvm.masked.gather.{suffix}.v{width}p0(<{width} x ptr> align 4 "
            f"{places}, {self._type('b')} splat (i1 true), {vector} poison)"
        )
        return self._as_kind(gathered, kind)

    def _store(self, node: int, base: str, slot: int) -> None:
        self._store_at(node, self._address(base, slot))

    def _store_at(self, node: int, address: str) -> None:
        kind, name = self._graph.kinds[node], self.value(node)
        if kind == "b":
            name = self._write(f"sext {self._type('b')} {name} to {self._type('i')}")
        # Else LLVM may turn a select and its store into a masked store, which is slow on AMD.
        store = "store volatile" if self._graph.ops[node] == "select" else "store"
        self.lines.append(f"{store} {self._stored_type(kind)} {name}, {address}, align 4")
