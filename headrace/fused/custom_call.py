"""Makes a pass into an operation that XLA can call, through its foreign function interface.

The structs are those of `xla/ffi/api/c_api.h`, which jaxlib ships.
"""

from collections.abc import Callable, Sequence

import jax
import numpy as np
from jax import Array

from headrace.fused import threads
from headrace.fused.passes import Pass
from headrace.lanes import machine

_HANDLER = """
%List = type {{i64, ptr, i64, ptr, ptr}}  ; XLA_FFI_Args and XLA_FFI_Rets
%CallFrame = type {{i64, ptr, ptr, ptr, i32, %List, %List}}
%Buffer = type {{i64, ptr, i32, ptr}}
%Extension = type {{i64, i32, ptr, ptr}}  ; XLA_FFI_Metadata_Extension
%Metadata = type {{i64, {{i64, ptr, i32, i32}}, i32}}

define ptr @kernel(ptr %frame) nounwind {{
entry:
  %buffers = alloca ptr, i64 {count}
  %extension.at = getelementptr %CallFrame, ptr %frame, i32 0, i32 1
  %extension = load ptr, ptr %extension.at
  %is_plain = icmp eq ptr %extension, null
  br i1 %is_plain, label %execute, label %extended
extended:
  %type.at = getelementptr %Extension, ptr %extension, i32 0, i32 1
  %type = load i32, ptr %type.at
  %wants_metadata = icmp eq i32 %type, 1
  br i1 %wants_metadata, label %describe, label %execute
describe:
  %metadata.at = getelementptr %Extension, ptr %extension, i32 0, i32 3
  %metadata = load ptr, ptr %metadata.at
  %version = getelementptr %Metadata, ptr %metadata, i32 0, i32 1
  store {{i64, ptr, i32, i32}} {{i64 24, ptr null, i32 0, i32 3}}, ptr %version
  %traits = getelementptr %Metadata, ptr %metadata, i32 0, i32 2
  store i32 0, ptr %traits
  ret ptr null
execute:
  %inputs.at = getelementptr %CallFrame, ptr %frame, i32 0, i32 5, i32 4
  %outputs.at = getelementptr %CallFrame, ptr %frame, i32 0, i32 6, i32 4
  %inputs = load ptr, ptr %inputs.at
  %outputs = load ptr, ptr %outputs.at
  {gather}
  {run}
  ret ptr null
}}
"""

_GATHER = """
  %cell{n} = getelementptr ptr, ptr %{side}, i64 {index}
  %buffer{n} = load ptr, ptr %cell{n}
  %data{n}.at = getelementptr %Buffer, ptr %buffer{n}, i32 0, i32 3
  %data{n} = load ptr, ptr %data{n}.at
  %slot{n} = getelementptr ptr, ptr %buffers, i64 {n}
  store ptr %data{n}, ptr %slot{n}
"""

_handlers: list[object] = []  # XLA may call one until the process ends


def register(name: str, code: Pass) -> Callable[..., Sequence[Array]]:
    """Compiles the pass, and returns it as a JAX function. XLA's cache knows it by `name`."""
    places = [("inputs", index) for index in range(code.input_count)]
    places += [("outputs", index) for index in range(len(code.outputs))]
    gather = [_GATHER.format(n=n, side=side, index=index) for n, (side, index) in enumerate(places)]
    run = threads.pool().call("@piece", "%buffers", code.shape.pieces)
    ir = code.definition() + _HANDLER.format(count=len(places), gather="".join(gather), run=run)
    handler = machine.load(machine.assemble(ir, machine.native_target()))
    _handlers.append(handler)
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), platform="cpu")
    outputs = [jax.ShapeDtypeStruct(shape, np.float32) for shape in code.outputs]
    return jax.ffi.ffi_call(name, outputs, vmap_method="sequential")
