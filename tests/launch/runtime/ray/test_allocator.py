import pytest

from headrace.launch.plan import Placement
from headrace.launch.runtime.ray.allocator import Allocation, Allocator
from headrace.system.gpus import Gpus

GB = 10**9


def allocator_of(*nodes, device="gpu", crowd=False, gpus=1):
    """Each node is its name, cores, GB, GPUs, and whether it is stable."""
    needs = {"learner": GB, "shard": 8 * GB, "actor": GB // 2}
    cards = Gpus(("0",) * gpus if device == "gpu" else ())
    allocator = Allocator(Placement(1, 1, device, 1, 0, role_bytes=needs, gpus=cards), crowd)
    for node in nodes:
        add_node(allocator, *node)
    return allocator


def add_node(allocator, name, cores, memory, gpus=0, is_stable=False):
    allocator.nodes[name] = Allocation(name, name, cores, memory * GB, gpus, is_stable)


def places(allocator, *names):
    """Places the roles in turn, and gives their nodes' names."""
    return [node and node.id for node in map(allocator.place, names)]


def test_a_learner_of_several_gpus_goes_only_where_there_are_that_many():
    nodes = ("head", 8, 20, 1, True), ("spot", 4, 20, 4)
    assert places(allocator_of(*nodes, gpus=4), "learner") == ["spot"]
    assert places(allocator_of(*nodes, gpus=5), "learner") == [None]


def test_the_learner_takes_the_gpu_and_shards_its_memory_then_a_stable_nodes_then_any():
    allocator = allocator_of(("head", 2, 9, 0, True), ("spot", 64, 12), ("gpu", 4, 20, 1, True))
    shards = [f"shard-{n}" for n in range(5)]
    assert places(allocator, "learner", *shards) == ["gpu", "gpu", "gpu", "head", "spot", None]


def test_actors_get_a_core_each_on_the_other_nodes_first_and_leave_the_learner_its_own():
    allocator = allocator_of(("gpu", 2, 20, 1, True), ("a", 2, 20), ("small", 8, 0.6))
    allocator.place("learner")
    assert places(allocator, *(f"actor-{n}" for n in range(5))) == ["small", "a", "a", "gpu", None]


@pytest.mark.parametrize(("crowd", "second"), [(False, None), (True, "head")])
def test_later_actors_take_the_learners_core_only_with_crowd(crowd, second):
    allocator = allocator_of(("head", 2, 20, 0, True), device="cpu", crowd=crowd)
    assert places(allocator, "learner", "actor-0", "actor-1") == ["head", "head", second]


def test_the_first_actor_may_take_the_learners_core():
    allocator = allocator_of(("head", 1, 20, 1, True))
    assert places(allocator, "learner", "actor-0") == ["head", "head"]


def test_a_silent_node_gets_nothing_and_one_that_joins_relieves_the_learners():
    allocator = allocator_of(("gpu", 4, 20, 1, True), ("spot", 1, 20))
    allocator.nodes["spot"].is_usable = False
    assert places(allocator, "learner", "actor-0") == ["gpu", "gpu"]
    assert allocator.actor_to_move() is None
    allocator.nodes["spot"].is_usable = True
    assert allocator.actor_to_move() == "actor-0"
    allocator.release("actor-0")
    assert (places(allocator, "actor-0"), allocator.actor_to_move()) == (["spot"], None)
