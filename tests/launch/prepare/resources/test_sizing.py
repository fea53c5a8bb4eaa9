"""How many of each role a machine gets, and which runs it refuses."""

import pytest

from headrace import BadInput
from headrace.config.settings import Settings
from headrace.core.specs import transition_layout
from headrace.launch.plan import EnvInfo
from headrace.launch.prepare.resources import sizing
from headrace.launch.prepare.resources.memory import object_store_bytes
from headrace.policies.spaces import EnvSpec
from headrace.system.gpus import NO_GPUS, Gpus
from headrace.system.machine import Machine

SPEC = EnvSpec({"state": (27,)}, True, 8, "positional", 0.05)
ANT = EnvInfo(
    SPEC,
    transition_layout(SPEC),
    episode_bytes=2400,
    state_bytes=10**6,
    episode_length=1000,
    action_repeat=1,
    network_shapes={},
    is_gymnasium=False,
)
GB = 10**9
ONE_GPU = Gpus(("0",), 12 * GB)


def place(cores=2, memory=24 * GB, gpu=False, **settings):
    return sizing.place(
        Settings(**settings), ANT, Machine(cores, memory, ONE_GPU if gpu else NO_GPUS)
    )


def actors_shards_and_device(placement):
    return placement.actors, placement.shards, placement.device


@pytest.mark.parametrize("cores", [1, 2])
def test_a_small_machine_gets_one_actor_and_one_shard(cores):
    assert actors_shards_and_device(place(cores)) == (1, 1, "cpu")


def test_a_gpu_is_taken_when_there_is_one_and_frees_cores_for_actors():
    on_gpu = place(16, gpu=True, samples_per_insert="off")
    on_cpu = place(16, gpu=True, samples_per_insert="off", device="cpu")
    assert actors_shards_and_device(on_gpu) == (13, 1, "gpu")
    assert actors_shards_and_device(on_cpu) == (10, 1, "cpu")


def test_under_a_ratio_one_actor_starts_and_the_limit_on_more_is_named():
    assert place(16).actors == 1
    assert place(16).auto_actor_cap_reason == "the cores allow 14"
    assert place(64).auto_actor_cap_reason == "replay_capacity allows 20"
    assert place(64, max_actors=7).auto_actor_cap == 7
    cluster = Machine(2, 24 * GB, is_cluster=True)
    assert sizing.place(Settings(), ANT, cluster).auto_actor_cap == 20


def test_actors_may_have_the_cores_of_a_cpu_learner_that_waits_for_them():
    assert place().auto_actor_cap == 2
    assert place(algo="ppo", max_lag=0).actors == 2
    assert place(samples_per_insert="off").auto_actor_cap == 1
    assert place(gpu=True).auto_actor_cap == 1


def test_ppo_gets_no_more_actors_than_its_lag_cap_keeps_busy():
    assert place(16, gpu=True, algo="ppo", batch_size=4096, updates_per_call=3).auto_actor_cap == 3


@pytest.mark.parametrize(
    ("cores", "memory", "settings", "at_once"),
    [(2, 24, {}, 1), (5, 24, {}, 2), (16, 24, {}, 3), (16, 5, {}, 2), (16, 24, {"actors": 7}, 2)],
)
def test_three_seeds_run_at_once_as_far_as_there_is_room(cores, memory, settings, at_once):
    gpu_machine = Machine(cores, memory * GB, ONE_GPU)
    assert sizing.runs_at_once(Settings(**settings), ANT, gpu_machine, 3) == at_once


def test_automatic_actors_shrink_to_fit_memory():
    assert 1 <= place(16, 3 * GB, gpu=True).auto_actor_cap <= 4


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"actors": 64}, "64 actors need a core each, and this machine has 2"),
        ({"device": "gpu"}, "JAX finds none"),
        ({"precision": "bfloat16"}, "bfloat16 needs a GPU"),
        ({"replay_capacity": 200_000_000}, r"200M rows of 260 B need 52.0 GB.*Lower it to 7\d"),
        ({"replay_capacity": 10_000, "shards": 4}, "4,096 rows, and a shard would hold 2,500"),
        ({"batch_size": 10**6, "updates_per_call": 4096}, "^batch_size"),
        (
            {"replay_capacity": 200_000_000, "batch_size": 10**6, "updates_per_call": 4096},
            "^batch_size.* Lower replay_capacity too: 200M rows",
        ),
        ({"envs_per_actor": 10**6, "replay_capacity": 16 * 10**6}, "^envs_per_actor"),
    ],
)
def test_what_cannot_fit_is_refused_with_the_arithmetic(settings, message):
    with pytest.raises(BadInput, match=message):
        place(**settings)


def test_the_object_store_is_no_larger_than_ray_allows_on_macos():
    large = Settings(batch_size=32_768, updates_per_call=64)
    assert object_store_bytes(large, ANT, 1, 1, "linux") > 2 * 2**30
    assert object_store_bytes(large, ANT, 1, 1, "darwin") == 2 * 2**30
