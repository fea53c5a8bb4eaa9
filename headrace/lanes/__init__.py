"""Internal: compiles a JAX function to SIMD machine code, one call of it in each lane.

trace -> lower (graph, rules) -> schedule -> emit -> machine. See docs/lanes.md.
"""
