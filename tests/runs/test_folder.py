import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import headrace
from headrace.config import loader
from headrace.config.settings import Settings
from headrace.core.messages import Checkpoint
from headrace.runs import checkpoints, folder
from headrace.runs.logs import read_metrics
from tests.saved import FIXTURES

FORMAT_1 = FIXTURES / "format-1"


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "moved")


@pytest.mark.parametrize("version", range(1, folder.FORMAT + 1))
def test_every_format_opens_whole_in_a_process_without_jax(version):
    path = FIXTURES / f"format-{version}"
    expected = json.loads((FIXTURES / f"format-{version}.json").read_text())
    script = (
        "import sys, json, headrace\n"
        f"policies = [headrace.load_policy({str(path)!r}, name) for name in ('final', 'best')]\n"
        f"print(json.dumps([policy({expected['obs']}).tolist() for policy in policies]))\n"
        "assert not {'jax', 'brax', 'ray'} & set(sys.modules)"
    )
    actions = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    np.testing.assert_allclose(actions, [expected["final"], expected["best"]], atol=1e-6)
    assert folder.stored_settings(path).env == "inverted_pendulum"
    assert read_metrics(path)[-1]["eval_return"] == expected["eval_return"]


def test_a_key_missing_from_a_stored_config_takes_its_fixed_default_not_the_preset(run):
    (run / "config.toml").write_text('env = "ant"')
    assert folder.stored_settings(run) == Settings(env="ant")


def test_a_newer_format_is_refused_by_name(run):
    (run / "run.json").write_text('{"format": 99}')
    with pytest.raises(headrace.BadInput, match="format 99"):
        headrace.load_policy(run)


def test_a_cut_off_file_is_refused_and_a_cut_off_metrics_line_is_skipped(run):
    for path in run.rglob("policy.safetensors"):
        path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(headrace.BadInput, match="is damaged"):
        headrace.load_policy(run)
    with (run / "metrics.jsonl").open("a") as file:
        file.write('{"wall_sec')
    assert read_metrics(run) == read_metrics(FORMAT_1)


@pytest.mark.parametrize("file", ["300-3/policy.safetensors", "300-3/policy.json"])
def test_a_cut_off_checkpoint_gives_way_to_the_one_before_with_a_warning(tmp_path, file):
    policy, store = headrace.load_policy(FORMAT_1), checkpoints.Checkpoints(tmp_path)
    for step in (1, 3, 2):  # an evaluation may end after a later checkpoint was saved
        store.save(Checkpoint(policy, 100 * step, step), None)
    for name in (file, "manifest.json"):
        os.truncate(tmp_path / "checkpoints" / name, 20)
    with pytest.warns(UserWarning, match=f"{file} is damaged, so the checkpoint at 200 steps"):
        assert checkpoints.load(tmp_path).env_steps == 200


def test_the_best_and_the_newest_are_kept(tmp_path):
    policy, store = headrace.load_policy(FORMAT_1), checkpoints.Checkpoints(tmp_path)
    for step, score in enumerate([1, 9, 2, 3, 4, 5, None]):
        store.save(Checkpoint(policy, 1000 * step, step), score)
    steps = [checkpoints.load(tmp_path, name).env_steps for name in ("final", "best", "5k", 4000)]
    assert steps == [6000, 1000, 5000, 4000]
    assert len(list(tmp_path.glob("checkpoints/*/"))) == 4
    with pytest.raises(headrace.BadInput, match="final, best, 1000, 4000, 5000, 6000"):
        checkpoints.load(tmp_path, 2000)


def test_a_save_that_dies_before_its_manifest_changes_nothing(tmp_path, monkeypatch):
    policy, store = headrace.load_policy(FORMAT_1), checkpoints.Checkpoints(tmp_path)
    store.save(Checkpoint(policy, 1, 1), 1.0)
    monkeypatch.setattr(folder, "write_json", lambda *_: sys.exit())
    with pytest.raises(SystemExit):
        store.save(Checkpoint(policy, 2, 2), 2.0)
    assert [checkpoints.load(tmp_path, name).env_steps for name in ("final", "best")] == [1, 1]


def test_runs_started_together_get_folders_of_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = {
        folder.claim(Settings(env="/some/where/my robot.py:make"), folder.MARK) for _ in range(3)
    }
    assert len(paths) == 3
    assert all(path.match("runs/my-robot-make-sac-2*") for path in paths)


def test_an_old_runs_config_repeats_that_run_whatever_the_presets_now_say():
    repeated = loader.resolve({}, FORMAT_1 / "config.toml")
    assert repeated == replace(folder.stored_settings(FORMAT_1), preset="cpu")
    assert repeated.critic_atoms == 1 < loader.preset("sac")["critic_atoms"]
