"""A peer's side of taking turns: for each line on stdin, it times all its operations."""

import json
import sys
import time


def serve(operations, seconds):
    """Prints each operation's rate in each turn. An operation returns how many rows it moved."""
    for _ in range(2):  # a second call may compile again
        for operation in operations.values():
            operation()
    print("{}", flush=True)
    for _ in sys.stdin:
        rates = {name: rows_per_second(each, seconds) for name, each in operations.items()}
        print(json.dumps(rates), flush=True)


def rows_per_second(operation, seconds):
    rows = 0
    start = time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        rows += operation()
    return rows / elapsed
