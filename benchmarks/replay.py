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
import peer
from measures import one_core, run_parts, spread

from headrace.replay_server.prioritised import PrioritisedShard
from headrace.replay_server.shard import Shard
from headrace.tools.bench import replay, synthetic_rows
from headrace.tools.bench.timing import calls_per_second

SIZES = {"width": synthetic_rows.LAYOUT.width, "capacity": 10**6, "chunk": 4096, "batch": 8192}
TURNS = 5

Side = Callable[[], dict[str, float]]  # one turn's rows a second, by kind of work


def peer_side(stack: ExitStack, name: str, script: str, **settings: object) -> Side:
    conversation = stack.enter_context(peer.running(name, script, SIZES | settings))
    answers = iter(conversation)
    next(answers)  # it is filled and warm

    def turn() -> dict[str, float]:
        conversation.go_on()
        return next(answers)

    return turn


def compare(sides: dict[str, Side]) -> None:
    """The first side is ours. A peer that has several ways to do a thing counts with its best."""
    rates: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in sides}
    for _, (name, side) in itertools.product(range(TURNS), sides.items()):
        for way, rate in side().items():
            rates[name][way].append(rate / 1e6)
    ours = next(iter(rates.values()))
    print("| Millions of rows a second |", " | ".join(f"{work} | Ratio" for work in ours), "|")
    print("| --- " * (1 + 2 * len(ours)) + "|")
    for name, ways in rates.items():
        cells = []
        for work, own in ours.items():
            tried = (turns for way, turns in ways.items() if way.startswith(work))
            if best := max(tried, key=statistics.median, default=None):
                ratio = statistics.median(own) / statistics.median(best)
                cells.append(f"{spread(best, '.3g')} | {ratio:.3g}")
            else:
                cells.append("- | -")
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


def shard_side(seconds: float) -> Side:
    width, capacity, chunk, batch = SIZES.values()
    rng, rows, numbers = np.random.default_rng(0), synthetic_rows.rows(chunk), itertools.count()
    uniform, ranked = Shard(0, capacity, width, rng), PrioritisedShard(0, capacity, width, rng, 0.6)
    for shard, _ in itertools.product((uniform, ranked), range(capacity // chunk + 1)):
        shard.insert(next(numbers), rows)
    priorities = rng.random(batch, np.float32)

    def prioritised() -> None:
        block = ranked.sample(batch)
        _ = (capacity * block.probabilities) ** -0.5  # cpprb gives importance weights too
        ranked.set_priorities(block.ids, block.generations, priorities, 1.0)

    return lambda: {
        "insert": chunk * calls_per_second(lambda: uniform.insert(next(numbers), rows), seconds),
        "sample": batch * calls_per_second(lambda: uniform.sample(batch), seconds),
        "prioritised": batch * calls_per_second(prioritised, seconds),
    }


def buffers(seconds: float = 0.5) -> None:
    with one_core(), ExitStack() as stack:
        sides = {"Headrace": shard_side(seconds)}
        for name in ("cpprb", "flashbax", "sb3"):
            sides[name] = peer_side(stack, name, "buffers.py", library=name, seconds=seconds)
        compare(sides)


def reverb(seconds: float = 1.5) -> None:
    s = replace(replay.SETTINGS, envs_per_actor=SIZES["chunk"] // 16)
    with ExitStack() as stack:
        theirs = peer_side(stack, "reverb", "reverb_replay.py", seconds=seconds)
        filled = stack.enter_context(replay.shards_on_ray(s))

        def ours() -> dict[str, float]:
            return {
                "insert": filled.insert_rate(s, seconds),
                "sample": filled.sample_rate(s, seconds),
            }

        compare({"Headrace": ours, "Reverb": theirs})


def sizes(seconds: float = 0.6) -> None:
    most, rows = replay.SETTINGS, defaultdict(list)
    for shards in (1, 2, 4):
        with replay.shards_on_ray(most, shards) as filled:
            for size in (1024, 4096, 16_384):
                s = replace(most, envs_per_actor=size // most.chunk_steps)
                turns = [filled.insert_rate(s, seconds) / 1e6 for _ in range(3)]
                rows[f"Insert, chunks of {size:,}"].append(spread(turns, ".1f"))
            for size in (4096, 16_384, 65_536):
                s = replace(most, batch_size=size, updates_per_call=1)
                turns = [filled.sample_rate(s, seconds) / 1e6 for _ in range(3)]
                rows[f"Sample, blocks of {size:,}"].append(spread(turns, ".1f"))
    print("| Millions of rows a second | 1 shard | 2 shards | 4 shards |\n" + "| --- " * 4 + "|")
    for name, cells in rows.items():
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    run_parts(buffers, reverb, sizes)
