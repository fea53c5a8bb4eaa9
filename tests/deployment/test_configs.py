"""The `ray up` configs, as Ray fills them in. Nothing here contacts a cloud."""

import re

import pytest
import yaml

from tests.paths import ROOT

CLUSTERS = ROOT / "headrace/launch/clusters"


def prepared(name):
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(yaml.safe_load((CLUSTERS / f"{name}.yaml").read_text()))
    validate_config(config)
    return config


@pytest.fixture(params=["on-premise", "aws", "gcp"])
def config(request):
    return prepared(request.param)


def test_every_node_gets_the_checkout_on_the_python_of_the_image(config):
    [python] = re.findall(r"BASE=python:(\d+\.\d+\.\d+)-", (ROOT / "docker/Dockerfile").read_text())
    for kind in ("head", "worker"):
        commands = config[f"{kind}_setup_commands"]
        assert commands[0].split()[1:3] == [
            "~/headrace-src/headrace/launch/clusters/install.sh",
            python,
        ]
        assert "ray-wheels" not in " ".join(commands)  # Ray's default is a nightly build
    for there, here in config["file_mounts"].items():
        assert there == f"~/headrace-src/{here}"
        assert (ROOT / here).exists()


def test_the_head_is_closed_and_silent_and_gives_a_job_time_to_save(config):
    assert config["auth_mode"] == "token"
    assert set(config["head_start_ray_commands"][-1].split()) >= {
        "--dashboard-host=127.0.0.1",
        "--disable-usage-stats",
        "RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/",
        "RAY_JOB_STOP_WAIT_TIME_S=60",
    }


def test_a_listed_machine_that_ray_has_dropped_is_tried_soon_and_for_long():
    command = prepared("on-premise")["head_start_ray_commands"][-1]
    seconds = dict(re.findall(r"AUTOSCALER_(\w+)_S=(\d+)", command))
    assert int(seconds["UPDATE_INTERVAL"]) < int(seconds["HEARTBEAT_TIMEOUT"]) <= 5
    assert int(seconds["NODE_START_WAIT"]) >= 30 * 24 * 3600


@pytest.mark.parametrize("cloud", ["aws", "gcp"])
def test_a_cloud_has_a_stable_head_and_spot_workers_that_cost_nothing_when_idle(cloud):
    config = prepared(cloud)
    head = config["available_node_types"].pop(config["head_node_type"])
    [worker] = config["available_node_types"].values()
    assert ("stable" in head["resources"], "stable" in worker["resources"]) == (True, False)
    assert ["spot" in str(kind["node_config"]).lower() for kind in (head, worker)] == [False, True]
    assert worker["min_workers"] == 0
