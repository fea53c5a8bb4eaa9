from contextlib import closing

import pytest

from headrace.core.events import EngineAccepted, EngineRejected, Metrics, Moment, Resumed, RoleLost
from headrace.monitor.run_log import RunLog
from headrace.runs.lock import Lock
from headrace.runs.logs import read_metrics

ACCEPTED = EngineAccepted("lanes", was_checked_now=True)


@pytest.fixture
def log(tmp_path):
    with closing(Lock(tmp_path)) as lock, closing(RunLog(tmp_path, lock, 0)) as log:
        yield log


def test_lines_wait_until_the_engine_is_accepted(log, tmp_path):
    heard = []
    log.listeners.append(heard.append)
    log.handle(Metrics({"env_steps": 1, "train_return": None}))
    log.files.upload()
    assert read_metrics(tmp_path) == heard == []
    log.handle(ACCEPTED)
    log.files.upload()
    assert read_metrics(tmp_path) == heard == [{"env_steps": 1}]


def test_lines_from_refused_kernels_are_never_written(log, tmp_path):
    for event in (Metrics({"env_steps": 9}), EngineRejected(), ACCEPTED, Metrics({"env_steps": 1})):
        log.handle(event)
    log.files.upload()
    assert read_metrics(tmp_path) == [{"env_steps": 1}]


@pytest.mark.parametrize("verdicts", [(EngineRejected(), ACCEPTED), ()], ids=["refused", "stopped"])
def test_restarts_are_written_though_their_kernels_are_never_accepted(verdicts, tmp_path):
    resumed = Resumed("killed", Moment(1.0, 100))
    lost = RoleLost("actor-0", "its process died", Moment(2.0, 900))
    with closing(Lock(tmp_path)) as lock, closing(RunLog(tmp_path, lock, 0)) as log:
        for event in (resumed, Metrics({"env_steps": 800}), lost, *verdicts):
            log.handle(event)
    lines = [(line["restart"], line["env_steps"]) for line in read_metrics(tmp_path)]
    assert lines == [("run", 100), ("actor-0", 100)]
