"""Claiming a run folder, and opening one of any format."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import headrace
from headrace.config import loader
from headrace.config.settings import Settings
from headrace.runs import folder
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


def test_a_policy_that_is_stored_as_a_program_opens():
    expected = json.loads((FIXTURES / "format-4-program.json").read_text())
    policy = headrace.load_policy(FIXTURES / "format-4-program")
    assert policy.spec.network.program
    np.testing.assert_allclose(policy(expected["obs"]), expected["final"], atol=1e-6)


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
