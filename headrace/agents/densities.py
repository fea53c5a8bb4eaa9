"""Log densities that both the actors' samplers and the learner's losses use. No JAX is needed."""

import math
from typing import Any


def normal_log_density(noise: Any, log_std: Any) -> Any:
    """The log density of a normal distribution at `mean + exp(log_std) * noise`, elementwise."""
    return -(noise**2 + math.log(2 * math.pi)) / 2 - log_std
