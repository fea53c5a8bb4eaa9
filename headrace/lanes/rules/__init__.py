"""Internal: the lowering rule of each JAX primitive, by the primitive's name.

A rule turns arrays of nodes into arrays of nodes (see `context`). To add a primitive, write its
rule in the module of its family, and add it to that module's `RULES`.
"""

from headrace.lanes.rules import (
    bits,
    control,
    distributions,
    elementwise,
    indexing,
    prng,
    reductions,
    shapes,
    sorting,
    tracing,
    windows,
)
from headrace.lanes.rules.algebra import linalg, products, qr
from headrace.lanes.rules.context import Rule

RULES: dict[str, Rule] = {
    **shapes.RULES,
    **elementwise.RULES,
    **bits.RULES,
    **reductions.RULES,
    **products.RULES,
    **windows.RULES,
    **indexing.RULES,
    **sorting.RULES,
    **linalg.RULES,
    **qr.RULES,
    **tracing.RULES,
    **control.RULES,
    **prng.RULES,
    **distributions.RULES,
}
