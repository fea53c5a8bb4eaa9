"""`headrace sweep`, with real runs."""

import csv
import sys

import pytest
import tomli_w

from headrace.config import loader
from headrace.runs import folder
from tests.running import HEADRACE, TOY, has_trained, started, summary
from tests.waiting import wait_for

pytestmark = pytest.mark.slow


def command(tmp_path, steps, *flags):
    fixed = {name: value for name, value in TOY.items() if name != "learning_rate"}
    ranges = {"learning_rate": {"low": 1e-4, "high": 1e-2, "log": True}}
    (tmp_path / "s.toml").write_text(tomli_w.dumps({**fixed, "steps": steps, "sweep": ranges}))
    return [*HEADRACE, "sweep", str(tmp_path / "s.toml"), f"--out={tmp_path / 'out'}", *flags]


def test_a_killed_sweep_goes_on_and_ends_with_its_best_config_confirmed(tmp_path):
    out = tmp_path / "out"
    with started(command(tmp_path, 20_000, "--trials=3", "--confirm-seeds=1")) as killed:
        wait_for(lambda: has_trained(out / "trial-0"))
        killed.kill()
        killed.wait()
        with started([*HEADRACE, "sweep", out]) as job:
            stdout, _ = job.finish()
    with (out / "trials.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["status"] for row in rows] == ["done"] * 3
    assert summary(out / "trial-0")["resumes"] == 1
    returns = [summary(out / f"trial-{row['trial']}")["eval_return"] for row in rows]
    assert returns == [float(row["eval_return"]) for row in rows] == sorted(returns, reverse=True)
    best = loader.resolve({}, out / "best.toml")
    confirmed = folder.stored_settings(out / f"confirm-{rows[0]['trial']}" / "seed-1000000")
    assert best.learning_rate == confirmed.learning_rate == float(rows[0]["learning_rate"])
    assert "On 1 fresh seed its settings give" in stdout
    assert (out / "report.html").exists()


@pytest.mark.exhaustive
def test_trials_run_side_by_side_on_a_cluster(tmp_path):
    words = command(tmp_path, 1000, "--trials=2", "--confirm-seeds=0", "--parallel=2")
    script = f"""
import subprocess, ray
from headrace.launch.runtime.ray import private_ray
from headrace.launch.plan import Placement
with private_ray.private(Placement(1, 1, "cpu", 1, 2 * 10**8)):
    address = ray.get_runtime_context().gcs_address
    subprocess.run({words!r} + ["--address", address], check=True)
"""
    with started([sys.executable, "-c", script]) as job:
        job.finish()
    for trial in ("trial-0", "trial-1"):
        assert summary(tmp_path / "out" / trial)["status"] == "done"
        assert "on a Ray cluster" in (tmp_path / "out" / trial / "train.log").read_text()
