"""Internal: the back end, which schedules the scalar IR and emits LLVM IR. It needs no JAX."""
