"""Internal: from the scalar IR to LLVM IR."""
