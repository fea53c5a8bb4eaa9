"""Writes LLVM IR as text: a module's definitions, and vector loads and stores.

An address is a typed operand such as "ptr %x". In memory a boolean is a word of all ones or all
zeros, which is what vector compares give.
"""

import struct
from collections import Counter
from collections.abc import Iterable

from headrace.lanes.frames import Words
from headrace.lanes.ir.ops import Kind

_WINDOW_SLOTS = 256  # what a one-byte displacement reaches on AVX-512
_MAX_WINDOWS = 9
_MIN_WINDOW_USES = 4


class Module:
    """The globals and functions of one LLVM module, whose vectors have `width` lanes."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.definitions: list[str] = []
        # What templates substitute: the vector types, and their suffixes in intrinsics' names.
        self.types = {
            "F": f"<{width} x float>",
            "I": f"<{width} x i32>",
            "B": f"<{width} x i1>",
            "f": f"v{width}f32",
            "i": f"v{width}i32",
            "b": f"v{width}i1",
        }
        self._constant_arrays: dict[bytes, str] = {}

    def constant_array(self, words: Words) -> str:
        """The name of a global that holds these words, which is defined on first use."""
        data = words.astype("<i4").tobytes()
        if data not in self._constant_arrays:
            name = f"@words{len(self._constant_arrays)}"
            self._constant_arrays[data] = name
            text = "\\" + data.hex("\\")
            self.definitions.append(
                f'{name} = private constant [{len(data)} x i8] c"{text}", align 64'
            )
        return self._constant_arrays[data]


def splat(kind: Kind, value: float) -> str:
    """A constant, in every lane."""
    if kind == "f":
        return f"splat (float 0x{struct.pack('>d', value).hex()})"
    element = "i32" if kind == "i" else "i1"
    return f"splat ({element} {int(value)})"


class Builder:
    """Appends instructions to one basic block. The names of its values start with `prefix`."""

    def __init__(self, module: Module, prefix: str) -> None:
        self._module = module
        self._prefix = prefix
        self._windows: dict[int, str] = {}  # a pointer to the middle of each, by its number
        self.lines: list[str] = []

    def append(self, instruction: str) -> str:
        """Appends an instruction, and returns the name of its result."""
        name = f"%{self._prefix}.{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def vector_type(self, kind: Kind) -> str:
        return self._module.types[kind.upper()]

    def open_windows(self, used_slots: Iterable[int]) -> None:
        """Gives a base register to each of the most used windows of scratch.

        AVX-512 reaches 128 vectors on either side of a register with a displacement of one byte
        instead of four, and a large kernel runs only as fast as its code can be fetched.
        """
        uses = Counter(slot // _WINDOW_SLOTS for slot in used_slots)
        busiest = sorted(uses, key=lambda window: (-uses[window], window))[:_MAX_WINDOWS]
        middles = {
            window: self.slot_address("%scratch", window * _WINDOW_SLOTS + _WINDOW_SLOTS // 2)
            for window in busiest
            if uses[window] >= _MIN_WINDOW_USES
        }
        for window, middle in middles.items():
            # Without the empty assembly, LLVM would fold the pointer back into each offset.
            self._windows[window] = self.append(f'call ptr asm "", "=r,0"({middle}) memory(none)')

    def slot_address(self, base: str, slot: int) -> str:
        """The address of a slot of "%in", "%out" or "%scratch"."""
        window = slot // _WINDOW_SLOTS
        if base == "%scratch" and window in self._windows:
            base = self._windows[window]
            slot = slot % _WINDOW_SLOTS - _WINDOW_SLOTS // 2
        return "ptr " + self.append(
            f"getelementptr {self.vector_type('i')}, ptr {base}, i64 {slot}"
        )

    def word_address(self, array: str, index: int) -> str:
        """The address of a word of a global array."""
        return "ptr " + self.append(f"getelementptr i32, ptr {array}, i64 {index}")

    def load(self, address: str, kind: Kind) -> str:
        """Loads a slot."""
        loaded = self.append(f"load {self._stored_type(kind)}, {address}, align 4")
        return self._from_stored(loaded, kind)

    def broadcast(self, address: str, kind: Kind) -> str:
        """Loads one word into every lane."""
        vector = self._stored_type(kind)
        element = "float" if kind == "f" else "i32"
        word = self.append(f"load {element}, {address}, align 4")
        first = self.append(f"insertelement {vector} poison, {element} {word}, i64 0")
        mask = f"{self.vector_type('i')} zeroinitializer"
        spread = self.append(f"shufflevector {vector} {first}, {vector} poison, {mask}")
        return self._from_stored(spread, kind)

    def own_lane_offsets(self, slots: str) -> str:
        """Turns each lane's slot number into the offset, in words, of its own lane of that slot."""
        integers = self.vector_type("i")
        width = self._module.width
        lanes = ", ".join(f"i32 {lane}" for lane in range(width))
        starts = self.append(f"mul {integers} {slots}, splat (i32 {width})")
        return self.append(f"add {integers} {starts}, <{lanes}>")

    def gather(self, address: str, offsets: str, kind: Kind) -> str:
        """Loads each lane's word from its own offset, which counts words."""
        width = self._module.width
        vector = self._stored_type(kind)
        suffix = self._module.types["f" if kind == "f" else "i"]
        pointers = self.append(f"getelementptr i32, {address}, {self.vector_type('i')} {offsets}")
        gathered = self.append(
            f"call {vector} @llvm.masked.gather.{suffix}.v{width}p0(<{width} x ptr> align 4 "
            f"{pointers}, {self.vector_type('b')} splat (i1 true), {vector} poison)"
        )
        return self._from_stored(gathered, kind)

    def store(self, value: str, kind: Kind, address: str, volatile: bool) -> None:
        if kind == "b":
            value = self.append(f"sext {self.vector_type('b')} {value} to {self.vector_type('i')}")
        store = "store volatile" if volatile else "store"
        self.lines.append(f"{store} {self._stored_type(kind)} {value}, {address}, align 4")

    def _stored_type(self, kind: Kind) -> str:
        return self._module.types["F" if kind == "f" else "I"]

    def _from_stored(self, loaded: str, kind: Kind) -> str:
        if kind != "b":
            return loaded
        return self.append(f"icmp slt {self.vector_type('i')} {loaded}, zeroinitializer")
