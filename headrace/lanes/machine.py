"""The CPU to compile for, and LLVM's part: IR to object code, object code to a callable."""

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
_LLVM = threading.Lock()
_LIBRARIES = itertools.count()


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str
    width: int  # 32-bit lanes in a vector

    @property
    def architecture(self) -> str:
        name = self.triple.split("-")[0].replace("arm64", "aarch64")
        if name not in ("x86_64", "aarch64"):
            raise UnsupportedOperation(f"lanes cannot compile for {platform.machine()} CPUs")
        return name


@cache
def host() -> Target:
    features = llvm.get_host_cpu_features()
    width = 16 if features.get("avx512f") else 8 if features.get("avx") else 4
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features.flatten(), width)


def _machine(target: Target) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, reloc="pic", codemodel="small"
    )


def assemble(ir: str, target: Target) -> bytes:
    with _LLVM, llvm.create_context() as context, llvm.parse_assembly(ir, context) as module:
        machine = _machine(target)
        module.triple, module.data_layout = target.triple, str(machine.target_data)
        module.verify()
        # The graph is already simplified, and LLVM's optimiser finds nothing worth its time.
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.PipelineTuningOptions()))
        return machine.emit_object(module)


@cache
def _linker() -> Any:
    """JITLink keeps code and constants in one block. LLVM's older linker may put them over 2 GB
    apart in a large process, out of the code's reach, and then aborts.
    """
    return llvm.create_lljit_compiler(_machine(host()), use_jit_link=True)


def load(code: bytes, signature: Any = _SIGNATURE, numbers: bytes = b"") -> Any:
    """The `kernel` function of an object file, as this ctypes type. It releases the GIL.

    `numbers` fill the global of that name, of which each load has its own.
    """
    with _LLVM:
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        if numbers:
            builder.export_symbol("numbers")
        library = builder.export_symbol("kernel").link(_linker(), f"kernel{next(_LIBRARIES)}")
    if numbers:
        ctypes.memmove(library["numbers"], numbers, len(numbers))
    function: Any = signature(library["kernel"])
    function.library = library  # owns the code's memory
    return function
