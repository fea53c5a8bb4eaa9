"""A peer's side of taking turns: each time that it is told to go on, it times all its work."""

import json
import sys
import time


def serve(work, seconds):
    """Each of `work` gives the rows that it has moved."""
    for move in [*work.values()] * 2:  # a second call may compile again
        move()
    print("{}", flush=True)
    for _ in sys.stdin:
        rates = {}
        for name, move in work.items():
            rows, start = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - start) < seconds:
                rows += move()
            rates[name] = rows / elapsed
        print(json.dumps(rates), flush=True)
