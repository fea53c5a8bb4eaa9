"""Reading the end of metrics.jsonl, and taking it back to a checkpoint."""

import json
import uuid

import pytest

from headrace.runs import folder, store
from headrace.runs.logs import Logs, last_metrics, read_metrics


def training(step, padding=0):
    return {"env_steps": 10 * step, "gradient_steps": step, "note": "x" * padding}


def write_metrics(run, lines, ending=""):
    text = "".join(json.dumps(line) + "\n" for line in lines) + ending
    store.write(run / folder.METRICS, text.encode())


@pytest.fixture(params=["local", "object store"])
def run(request, tmp_path):
    if request.param == "local":
        yield tmp_path
    else:
        path = store.locate(f"memory://{uuid.uuid4().hex}")
        yield path
        store.remove(path)


@pytest.mark.parametrize("padding", [0, 200_000], ids=["short lines", "lines over several reads"])
@pytest.mark.parametrize("ending", ["", '{"env_st', '{"env_steps": 9}', "\0\0\n"], ids=repr)
def test_the_last_line_is_the_last_that_is_whole(run, padding, ending):
    write_metrics(run, [training(step, padding) for step in range(3)], ending)
    assert last_metrics(run) == read_metrics(run)[-1] == training(2, padding)


def test_a_log_that_is_absent_or_empty_has_no_last_line(run):
    assert last_metrics(run) == {}
    write_metrics(run, [])
    assert last_metrics(run) == {}


@pytest.mark.parametrize("padding", [0, 30_000], ids=["short lines", "lines over several reads"])
def test_a_rewind_keeps_restarts_and_the_evaluations_up_to_the_checkpoint(run, padding):
    kept = [training(step, padding) for step in range(4)]
    late_evaluation = {"env_steps": 50, "eval_env_steps": 30}
    restart = {"env_steps": 60, "restart": "actor-0"}
    lost_evaluation = {"env_steps": 60, "eval_env_steps": 50}
    lost = [training(step, padding) for step in range(4, 9)]
    write_metrics(run, [*kept, late_evaluation, *lost, restart, lost_evaluation], '{"env_st')

    logs = Logs(run, writer=1, failed=lambda name, error: pytest.fail(f"{name}: {error}"))
    logs.rewind(env_steps=30, gradient_steps=3)
    logs.upload()
    logs.close()

    moved_back = [line | {"env_steps": 30} for line in (late_evaluation, restart)]
    assert read_metrics(run) == [*kept, *moved_back]
