from headrace.launch.plan import Placement
from headrace.launch.runtime.ray.allocator import Site, Sites

GB = 10**9


def make(*nodes, device="gpu", crowd=False):
    """Each node is its name, cores, GB, GPUs, and whether it is stable."""
    needs = {"learner": GB, "shard": 8 * GB, "actor": GB // 2}
    sites = Sites(Placement(1, 1, device, 1, 0, role_bytes=needs), crowd)
    for node in nodes:
        add(sites, *node)
    return sites


def add(sites, name, cores, memory, gpus=0, is_stable=False):
    sites.sites[name] = Site(name, name, cores, memory * GB, gpus, is_stable)


def places(sites, *names):
    return [site and site.id for site in map(sites.place, names)]


def test_the_learner_takes_the_gpu_and_shards_its_memory_then_a_stable_nodes_then_any():
    sites = make(("head", 2, 9, 0, True), ("spot", 64, 12), ("gpu", 4, 20, 1, True))
    shards = [f"shard-{n}" for n in range(5)]
    assert places(sites, "learner", *shards) == ["gpu", "gpu", "gpu", "head", "spot", None]


def test_actors_get_a_core_each_on_the_other_nodes_first_and_leave_the_learner_its_own():
    sites = make(("gpu", 2, 20, 1, True), ("a", 2, 20), ("small", 8, 0.6))
    sites.place("learner")
    assert places(sites, *(f"actor-{n}" for n in range(5))) == ["small", "a", "a", "gpu", None]


def test_the_learners_core_is_taken_only_by_the_sole_actor_or_a_number_that_was_given():
    for crowd, second in ((False, None), (True, "head")):
        sites = make(("head", 2, 20, 0, True), device="cpu", crowd=crowd)
        assert places(sites, "learner", "actor-0", "actor-1") == ["head", "head", second]
    assert places(make(("head", 1, 20, 1, True)), "learner", "actor-0") == ["head", "head"]


def test_a_silent_node_gets_nothing_and_one_that_joins_relieves_the_learners():
    sites = make(("gpu", 4, 20, 1, True), ("spot", 1, 20))
    sites.sites["spot"].is_usable = False
    assert places(sites, "learner", "actor-0") == ["gpu", "gpu"]
    assert sites.misplaced() is None
    sites.sites["spot"].is_usable = True
    assert sites.misplaced() == "actor-0"
    sites.release("actor-0")
    assert (places(sites, "actor-0"), sites.misplaced()) == (["spot"], None)
