import sys

import pytest

from headrace.launch.runtime.ray.node_facts import (
    Facts,
    Node,
    can_use_gpus,
    missing_nodes,
    unusable_gpus,
    version_mismatches,
)
from tests.running import started

OURS = Facts({"Python": "3.12.1", "Headrace": "0.1.0+aa", "JAX": "0.10.2"}, 8, 10**10, [], False)


def node(number, facts=OURS, **versions):
    """Node 1 is the head."""
    facts = facts._replace(versions=facts.versions | versions)
    return Node(str(number), f"10.0.0.{number}", number == 1, 4, 10**10, 10**9, 0, facts, None)


def test_nodes_with_the_same_difference_are_named_together():
    nodes = [node(1), node(2, JAX="0.12.1"), node(3, Headrace=None), node(4, JAX="0.12.1")]
    assert [text.partition(". Install")[0] for text in version_mismatches(nodes, OURS)] == [
        "nodes 10.0.0.2, 10.0.0.4 have JAX 0.12.1 (here: 0.10.2)",
        "node 10.0.0.3 has no Headrace (here: 0.1.0+aa)",
    ]


def test_two_nodes_expected_and_one_up_is_said():
    head = node(1, OURS._replace(expected_nodes=2, expected_addresses=["10.0.0.2"]))
    [problem] = missing_nodes([head])
    assert problem.startswith("2 nodes were expected, and 1 came up (missing: 10.0.0.2).")
    assert not missing_nodes([head, node(2)])


def test_a_gpu_that_ray_counts_is_used_only_if_jax_can_use_it():
    with_cuda = OURS._replace(cards=["NVIDIA L4"], jax_has_cuda=True, newest_cuda=13)
    each_facts = (with_cuda, with_cuda._replace(jax_has_cuda=False), OURS)
    nodes = [node(number, facts)._replace(gpus=1) for number, facts in enumerate(each_facts, 1)]
    assert [can_use_gpus(each) for each in nodes] == [True, False, False]
    lacks_build, other_maker = unusable_gpus([*nodes, node(4)])
    assert "10.0.0.2: JAX cannot use its NVIDIA L4" in lacks_build
    assert "'.[cuda13]'" in lacks_build
    assert "10.0.0.3: Ray counts a GPU there, and it is not NVIDIA's" in other_maker


@pytest.mark.slow
def test_a_node_that_lacks_headrace_answers_and_a_late_one_is_not_waited_for(tmp_path):
    """Its workers start in a Python that has every package of this one but Headrace."""
    script = f"""
import functools, pathlib, sysconfig, venv
from headrace.launch.runtime.ray import internals, node_facts, private_ray
from headrace.launch.plan import Placement

venv.create("bare")
[packages] = pathlib.Path("bare").glob("lib/*/site-packages")
for entry in pathlib.Path(sysconfig.get_path("purelib")).iterdir():
    if "headrace" not in entry.name:
        (packages / entry.name).symlink_to(entry)

# A cluster has agents, which can make a runtime environment.
patches = set(internals.PRIVATE_PATCHES) - {{internals.NO_AGENTS}}
with private_ray.private(Placement(1, 1, "cpu", 1, 10**8), patches):
    import ray

    bare = dict(py_executable="env -u PYTHONPATH {tmp_path}/bare/bin/python")
    ray.remote = functools.partial(ray.remote, runtime_env=bare)
    [late] = node_facts.live_nodes(seconds=0.001)
    nodes = node_facts.live_nodes()
    print(late.error, *node_facts.version_mismatches(nodes, node_facts.local_facts()))
"""
    with started([sys.executable, "-c", script], cwd=tmp_path) as job:
        assert "no answer in 0.001 s node 127.0.0.1 has no Headrace (" in job.finish()[0]
