"""How fast one learner's mirror can be fed, and what each chunk costs, with 16 to 256 actors.

python benchmarks/many_actors.py [rows] [control]

The learner, its ledger and the shards are real, and on Ray. The actors are stand-ins that send
ready-made chunks. The learner has the GPU preset's policy, and trains on a token batch after every
few chunks, so that new weights keep going out and the updates cost almost nothing.
"""

import sys
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import psutil

from common.stand_ins import HOST_TITLE, fed_learner
from common.tables import figure, print_header, print_row
from headrace.config import loader
from headrace.core.peers import Peers
from headrace.core.roles import LEARNER
from headrace.core.specs import transition_layout
from headrace.core.status import Totals
from headrace.envs.api import EngineKind
from headrace.envs.engines.engine import Engine
from headrace.launch.plan import EnvInfo, Plan
from headrace.launch.prepare.resources import sizing
from headrace.policies.spaces import EnvSpec
from headrace.system import machine
from headrace.tools.bench import synthetic_rows

GO1 = "playground:Go1JoystickFlatTerrain"
SPECS = {
    "ant": synthetic_rows.SPEC,
    GO1: EnvSpec({"state": (48,), "privileged_state": (123,)}, False, 12, "mjx", 0.02),
}
ACTORS = (16, 64, 256)
CHUNKS_PER_BLOCK = 4
REPLAY_ROWS = 2 * 10**6
SECONDS = 10
# By the start of a process's title. Any other process is one of Ray's own.
PROCESSES = {
    "ray::headrace-learner": "learner",
    "ray::headrace-shard": "shards",
    f"ray::{HOST_TITLE}": "actors",
}
COSTS = (*PROCESSES.values(), "Ray")


def make_plan(env: str, actors: int, chunk_rows: int) -> Plan:
    """Sized by the product, for a machine with a core for each actor."""
    token = {"batch_size": 8, "updates_per_call": 1, "critic_layers": (8,), "critic_atoms": 1}
    given = {"env": env, "preset": "gpu", "actors": actors, "device_replay": "on", **token}
    settings = loader.resolve(given | {"replay_capacity": REPLAY_ROWS, "warmup_steps": 1})
    settings = replace(settings, envs_per_actor=chunk_rows, chunk_steps=1, n_step=1)
    ratio = settings.block_samples / (CHUNKS_PER_BLOCK * settings.chunk_rows)
    settings = replace(settings, steps=None, samples_per_insert=ratio)
    spec = SPECS[env]
    env_info = EnvInfo(spec, transition_layout(spec), 0, 0, 1, 1, {}, False)
    placement = sizing.place(settings, env_info, machine.Machine(actors, sys.maxsize))
    placement = replace(placement, learner_threads=1)
    return Plan(settings, env_info, placement, Engine(EngineKind.GYMNASIUM), 0, 0, 0)


def cpu_seconds() -> Counter[str]:
    """The processor time that this program's processes have used, by kind."""
    seconds: Counter[str] = Counter()
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            title = " ".join(process.cmdline())
            kinds = (kind for start, kind in PROCESSES.items() if title.startswith(start))
            seconds[next(kinds, "Ray")] += sum(process.cpu_times()[:2])
    return seconds


def totals_after(peers: Peers, seconds: float) -> Totals:
    """Polls every role meanwhile, as a run's driver does."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for name in peers.names():
            peers.role(name).status()
        time.sleep(1)
    return peers.role(LEARNER).status().result().totals


def measure(env: str, actors: int, chunk_rows: int) -> None:
    """Prints one row. The learner samples only mirrored rows, so its samples count those."""
    plan = make_plan(env, actors, chunk_rows)
    settings = plan.settings
    with fed_learner(plan) as peers:
        # The first pass through replay's memory is slower.
        warm_up_rows = min(REPLAY_ROWS, 1000 * settings.chunk_rows)
        while (before := totals_after(peers, 1)).samples < warm_up_rows * settings.ratio:
            pass
        start = time.monotonic()
        cpu_before = cpu_seconds()
        after = totals_after(peers, SECONDS)
        seconds = time.monotonic() - start
        cpu = cpu_seconds() - cpu_before
    assert after.rows_lost == 0
    rows = (after.samples - before.samples) / settings.ratio
    chunks = rows / settings.chunk_rows
    print_row(
        "Go1" if env == GO1 else "Ant",
        figure(settings.chunk_rows),
        actors,
        plan.placement.shards,
        figure(round(rows / seconds, -3)),
        figure(rows * plan.env_info.layout.row_bytes / 1e6 / seconds),
        figure(chunks / seconds),
        *(f"{1000 * cpu[kind] / chunks:.2f}" for kind in COSTS),
    )


def rows() -> None:
    """Whole chunks. Those of many actors are smaller, so that all their leases fit in replay."""
    for chunk_rows in (4096, 8192, 16_384):
        measure("ant", ACTORS[0], chunk_rows)
    measure(GO1, ACTORS[0], chunk_rows=8192)
    for actors in ACTORS:
        measure(GO1, actors, chunk_rows=2048)


def control() -> None:
    """Chunks of almost no rows, which leave only the cost of leases, reports and weights."""
    for actors in ACTORS:
        measure(GO1, actors, chunk_rows=8)


if __name__ == "__main__":
    costs = (f"ms, {kind}" for kind in COSTS)
    print_header("Rows", "In a chunk", "Actors", "Shards", "Rows/s", "MB/s", "Chunks/s", *costs)
    parts = {part.__name__: part for part in (rows, control)}
    for word in sys.argv[1:] or parts:
        parts[word]()
