"""How each JAX primitive becomes nodes. A new one takes a rule and a line in its module's table."""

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
