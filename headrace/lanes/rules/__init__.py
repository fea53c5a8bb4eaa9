"""How each JAX primitive becomes nodes. A new one takes a rule and a line in its module's table."""

from headrace.lanes.rules import (
    control,
    elementwise,
    indexing,
    linalg,
    prng,
    reductions,
    shapes,
    sorting,
)
from headrace.lanes.rules.site import Rule

RULES: dict[str, Rule] = {
    **shapes.RULES,
    **elementwise.RULES,
    **reductions.RULES,
    **indexing.RULES,
    **sorting.RULES,
    **linalg.RULES,
    **control.RULES,
    **prng.RULES,
}
