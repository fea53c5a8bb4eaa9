"""Saving, keeping and loading checkpoints."""

import json
import os
import shutil
import sys

import numpy as np
import pytest

import headrace
from headrace.core.messages import NETWORKS, OPTIMISERS, Checkpoint
from headrace.runs import checkpoints
from headrace.runs.checkpoints import Checkpoints
from headrace.runs.manifest import read_manifest
from tests.saved import FIXTURES


@pytest.fixture(scope="module")
def policy():
    return headrace.load_policy(FIXTURES / "format-1")


def stored_entries(run):
    return json.loads((run / "checkpoints/manifest.json").read_text())["checkpoints"]


def checkpoint_files(run):
    root = run / "checkpoints"
    files = [file for file in root.glob("*/*") if file.name != "entry.json"]
    return {file.relative_to(root): file.read_bytes() for file in files}


def test_a_third_named_part_is_saved_and_loaded(tmp_path, policy):
    parts = {
        NETWORKS: {"kernel": np.ones((2, 3), np.float32)},
        OPTIMISERS: {"count": np.array(7)},
        "curriculum": {"difficulty": np.arange(6.0).reshape(2, 3).T},
    }
    Checkpoints(tmp_path).save(Checkpoint(policy, 100, 1, parts), None)
    assert (tmp_path / "checkpoints/100-1/curriculum.safetensors").exists()
    np.testing.assert_equal(checkpoints.load(tmp_path, whole=True).parts, parts)
    assert checkpoints.load(tmp_path).parts == {}


@pytest.mark.parametrize("name", ["policy", "in/folder", ""])
def test_a_part_needs_a_file_name_of_its_own(tmp_path, policy, name):
    with pytest.raises(ValueError, match="cannot name a part"):
        Checkpoints(tmp_path).save(Checkpoint(policy, 100, 1, {name: {"x": np.ones(1)}}), None)
    assert not checkpoints.any_saved(tmp_path)


def test_saving_the_checkpoints_of_format_3_again_gives_the_same_bytes(tmp_path):
    fixture = FIXTURES / "format-3"
    writer = Checkpoints(tmp_path)
    for entry in stored_entries(fixture).values():
        writer.save(checkpoints.load(fixture, entry["env_steps"], whole=True), entry["eval_return"])
    assert checkpoint_files(tmp_path) == checkpoint_files(fixture)
    assert stored_entries(tmp_path) == stored_entries(fixture)


def test_a_save_leaves_the_entries_of_format_2_as_they_were(tmp_path):
    run = shutil.copytree(FIXTURES / "format-2", tmp_path / "run")
    before = stored_entries(run)
    Checkpoints(run).save(checkpoints.load(run, whole=True), None)
    assert stored_entries(run) == before


@pytest.mark.parametrize("file", ["300-3/policy.safetensors", "300-3/policy.json"])
def test_a_cut_off_checkpoint_gives_way_to_the_one_before_with_a_warning(tmp_path, policy, file):
    writer = Checkpoints(tmp_path)
    for step in (1, 3, 2):  # an evaluation may end after a later checkpoint was saved
        writer.save(Checkpoint(policy, 100 * step, step), None)
    for name in (file, "manifest.json"):
        os.truncate(tmp_path / "checkpoints" / name, 20)
    with pytest.warns(UserWarning, match=f"{file} is damaged, so the checkpoint at 200 steps"):
        assert checkpoints.load(tmp_path).env_steps == 200


def test_the_best_and_the_newest_are_kept(tmp_path, policy):
    writer = Checkpoints(tmp_path)
    for step, score in enumerate([1, 9, 2, 3, 4, 5, None]):
        writer.save(Checkpoint(policy, 1000 * step, step), score)
    steps = [checkpoints.load(tmp_path, name).env_steps for name in ("final", "best", "5k", 4000)]
    assert steps == [6000, 1000, 5000, 4000]
    assert len(list(tmp_path.glob("checkpoints/*/"))) == 4
    with pytest.raises(headrace.BadInput, match="final, best, 1000, 4000, 5000, 6000"):
        checkpoints.load(tmp_path, 2000)


def test_a_save_that_dies_before_its_manifest_changes_nothing(tmp_path, policy):
    def die_once_the_files_are_written():
        if (tmp_path / "checkpoints/2-2/policy.json").exists():
            sys.exit()

    writer = Checkpoints(tmp_path, confirm=die_once_the_files_are_written)
    writer.save(Checkpoint(policy, 1, 1), 1.0)
    with pytest.raises(SystemExit):
        writer.save(Checkpoint(policy, 2, 2), 2.0)
    assert [checkpoints.load(tmp_path, name).env_steps for name in ("final", "best")] == [1, 1]


@pytest.mark.parametrize("eval_return", [None, 99.0])
def test_a_policy_with_a_bad_episode_is_not_the_best(tmp_path, policy, eval_return):
    Checkpoints(tmp_path).save(Checkpoint(policy, 100, 1), -20.0)
    Checkpoints(tmp_path).save(Checkpoint(policy, 200, 2), eval_return, bad_episodes=1)
    assert Checkpoints(tmp_path).newest.score == (eval_return, 1)
    Checkpoints(tmp_path).save(Checkpoint(policy, 300, 3), -30.0)
    assert Checkpoints(tmp_path).best_return == -20
    assert checkpoints.load(tmp_path, "best").env_steps == 100


def delete_manifests(run):
    for file in run.glob("checkpoints/manifest*.json"):
        file.unlink()


def test_lost_manifests_are_rebuilt_with_every_score_and_counter(tmp_path, policy):
    writer = Checkpoints(tmp_path)
    for step, score in enumerate([1, 9, 2, 3, 4]):
        for known in (None, score):
            writer.save(Checkpoint(policy, 1000 * step, step, totals={"samples": step}), known)
    before = read_manifest(tmp_path)
    delete_manifests(tmp_path)
    assert read_manifest(tmp_path) == before
    with pytest.warns(UserWarning, match=r"manifest\.json is missing or damaged"):
        assert checkpoints.load(tmp_path, "best").env_steps == 1000


def test_older_checkpoints_that_have_lost_their_manifests_are_not_taken_for_none(tmp_path):
    run = shutil.copytree(FIXTURES / "format-3", tmp_path / "run")
    delete_manifests(run)
    with pytest.raises(headrace.BadInput, match=r"manifest\.json is missing.*Put either back"):
        checkpoints.any_saved(run)


def test_a_first_save_that_was_cut_short_is_no_checkpoint(tmp_path, policy):
    Checkpoints(tmp_path).save(Checkpoint(policy, 1, 1), None)
    delete_manifests(tmp_path)
    (tmp_path / "checkpoints/1-1/policy.json").unlink()
    assert not checkpoints.any_saved(tmp_path)


def test_a_checkpoint_that_is_no_longer_listed_stays_until_a_newer_one_is_saved(tmp_path, policy):
    writer = Checkpoints(tmp_path)
    writer.save(Checkpoint(policy, 300, 3), None)
    writer.go_back_to(None)
    writer.save(Checkpoint(policy, 200, 2), None)
    assert (tmp_path / "checkpoints/300-3/policy.json").exists()
    writer.save(Checkpoint(policy, 400, 4), None)
    assert not (tmp_path / "checkpoints/300-3").exists()
