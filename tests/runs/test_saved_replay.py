"""Saving the rows of replay, and reading them back into any number of shards."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.core.messages import Piece
from headrace.core.roles import shard_capacity
from headrace.replay_server.shard import Shard
from headrace.runs.replay import SavedReplay


def open_saved(run, capacity, shards, writer=0):
    return SavedReplay(Path(run), capacity, shards, writer, lambda: None)


def make_shards(capacity, count):
    return [Shard(n, shard_capacity(capacity, count, n), 1, None) for n in range(count)]


def held(shards):
    """The first number of every row in the shards, sorted."""
    pieces = [shard.snapshot(0, 10**6)[0] for shard in shards]
    return sorted(x for piece in pieces for x in piece.rows[:, 0].tolist())


def add_new_rows(saved, index, shard, cursor):
    """Adds the shard's rows from `cursor` on in small pieces, and returns the next cursor."""
    while True:
        piece, next_cursor = shard.snapshot(cursor, 30)
        if len(piece.rows) == 0:
            return cursor
        saved.add(index, piece, 0)
        cursor = next_cursor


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
    rng = np.random.default_rng(seed)
    shards = make_shards(capacity, before)
    cursors = [0] * before
    count = 0
    with tempfile.TemporaryDirectory() as run:
        saved = open_saved(run, capacity, before)
        for _ in range(3):
            for _ in range(rng.integers(1, 30)):
                rows = np.arange(count, count + rng.integers(1, 10), dtype=np.float32)
                count += len(rows)
                shards[rng.integers(before)].insert(count, rows[:, None])
            for n, shard in enumerate(shards):
                cursors[n] = add_new_rows(saved, n, shard, cursors[n])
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
    saved = open_saved(tmp_path, 100, 1)
    damage = []
    for value in (1, 2):
        saved.add(0, Piece(np.full((10, 1), value, np.float32), np.full(10, 7.0)), 0)
    saved.commit()
    file = tmp_path / "resume/replay/0-1.safetensors"
    os.truncate(file, 50)
    [(_, piece)] = open_saved(tmp_path, 100, 1).read([0], lambda *facts: damage.append(facts))
    assert (piece.rows.sum(), piece.masses.sum(), damage) == (20, 70, [(file, 10)])


def test_a_writer_that_was_taken_for_dead_leaves_its_successors_pieces_alone(tmp_path):
    first = open_saved(tmp_path, 100, 1, writer=0)
    second = open_saved(tmp_path, 100, 1, writer=1)
    second.add(0, Piece(np.ones((10, 1), np.float32)), 0)
    second.commit()
    first.abandon()
    [(_, piece)] = open_saved(tmp_path, 100, 1, 2).read([0], pytest.fail)
    assert piece.rows.sum() == 10


def save_one_piece(run, value, writer):
    saved = open_saved(run, 100, 1, writer)
    saved.add(0, Piece(np.full((10, 1), value, np.float32)), 0)
    saved.commit()


def test_a_writer_whose_number_comes_again_overwrites_nothing(tmp_path):
    for value in (1, 2):
        save_one_piece(tmp_path, value, writer=2)
    pieces = open_saved(tmp_path, 100, 1).read([0], pytest.fail)
    assert [piece.rows.sum() for _, piece in pieces] == [10, 20]


def test_pieces_that_have_lost_their_manifests_stay_until_others_are_committed(tmp_path):
    save_one_piece(tmp_path, 1, writer=0)
    for file in tmp_path.glob("resume/replay/*.json"):
        file.unlink()
    saved = open_saved(tmp_path, 100, 1, writer=1)
    saved.abandon()
    assert saved.has_lost_manifest
    assert (tmp_path / "resume/replay/0-1.safetensors").exists()
