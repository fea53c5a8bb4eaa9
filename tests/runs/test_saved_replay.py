import os
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.core.messages import Piece
from headrace.replay_server.shard import Shard
from headrace.runs.replay import SavedReplay, shard_capacity


def open_saved(run, capacity, shards, writer=0):
    return SavedReplay(Path(run), capacity, shards, writer, lambda: None)


def make_shards(capacity, count):
    return [Shard(n, shard_capacity(capacity, count, n), 1, None) for n in range(count)]


def held(shards):
    return sorted(x for shard in shards for x in shard.snapshot(0, 10**6)[0].rows[:, 0].tolist())


@settings(max_examples=25)
@given(
    capacity=st.integers(40, 200),
    before=st.integers(1, 4),
    after=st.integers(1, 4),
    seed=st.integers(0, 1000),
)
def test_any_number_of_shards_get_back_exactly_the_rows_that_were_held(
    capacity, before, after, seed
):
    rng, shards, cursors = np.random.default_rng(seed), make_shards(capacity, before), [0] * before
    with tempfile.TemporaryDirectory() as run:
        saved, count = open_saved(run, capacity, before), 0
        for _ in range(3):
            for _ in range(rng.integers(1, 30)):
                rows = np.arange(count, count := count + rng.integers(1, 10), dtype=np.float32)
                shards[rng.integers(before)].insert(count, rows[:, None])
            for n, shard in enumerate(shards):
                while len((taken := shard.snapshot(cursors[n], 30))[0].rows):
                    saved.add(n, taken[0], 0)
                    cursors[n] = taken[1]
            saved.commit()
        saved.add(0, Piece(np.float32([[-1]])), 0)  # never committed
        new = make_shards(capacity, after)
        for n, piece in open_saved(run, capacity, after, 1).read(range(after), pytest.fail):
            new[n].restore(piece)
        assert held(new) == held(shards)


def test_a_save_writes_only_new_rows_and_overwritten_ones_leave_the_disk(tmp_path):
    saved = open_saved(tmp_path, 25, 1)
    for _ in range(6):
        saved.add(0, Piece(np.zeros((10, 1), np.float32)), 0)
        saved.commit()
    files = sorted(path.stem for path in tmp_path.glob("resume/replay/*.safetensors"))
    assert files == ["0-4", "0-5", "0-6"]


def test_a_damaged_piece_costs_only_its_own_rows(tmp_path):
    saved, damage = open_saved(tmp_path, 100, 1), []
    for value in (1, 2):
        saved.add(0, Piece(np.full((10, 1), value, np.float32), np.full(10, 7.0)), 0)
    saved.commit()
    os.truncate(file := tmp_path / "resume/replay/0-1.safetensors", 50)
    [(_, piece)] = open_saved(tmp_path, 100, 1).read([0], lambda *facts: damage.append(facts))
    assert (piece.rows.sum(), piece.masses.sum(), damage) == (20, 70, [(file, 10)])


def test_a_writer_that_was_taken_for_dead_leaves_its_successors_pieces_alone(tmp_path):
    first, second = (open_saved(tmp_path, 100, 1, writer) for writer in (0, 1))
    second.add(0, Piece(np.ones((10, 1), np.float32)), 0)
    second.commit()
    first.abandon()
    [(_, piece)] = open_saved(tmp_path, 100, 1, 2).read([0], pytest.fail)
    assert piece.rows.sum() == 10
