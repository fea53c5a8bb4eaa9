"""How each JAX primitive becomes nodes. A new one takes a rule and a line in its module's table."""

from headrace.lanes.rules import control, elementwise, indexing, prng, reductions, shapes
from headrace.lanes.rules.site import Rule

RULES: dict[str, Rule] = {
    **shapes.RULES,
    **elementwise.RULES,
    **reductions.RULES,
    **indexing.RULES,
    **control.RULES,
    **prng.RULES,
}
