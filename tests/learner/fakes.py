"""Stand-ins for the parts round the learner, and shorthands for its tests."""

import numpy as np

from headrace.core.messages import ChunkReport
from headrace.learner.updates import UpdateResult


class NoUpdates:
    """Stands in for `Updates`: every update succeeds at once, and changes nothing."""

    devices = ()
    idle_devices = 0
    checks_each_update = False

    def __init__(self, agent, layout, block_spec, devices, key, repeatable=False):
        self._block_updates = block_spec.block_updates

    def put(self, device_batch):
        return device_batch

    def start(self, device_batch, progress):
        applied = np.ones(self._block_updates, bool)
        return self.current()._replace(priorities=device_batch.weights, applied=applied)

    def current(self):
        return UpdateResult({}, {}, None, None, ({"weight": np.zeros(1)}, np.zeros(2)))

    def restore(self, arrays):
        pass


class Inbox:
    """Stands in for an actor, and keeps what it is sent."""

    def __init__(self):
        self.versions = []
        self.leases = []  # each with the version of the weights that it is to be collected with

    def grant(self, lease, weights):
        if weights is not None:
            self.versions.append(weights.version)
        self.leases.append((lease, self.versions[-1]))


def stored_chunk(actor, lease, steps, version=0, stats=None):
    """The report of a chunk that shard-0 has stored."""
    return ChunkReport(lease, actor, version, steps, 0, 0.0, 0, {}, "shard-0", steps, stats=stats)


def open_ledger(kind, settings, *actors):
    """A ledger of this class, with one empty shard and these actors."""
    ledger = kind(settings, 0, settings.steps)
    ledger.add_shard("shard-0", 0)
    for actor in actors:
        ledger.add_actor(actor)
    return ledger


def actor_names(count):
    return [f"actor-{n}" for n in range(count)]
