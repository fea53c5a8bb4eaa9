"""`make gpu`: its stages on a CPU, and how it handles failures and reads results."""

import importlib
import json
import os
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from tests.paths import ROOT
from tests.running import started

BENCHMARKS = ROOT / "benchmarks"
NOT_ON_A_BARE_MACHINE = """brax cloudpickle filelock fsspec llvmlite mujoco platformdirs psutil ray
    rich safetensors tensorboardX threadpoolctl tomli_w upath uv"""
ON_A_BARE_MACHINE = f"""
import runpy, sys
sys.modules.update(dict.fromkeys({NOT_ON_A_BARE_MACHINE.split()}))
sys.path.insert(0, "benchmarks")
runpy.run_path("benchmarks/gpu_stages.py", run_name="__main__")
"""


@pytest.fixture
def gpu(monkeypatch):
    """The modules of benchmarks/gpu."""
    monkeypatch.syspath_prepend(BENCHMARKS)
    names = ("learner", "runner", "stage", "training_figures")
    return SimpleNamespace(**{name: importlib.import_module(f"gpu.{name}") for name in names})


def run_stages(gpu, stages, out, **options):
    machine = gpu.stage.Machine("gpu", "Some card", 16, "0.10.2")
    return gpu.runner.run_stages(stages, machine, out, **options)


def python_stage(gpu, code):
    return lambda machine, folder: gpu.stage.run_command([sys.executable, "-c", code])


def python(*arguments):
    variables = os.environ | {"JAX_PLATFORMS": "cpu"}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)


@pytest.mark.slow
def test_every_stage_runs_on_a_cpu_and_leaves_its_files(tmp_path):
    with started(["make", "gpu", "DEVICE=cpu", f"OUT={tmp_path}"], cwd=ROOT) as job:
        assert "6 of 6 stages passed" in job.finish()[0]
    assert len(list(tmp_path.glob("*.json"))) == len(list(tmp_path.glob("*.md"))) == 6


def test_a_failed_stage_says_why_and_the_next_one_runs(gpu, tmp_path):
    stages = {
        "crash": python_stage(gpu, "raise SystemExit('out of' + ' memory')"),
        "bug": lambda machine, folder: {}["key"],
        "sound": lambda machine, folder: gpu.stage.Result({"speed": 3}, [{"A": 1}, {"B": 2}]),
    }
    assert list(run_stages(gpu, stages, tmp_path)) == ["crash", "bug"]
    assert "out of memory" in json.loads((tmp_path / "crash.json").read_text())["error"]
    assert "KeyError" in (tmp_path / "bug.md").read_text()
    record = json.loads((tmp_path / "sound.json").read_text())
    assert (record["error"], record["figures"]) == (None, {"speed": 3})
    assert record["machine"]["card"] == "Some card"
    assert "| A | B |\n| --- | --- |\n| 1 | - |\n| - | 2 |\n" in (tmp_path / "sound.md").read_text()


def test_a_stage_that_hangs_is_stopped_with_its_command(gpu, tmp_path):
    before = set(psutil.Process().children())
    stages = {"hang": python_stage(gpu, "import time; time.sleep(600)")}
    errors = run_stages(gpu, stages, tmp_path, seconds=0.5)
    assert "limit of 0.5 s" in errors["hang"]
    assert set(psutil.Process().children()) <= before


def test_skipping_every_test_fails_on_a_gpu_only(gpu, tmp_path):
    report = tmp_path / "junit.xml"
    report.write_text('<testsuite><testcase name="test_a"><skipped/></testcase></testsuite>')
    assert gpu.learner.read_tests(report, 0, "cpu").figures["skipped"] == ["test_a"]
    with pytest.raises(gpu.stage.StageFailed, match="skipped"):
        gpu.learner.read_tests(report, 0, "gpu")


def test_a_failed_test_is_named(gpu, tmp_path):
    report = tmp_path / "junit.xml"
    report.write_text('<testsuite><testcase name="test_a"><failure/></testcase></testsuite>')
    with pytest.raises(gpu.stage.StageFailed, match="test_a"):
        gpu.learner.read_tests(report, 1, "gpu")


def test_the_wait_of_the_device_is_weighted_by_time_and_leaves_out_start_up(gpu):
    lines = [
        {"wall_seconds": 5, "gradient_steps": 0, "learner_busy": 0.0},
        {"wall_seconds": 10, "gradient_steps": 1, "learner_busy": 0.0},
        {"wall_seconds": 11, "gradient_steps": 2, "learner_busy": 0.6},
        {"wall_seconds": 12, "eval_return": 1.0},
        {"wall_seconds": 14, "gradient_steps": 9, "learner_busy": 1.0},
    ]
    assert gpu.training_figures.device_wait(lines) == pytest.approx(0.4 / 4)
    assert gpu.training_figures.device_wait(lines[:2]) is None


def test_with_no_gpu_it_refuses_and_names_the_way_out(tmp_path):
    done = python("benchmarks/gpu_stages.py", f"--out={tmp_path}")
    assert done.returncode == 1
    assert "no JAX with a GPU" in done.stderr
    assert "make gpu DEVICE=cpu" in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_on_a_bare_machine_only_the_stages_that_train_fail(tmp_path):
    done = python("-c", ON_A_BARE_MACHINE, "--device=cpu", f"--out={tmp_path}", "ant-ppo", "tests")
    assert done.returncode == 1
    assert "ant-ppo failed: ModuleNotFoundError" in done.stderr
    assert json.loads((tmp_path / "tests.json").read_text())["error"] is None
