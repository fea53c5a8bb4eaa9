"""The timing loop of every benchmark. It imports only the standard library."""

import time
from collections.abc import Callable


def units_per_second(work: Callable[[], float], seconds: float, min_calls: int = 1) -> float:
    """Call `work` for about `seconds`, and give the rate of the units that it says it has done."""
    calls = 0
    units = 0.0
    start = time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds or calls < min_calls:
        units += work()
        calls += 1
    return units / elapsed


def calls_per_second(work: Callable[[], object], seconds: float = 1.0, min_calls: int = 1) -> float:
    """Call `work` for about `seconds`, and give the rate of the calls."""

    def one_call() -> int:
        work()
        return 1

    return units_per_second(one_call, seconds, min_calls)
