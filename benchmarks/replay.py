"""Replay's rows a second: a shard beside other buffers, shards on Ray beside Reverb, and by size.

python benchmarks/replay.py [buffers] [reverb] [sizes]
"""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from common import peer
from common.arguments import run_parts
from common.processes import one_core
from common.tables import print_header, print_row, spread
from headrace.replay_server.prioritised import PrioritisedShard
from headrace.replay_server.shard import Shard
from headrace.tools.bench import synthetic_rows
from headrace.tools.bench.replay import SETTINGS, shards_on_ray
from headrace.tools.bench.timing import calls_per_second

WIDTH = synthetic_rows.LAYOUT.width
CAPACITY = 10**6
CHUNK_ROWS = 4096
BATCH_ROWS = 8192
TURNS = 5

# Takes one turn, and returns rows a second by operation. A peer that has several ways to do an
# operation reports each under a name that starts with the operation's, as "insert, plain".
Contender = Callable[[], dict[str, float]]


def start_peer(stack: ExitStack, name: str, script: str, **settings: object) -> Contender:
    sizes = {"width": WIDTH, "capacity": CAPACITY, "chunk": CHUNK_ROWS, "batch": BATCH_ROWS}
    connection = stack.enter_context(peer.running(name, script, sizes | settings))
    answers = iter(connection)
    next(answers)  # it is filled and warm

    def take_turn() -> dict[str, float]:
        connection.resume()
        return next(answers)

    return take_turn


def compare(contenders: dict[str, Contender]) -> None:
    """Prints each contender's best way to do each operation, beside the first contender's."""
    rates: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in contenders}
    for _ in range(TURNS):
        for name, take_turn in contenders.items():
            for way, rate in take_turn().items():
                rates[name][way].append(rate / 1e6)
    ours = next(iter(rates.values()))
    titles = []
    for operation in ours:
        titles += [operation, "Ratio"]
    print_header("Millions of rows a second", *titles)
    for name, ways in rates.items():
        cells = []
        for operation, our_rates in ours.items():
            tried = [turns for way, turns in ways.items() if way.startswith(operation)]
            if tried:
                best = max(tried, key=statistics.median)
                ratio = statistics.median(our_rates) / statistics.median(best)
                cells += [spread(best, ".3g"), f"{ratio:.3g}"]
            else:
                cells += ["-", "-"]
        print_row(name, *cells)


def shards_in_process(seconds: float) -> Contender:
    """A full uniform shard and a full prioritised one."""
    rng = np.random.default_rng(0)
    rows = synthetic_rows.rows(CHUNK_ROWS)
    chunk_ids = itertools.count()
    uniform = Shard(0, CAPACITY, WIDTH, rng)
    prioritised = PrioritisedShard(0, CAPACITY, WIDTH, rng, 0.6)
    for shard in (uniform, prioritised):
        for _ in range(CAPACITY // CHUNK_ROWS + 1):
            shard.insert(next(chunk_ids), rows)
    priorities = rng.random(BATCH_ROWS, np.float32)

    def insert() -> None:
        uniform.insert(next(chunk_ids), rows)

    def sample_and_update() -> None:
        block = prioritised.sample(BATCH_ROWS)
        _ = (CAPACITY * block.probabilities) ** -0.5  # cpprb gives importance weights too
        prioritised.set_priorities(block.ids, block.generations, priorities, 1.0)

    return lambda: {
        "insert": CHUNK_ROWS * calls_per_second(insert, seconds),
        "sample": BATCH_ROWS * calls_per_second(lambda: uniform.sample(BATCH_ROWS), seconds),
        "prioritised": BATCH_ROWS * calls_per_second(sample_and_update, seconds),
    }


def buffers(seconds: float = 0.5) -> None:
    """Compares a shard with other libraries' buffers, in process and on one core."""
    with one_core(), ExitStack() as stack:
        contenders = {"Headrace": shards_in_process(seconds)}
        for name in ("cpprb", "flashbax", "sb3"):
            contenders[name] = start_peer(stack, name, "buffers.py", library=name, seconds=seconds)
        compare(contenders)


def reverb(seconds: float = 1.5) -> None:
    """Compares a shard on Ray with a Reverb server."""
    settings = replace(SETTINGS, envs_per_actor=CHUNK_ROWS // SETTINGS.chunk_steps)
    with ExitStack() as stack:
        theirs = start_peer(stack, "reverb", "reverb_replay.py", seconds=seconds)
        shards = stack.enter_context(shards_on_ray(settings))

        def ours() -> dict[str, float]:
            return {
                "insert": shards.insert_rate(settings, seconds),
                "sample": shards.sample_rate(settings, seconds),
            }

        compare({"Headrace": ours, "Reverb": theirs})


def sizes(seconds: float = 0.6) -> None:
    """Prints the rates on Ray by the number of shards, and by the size of a chunk or block."""
    table = defaultdict(list)
    for count in (1, 2, 4):
        with shards_on_ray(SETTINGS, count) as shards:
            for size in (1024, 4096, 16_384):
                settings = replace(SETTINGS, envs_per_actor=size // SETTINGS.chunk_steps)
                turns = [shards.insert_rate(settings, seconds) / 1e6 for _ in range(3)]
                table[f"Insert, chunks of {size:,}"].append(spread(turns, ".1f"))
            for size in (4096, 16_384, 65_536):
                settings = replace(SETTINGS, batch_size=size, updates_per_call=1)
                turns = [shards.sample_rate(settings, seconds) / 1e6 for _ in range(3)]
                table[f"Sample, blocks of {size:,}"].append(spread(turns, ".1f"))
    print_header("Millions of rows a second", "1 shard", "2 shards", "4 shards")
    for name, cells in table.items():
        print_row(name, *cells)


if __name__ == "__main__":
    run_parts(buffers, reverb, sizes)
