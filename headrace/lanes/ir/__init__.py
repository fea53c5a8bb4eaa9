"""Internal: the scalar IR, its simplifier and its maths library. It needs no JAX."""
