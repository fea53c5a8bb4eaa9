"""What a run takes of a cluster, and asks of its autoscaler."""

import os
import sys

import pytest

from headrace.launch.runtime.ray.cluster import cores_to_request
from headrace.system import gpus
from tests.paths import ROOT
from tests.running import started
from tests.system.test_gpus import fake_nvidia_smi


def test_the_autoscaler_is_asked_for_every_core_that_there_is_and_the_missing_ones():
    totals = [{"CPU": 16.0, "GPU": 1.0}, {"CPU": 8.0}, {"memory": 1e9}]
    assert cores_to_request(3, totals) == 27
    assert cores_to_request(0, totals) == 0


ON_A_NODE_WITH_FOUR_GPUS = """
import sys
from headrace.config import loader
from headrace.launch.plan import Placement
from headrace.launch.prepare.resources import learner_devices
from headrace.launch.runtime.ray import private_ray
from headrace.system.machine import Machine

with private_ray.imported():
    import ray

    init = ray.init
    ray.init = lambda **options: init(**options | {"num_gpus": 4})
    with private_ray.private(Placement(0, 0, "cpu", 1, 10**8)):
        from headrace.launch.runtime.ray.cluster import Cluster

        for asked in sys.argv[1:]:
            cluster = Cluster()
            machine = Machine(2, 10**10, cluster.most_free_gpus(), is_cluster=True)
            settings = loader.resolve({"env": "ant", "gpus": asked})
            device = learner_devices.device_kind(settings, machine)
            gpus = learner_devices.choose_gpus(settings, machine)
            cluster.plan(Placement(1, 1, device, 1, 0, gpus=gpus), crowd=False)
            print(device, cluster.place("learner")["num_gpus"])
        print(*cluster.unusable_gpus())
"""


@pytest.mark.slow
@pytest.mark.parametrize("has_cuda", [True, False])
def test_a_learner_takes_a_nodes_gpus_only_if_jax_can_use_them(tmp_path, has_cuda):
    """The cards are a stand-in nvidia-smi's, and JAX's CUDA build is only its metadata."""
    fake_nvidia_smi(tmp_path, "550.54.15", "8.9")
    if has_cuda:
        info = tmp_path / "jax_cuda12_pjrt-0.10.2.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Name: jax-cuda12-pjrt\nVersion: 0.10.2\n")
        (info / "entry_points.txt").write_text("[jax_plugins]\nxla_cuda12 = absent\n")
    elif gpus.nvidia().has_jax_build:
        pytest.skip("needs a JAX without CUDA")
    variables = {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "PYTHONPATH": f"{tmp_path}:{ROOT}",
    }
    asked = ["auto", "2"] if has_cuda else ["auto"]
    with started([sys.executable, "-c", ON_A_NODE_WITH_FOUR_GPUS, *asked], env=variables) as job:
        lines = job.finish()[0].strip().splitlines()
    if has_cuda:
        assert lines == ["gpu 4", "gpu 2"]
    else:
        assert lines[0] == "cpu 0"
        assert "JAX cannot use its NVIDIA L4. Install JAX's CUDA build" in lines[1]
