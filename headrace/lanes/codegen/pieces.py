"""Instruction selection: turns one piece of a schedule into straight-line LLVM IR."""

from headrace.lanes.codegen import matmul
from headrace.lanes.codegen.builder import Builder, Module, splat
from headrace.lanes.codegen.schedule import Schedule
from headrace.lanes.codegen.steps import Piece, StoreCarry, StoreOutput, StorePacked, operands
from headrace.lanes.ir.ops import OPS


class PieceEmitter:
    """Emits one basic block. It loads a value that was computed elsewhere on its first use."""

    def __init__(self, module: Module, schedule: Schedule, noise_slots: int, prefix: str) -> None:
        self._module = module
        self._graph = schedule.graph
        self._slots = schedule.slots
        self._first_spill_slot = schedule.scratch_slots
        self._noise_slots = noise_slots
        self._prefix = prefix
        self._builder = Builder(module, prefix)
        self._values: dict[int, str] = {}  # node -> its LLVM value
        self.spill_slots = 0  # the scratch that it uses beyond the schedule's

    @property
    def lines(self) -> list[str]:
        return self._builder.lines

    def emit(self, piece: Piece) -> None:
        graph = self._graph
        slots = self._slots
        if self._module.width == 16:
            nodes = {node for each in piece for node in (each, *operands(graph, each))}
            self._builder.open_windows(slots[node] for node in nodes if node in slots)
        self._load_swapped_carries(piece)
        for instruction in piece:
            if isinstance(instruction, StoreOutput):
                self._store(instruction.node, "%out", instruction.slot)
            elif isinstance(instruction, StoreCarry):
                self._store(instruction.node, "%scratch", slots[instruction.carry])
            elif isinstance(instruction, StorePacked):
                slot = slots[instruction.block] + instruction.offset
                self._store(instruction.node, "%scratch", slot)
            elif graph.ops[instruction] == "stack":
                node, counter = graph.args[instruction]
                self._store_at(node, self._uniform_address(instruction, 0, counter))
            elif instruction in graph.matmuls:
                self._call_matmul(instruction)
            else:
                self._values[instruction] = self._compute(instruction)
                if instruction in slots:
                    self._store(instruction, "%scratch", slots[instruction])

    def value(self, node: int) -> str:
        """A node's LLVM value, which is loaded if this block does not have it yet."""
        if node not in self._values:
            self._values[node] = self._fetch(node)
        return self._values[node]

    def _load_swapped_carries(self, piece: Piece) -> None:
        """Carries are updated in parallel, so one that feeds another is read before any store."""
        copies = [each for each in piece if isinstance(each, StoreCarry)]
        overwritten = {copy.carry for copy in copies}
        for copy in copies:
            if copy.node in overwritten:
                self.value(copy.node)

    def _compute(self, node: int) -> str:
        graph = self._graph
        op = graph.ops[node]
        if op == "load":
            return self._indexed_load(node)
        values = [self.value(arg) for arg in graph.args[node]]
        if op in ("last", "inside"):
            return values[0]
        name = f"%{self._prefix}{node}"
        result_type = self._builder.vector_type(graph.kinds[node])
        line = OPS[op].template.format(*values, r=name, T=result_type, **self._module.types)
        if op == "add" and any(map(self._is_masked, graph.args[node])):
            line = line.replace("fadd", "fadd nsz")  # which lets it be one masked instruction
        self._builder.lines.append(line)
        if op == "mul" and self._noise_slots:
            return self._add_noise(node, name)
        return name

    def _is_masked(self, node: int) -> bool:
        """Whether a node is `select(mask, x, 0)`."""
        graph = self._graph
        return graph.ops[node] == "select" and graph.constants.get(graph.args[node][2]) == 0

    def _add_noise(self, node: int, product: str) -> str:
        """Scales a product by 1 plus one of the relative errors that follow the inputs."""
        builder = self._builder
        slot = len(self._graph.inputs) + hash((node,)) % self._noise_slots
        error = builder.load(builder.slot_address("%in", slot), "f")
        name = f"{product}.noisy"
        fma = OPS["fma"].template
        builder.lines.append(fma.format(product, error, product, r=name, **self._module.types))
        return name

    def _call_matmul(self, node: int) -> None:
        """The loop reads its operands from scratch, so constants and inputs are spilled first."""
        shape = self._graph.matmuls[node]
        args = self._graph.args[node]
        without_slot = dict.fromkeys(arg for arg in args if arg not in self._slots)
        spilled = {arg: slot for slot, arg in enumerate(without_slot, self._first_spill_slot)}
        for arg, slot in spilled.items():
            self._store(arg, "%scratch", slot)
        self.spill_slots = max(self.spill_slots, len(spilled))
        slots = [spilled[arg] if arg in spilled else self._slots[arg] for arg in args]
        tables = matmul.operand_tables(shape, [4 * self._module.width * slot for slot in slots])
        addresses = [f"ptr {self._module.constant_array(table)}" for table in tables]
        result = self._builder.slot_address("%scratch", self._slots[node])
        self._builder.lines.append(matmul.call(shape, addresses, result))

    def _fetch(self, node: int) -> str:
        graph = self._graph
        builder = self._builder
        kind = graph.kinds[node]
        if node in graph.constants:
            return splat(kind, graph.constants[node])
        if node in graph.numbers:
            return builder.broadcast(builder.word_address("@numbers", graph.numbers[node]), kind)
        if node in graph.inputs:
            return builder.load(builder.slot_address("%in", graph.inputs[node]), kind)
        return builder.load(builder.slot_address("%scratch", self._slots[node]), kind)

    def _block_address(self, block: int, offset: int) -> str:
        """The address at an offset, which counts words in a table and slots in any other block."""
        graph = self._graph
        if block in graph.tables:
            table = self._module.constant_array(graph.tables[block])
            return self._builder.word_address(table, offset)
        if block == graph.frame:
            return self._builder.slot_address("%in", offset)
        return self._builder.slot_address("%scratch", self._slots[block] + offset)

    def _uniform_address(self, block: int, offset: int, index: int) -> str:
        """The address at `offset + index`, for an index that is the same in every lane."""
        builder = self._builder
        integers = builder.vector_type("i")
        element = "i32" if block in self._graph.tables else integers
        scalar_index = builder.append(f"extractelement {integers} {self.value(index)}, i64 0")
        start = self._block_address(block, offset)
        return "ptr " + builder.append(f"getelementptr {element}, {start}, i32 {scalar_index}")

    def _indexed_load(self, node: int) -> str:
        graph = self._graph
        builder = self._builder
        block, index = graph.args[node]
        kind = graph.kinds[node]
        offset = graph.load_offsets[node]
        is_table = block in graph.tables
        if graph.uniform[index]:
            load = builder.broadcast if is_table else builder.load
            return load(self._uniform_address(block, offset, index), kind)
        indices = self.value(index)
        word_offsets = indices if is_table else builder.own_lane_offsets(indices)
        return builder.gather(self._block_address(block, offset), word_offsets, kind)

    def _store(self, node: int, base: str, slot: int) -> None:
        self._store_at(node, self._builder.slot_address(base, slot))

    def _store_at(self, node: int, address: str) -> None:
        # LLVM may turn a select and a plain store into a masked store, which is slow on AMD.
        volatile = self._graph.ops[node] == "select"
        self._builder.store(self.value(node), self._graph.kinds[node], address, volatile)
