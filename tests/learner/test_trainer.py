"""The order in which the trainer publishes its blocks, when some of them are not finite."""

import time
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from headrace.learner.trainer import Trainer
from headrace.learner.updates import UpdateResult


class CountingUpdates:
    """Its weights list the blocks that trained them. A block has two updates."""

    def __init__(self, poisoned):
        self.checks_each_update = False
        self._poisoned = poisoned  # for each block, whether its first update is not finite
        self._trained = ()

    def check_each_update(self):
        self.checks_each_update = True

    def start(self, block, progress):
        is_sound = not self._poisoned[block]
        applied = np.array([is_sound, is_sound or self.checks_each_update])
        if applied.any():
            self._trained += (block,)
        return UpdateResult(self._trained, {}, None, applied, None)


@pytest.mark.parametrize("pipelined", [False, True])
def test_each_block_is_published_once_and_on_top_of_the_last(pipelined):
    for poisoned in product([False, True], repeat=4):
        published = weights_published(poisoned, pipelined)
        assert [weights[:-1] for weights in published] == [(), *published[:-1]], poisoned
        assert sorted(published[-1]) == [0, 1, 2, 3], poisoned


def weights_published(poisoned, pipelined):
    published = []
    blocks = (SimpleNamespace(device_batch=n, source=None) for n in range(len(poisoned)))
    prefetcher = SimpleNamespace(
        take=lambda seconds: next(blocks), after_start=lambda *_: None, stop=lambda: None
    )
    coordinator = SimpleNamespace(publish_block=lambda state, *_: published.append(state.params))
    updates = CountingUpdates(poisoned)
    trainer = Trainer(updates, prefetcher, coordinator, lambda: 0, pipelined, time.monotonic)
    for _ in poisoned:
        trainer.step()
    trainer.stop()
    return published
