"""Wraps LLVM: describes the target CPU, assembles IR to object code, and links that code."""

import ctypes
import itertools
import platform
import threading
from dataclasses import dataclass
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from headrace.core.errors import UnsupportedOperation

_SIGNATURE = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4, *[ctypes.c_int64] * 3)
_LLVM_LOCK = threading.Lock()  # any thread may compile, and one at a time uses LLVM
_LIBRARY_NUMBERS = itertools.count()


@dataclass(frozen=True)
class Target:
    """A CPU to compile for, in LLVM's terms."""

    triple: str
    cpu: str
    features: str
    width: int  # 32-bit lanes in a vector

    @property
    def architecture(self) -> str:
        """The instruction set. Raises `UnsupportedOperation` unless it is x86_64 or aarch64."""
        name = self.triple.split("-")[0].replace("arm64", "aarch64")
        if name not in ("x86_64", "aarch64"):
            raise UnsupportedOperation(f"lanes cannot compile for {platform.machine()} CPUs")
        return name


@cache
def native_target() -> Target:
    """This machine's CPU, with the widest vectors that it has."""
    features = llvm.get_host_cpu_features()
    if features.get("avx512f"):
        width = 16
    elif features.get("avx"):
        width = 8
    else:
        width = 4
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features.flatten(), width)


def _target_machine(target: Target) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, reloc="pic", codemodel="small"
    )


def assemble(ir: str, target: Target) -> bytes:
    """Compiles LLVM IR to an object file."""
    with _LLVM_LOCK, llvm.create_context() as context, llvm.parse_assembly(ir, context) as module:
        machine = _target_machine(target)
        module.triple, module.data_layout = target.triple, str(machine.target_data)
        module.verify()
        # The graph is already simplified, and LLVM's optimiser finds nothing worth its time.
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.PipelineTuningOptions()))
        return machine.emit_object(module)


@cache
def _linker() -> llvm.LLJIT:
    """The process's JIT linker.

    It uses JITLink, which keeps code and constants in one block. In a large process, LLVM's older
    linker may put them over 2 GB apart, out of the code's reach, and then aborts.
    """
    return llvm.create_lljit_compiler(_target_machine(native_target()), use_jit_link=True)


def load(code: bytes, signature: Any = _SIGNATURE, numbers: bytes = b"") -> Any:
    """Links an object file, and returns its `kernel` function as the ctypes type `signature`.

    `numbers` are copied into the global of that name, of which each load has its own copy. A call
    of the function releases the GIL.
    """
    with _LLVM_LOCK:
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        if numbers:
            builder.export_symbol("numbers")
        name = f"kernel{next(_LIBRARY_NUMBERS)}"
        library = builder.export_symbol("kernel").link(_linker(), name)
    if numbers:
        ctypes.memmove(library["numbers"], numbers, len(numbers))
    function: Any = signature(library["kernel"])
    function.library = library  # owns the code's memory
    return function
