"""Times a learner that draws from its mirror of replay while chunks stream into it."""

import time
from dataclasses import replace

from headrace.agents import make_agent
from headrace.config.settings import Settings
from headrace.core import seeds
from headrace.core.peers import LocalPeer, Peers
from headrace.core.roles import ACTOR, LEARNER, SHARD
from headrace.data_mode import data_mode
from headrace.learner.learner import Learner
from headrace.learner.mirror import Mirror
from headrace.learner.updates import Updates
from headrace.system.loop import Loop
from headrace.tools.bench import synthetic_rows
from headrace.tools.bench.stand_in import StandInActor

_ACTOR = f"{ACTOR}-0"
_SETTLING_SECONDS = 1.0


class StreamingLearner:
    """A real learner on these `updates` and filled shards, with a stand-in actor on a thread."""

    def __init__(self, settings: Settings, updates: Updates, shards: Peers, ratio: float) -> None:
        settings = replace(settings, samples_per_insert=ratio)
        rng = seeds.stream(settings.seed, 0, LEARNER)
        names = shards.names(SHARD)
        peers = Peers({name: shards.shard(name).peer for name in names})
        width = synthetic_rows.LAYOUT.width
        rows = settings.replay_capacity
        self._mirror = Mirror(settings, width, rows, len(names), updates.mesh, seeds.keys(rng))
        incarnation = time.monotonic_ns()  # a shard drops a chunk whose lease it has seen
        ledger, reader = data_mode(settings).ledger_and_reader(
            incarnation, settings.steps, peers, len(names), rng
        )
        agent = make_agent(settings, synthetic_rows.SPEC)
        self.learner = Learner(
            settings, agent, updates, ledger, reader, peers, time.time(), mirror=self._mirror
        )
        actor = StandInActor(_ACTOR, peers, synthetic_rows.rows(settings.chunk_rows))
        peers.link(LEARNER, LocalPeer(self.learner))
        peers.link(_ACTOR, LocalPeer(actor))
        for name in names:
            status = shards.shard(name).status().result()
            self.learner.add_shard(name, getattr(status, "stats", None))
        self.learner.add_actor(_ACTOR)
        self._actor_loop = Loop(actor.step, _ACTOR)
        self._actor_loop.start()
        self.train_one_block()  # this fills the mirror

    def train_one_block(self) -> None:
        goal = self.learner.work_count + 1
        while self.learner.work_count < goal:
            self._actor_loop.raise_if_failed()
            self._actor_loop.wake()
            self.learner.step()

    def traffic(self) -> tuple[int, int]:
        """The bytes sent to the mirror and the env steps so far, once no chunk is on its way."""
        self._actor_loop.wake()
        time.sleep(_SETTLING_SECONDS)
        return self._mirror.bytes_put, self.learner.status().totals.env_steps

    def close(self) -> None:
        self._actor_loop.stop()
        self.learner.finish()
        self.learner.step()
