"""Internal: compiles a JAX function to SIMD machine code that runs one call of it in each lane.

`program.Program` drives the passes: trace to a jaxpr, lower to the scalar IR (`lowering`, `rules`,
`ir`), schedule and emit LLVM IR (`codegen`), and assemble (`machine`). See docs/lanes.md.
"""
