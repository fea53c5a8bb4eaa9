"""`--seeds`: one run for each seed, in turn or side by side."""

import json
import signal
import statistics
import sys

import numpy as np
import pytest

import headrace
from headrace.config import loader
from headrace.launch import multi_seed, run
from headrace.launch.prepare.request import RunRequest
from headrace.monitor import announce
from tests.running import TOY, flags, started, summary, train
from tests.waiting import wait_for

ON_FOUR_CORES = (
    "from headrace.system import machine; machine.cores = lambda: 4\n"
    "from headrace.cli.main import run; run()"
)


@pytest.mark.slow
def test_seeds_run_in_turn_and_end_with_their_mean_and_spread(tmp_path, capsys):
    result = train(tmp_path / "all", seeds=[3, 1])
    returns = [summary(tmp_path / f"all/seed-{seed}")["eval_return"] for seed in (3, 1)]
    mean = statistics.mean(returns)
    spread = abs(returns[0] - returns[1]) / 2**0.5
    assert result.summary == json.loads((tmp_path / "all/seeds.json").read_text())
    assert result.summary["eval_return"] == pytest.approx(mean)
    assert result.summary["eval_return_std"] == pytest.approx(spread)
    assert spread > 0
    printed = capsys.readouterr().out
    assert f"Mean return {mean:.1f}, standard deviation {spread:.1f}, over 2" in printed
    assert {line["seed"] for line in result.metrics} == {1, 3}
    best = 3 if returns[0] > returns[1] else 1
    again = headrace.train(config=tmp_path / f"all/seed-{best}/config.toml", out=tmp_path / "one")
    np.testing.assert_equal(again.policy.arrays, result.policy.arrays)
    with pytest.raises(headrace.BadInput, match=r"holds one for each seed, such as .*seed-1"):
        headrace.load_policy(tmp_path / "all")
    with pytest.raises(headrace.BadInput, match="holds another run"):
        train(tmp_path / "all", seeds=[5])


@pytest.mark.slow
def test_a_seed_that_fails_does_not_stop_the_others(tmp_path):
    def failing_seed_1(request, started, progress):
        if request.overrides["seed"] == 1:
            request = RunRequest({**request.overrides, "critic_obs": "lost"})
        return run.train(request, started)

    given = TOY | {"steps": 1000, "in_process": True, "seeds": "1,2", "out": tmp_path}
    with pytest.raises(headrace.RunFailed, match=r"^seed 1: critic_obs"):
        multi_seed.train(RunRequest(loader.gather(given)), train_one=failing_seed_1)
    result = json.loads((tmp_path / "seeds.json").read_text())
    assert (result["status"], result["eval_return_std"]) == ("incomplete", None)
    assert result["eval_return"] == summary(tmp_path / "seed-2")["eval_return"]


@pytest.mark.slow
def test_with_room_seeds_run_at_once_and_a_signal_saves_them_all(tmp_path):
    given = flags(**TOY, steps="1G", seeds="1,2,3", out=tmp_path)
    with started([sys.executable, "-c", ON_FOUR_CORES, "train", *given]) as job:
        wait_for(lambda: len(list(tmp_path.glob("*/checkpoints/manifest.json"))) == 2)
        job.send_signal(signal.SIGTERM)
        stdout, _ = job.finish(128 + signal.SIGTERM)
        assert not job.processes()
    assert "2 at a time" in stdout
    assert "seed 2 | actors   1 on the CPU" in stdout
    runs = json.loads((tmp_path / "seeds.json").read_text())["runs"]
    assert [run["status"] for run in runs] == ["interrupted", "interrupted", "not started"]


@pytest.mark.slow
def test_a_signal_as_one_seed_ends_stops_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(announce, "closing", lambda *_: signal.raise_signal(signal.SIGINT) or ())
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, seeds="1,2")
    runs = json.loads((tmp_path / "seeds.json").read_text())["runs"]
    assert [run["status"] for run in runs] == ["done", "not started"]


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_waiting_seed_starts_when_one_ends_and_a_childs_error_is_shown(tmp_path):
    given = flags(**TOY, steps=1000, seeds="1,2,3", out=tmp_path)
    with started([sys.executable, "-c", ON_FOUR_CORES, "train", *given]) as job:
        wait_for((tmp_path / "seed-1").exists)
        (tmp_path / "seed-3").write_text("in the way")
        _, stderr = job.finish(1)
    assert "seed 3: out:" in stderr
    assert [summary(tmp_path / f"seed-{n}")["status"] for n in (1, 2)] == ["done"] * 2
