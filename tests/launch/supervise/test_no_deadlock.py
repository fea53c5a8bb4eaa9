"""The real supervisor, ledgers, actors and shards, on a runtime that delays, kills and freezes.

Time is simulated, and so are the envs and the gradient steps, which no deadlock depends on.
"""

import itertools
import os
import random
import tempfile
import time
from collections import defaultdict, deque
from concurrent.futures import Future
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import headrace
from headrace.actors.collectors import Chunk
from headrace.config.settings import Settings
from headrace.core.peers import LocalPeer
from headrace.data_mode import data_mode
from headrace.envs.api import EngineKind, StepResult
from headrace.envs.engines.engine import Engine
from headrace.launch.plan import EnvInfo, Placement, Plan
from headrace.launch.runtime.assembly import Factories
from headrace.launch.runtime.local import LocalRuntime
from headrace.launch.supervise.checkpoint_writer import CheckpointWriter
from headrace.launch.supervise.kernel_check import KernelCheck
from headrace.launch.supervise.supervisor import Supervisor
from headrace.monitor.run_log import RunLog
from headrace.monitor.summary import Summary
from headrace.policies.exploring import deterministic
from headrace.policies.spaces import EnvSpec
from headrace.runs import checkpoints
from headrace.runs.lock import Lock
from headrace.runs.replay import SavedReplay
from headrace.system.signals import Signals
from tests.learner.fakes import NoUpdates
from tests.running import assert_no_step_is_doubled
from tests.saved import FIXTURES

SPEC = EnvSpec({"state": (1,)}, True, 1, None, None)
POLICY = headrace.load_policy(FIXTURES / "format-1")
TICK = 0.2
# A folder in memory, if there is one: a slow fsync would look like a deadlock.
SCRATCH = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


class Numbering:
    """Every step of the run has its own observation."""

    first_bad_step = None

    def __init__(self, numbers, count):
        self.numbers, self.count = numbers, count

    def restart(self, rng):
        pass

    def collect(self, params, steps, poll=None):
        shape = (steps, self.count)
        obs = {
            "state": np.fromiter(self.numbers, np.float32, steps * self.count).reshape(*shape, 1)
        }
        no = np.zeros(shape, bool)
        outcome = StepResult(np.ones(shape), ~no, no, no, np.zeros((*shape, 0)))
        return Chunk(obs, np.zeros((*shape, 1)), {}, outcome, obs)


class SimulatedClock:
    def __init__(self):
        self.now = 0.0

    def __call__(self):
        return self.now


def fake_factories(clock):
    """Builds roles that run no env and no network."""
    numbers = itertools.count()
    agent = SimpleNamespace(exploring=dict, networks=dict, policy=lambda _: POLICY)
    return Factories(
        make_agent=lambda settings, spec, supplied: agent,
        make_updates=NoUpdates,
        open_collector=lambda settings, spec, engine, count, *_: Numbering(numbers, count),
        clock=clock,
    )


class Post:
    """Calls from one role to another arrive in order, and later."""

    def __init__(self, runtime, sender, name, start):
        self.runtime, self.key, self.incarnation = runtime, (sender, name, start), start

    def send(self, method, *args):
        self.runtime.mail[self.key].append((reply := Future(), method, args))
        return reply


class Hostile(LocalRuntime):
    def __init__(self, plan, clock, rng, faults):
        super().__init__(plan, fake_factories(clock))
        self.clock, self.rng, self.faults = clock, rng, faults
        self.mail, self.killed, self.frozen = defaultdict(deque), set(), set()
        self.moved_at, self.position = 0, None

    def launch(self, name, start, initial_state):
        super().launch(name, start, initial_state)
        self.peers.link(name, Post(self, "driver", name, start))
        return True

    def link(self, name, other):
        self.peers.get(name).send(
            "link", other, Post(self, name, other, self.peers.incarnation(other))
        )

    def unlink(self, name, other):
        self.peers.get(name).send("unlink", other)

    def end(self, name, was_lost=False):
        if name.startswith("shard") and not self._plan.settings.on_policy:
            held = self._roles[name].snapshot(0, 10**6)[0].rows[:, 0]
            assert len(set(held)) == len(held), "a row was stored twice"
        super().end(name)
        self.killed.discard(name)
        self.frozen.discard(name)

    def deliver(self, name, start, reply, method, args):
        if name in self.killed or self.peers.incarnation(name) != start:
            reply.set_exception(ConnectionError("its process died"))
        else:
            owner = self._tables[name] if method.endswith("link") else self._roles[name]
            reply.set_result(getattr(owner, method)(*args))

    def advance(self, hurried):
        self.clock.now += TICK
        for (_, name, start), queue in list(self.mail.items()):
            while queue and name not in self.frozen and self.rng.random() < 0.9:
                self.deliver(name, start, *queue.popleft())
        for name, role in list(self._roles.items()):
            if name not in self.killed | self.frozen and self.rng.random() < 0.8:
                role.step()
        position = [role.work_count for name, role in self._roles.items() if "shard" not in name]
        if position == self.position:
            time.sleep(0.0002)  # for the threads that write and read the folder
            assert self.clock.now < self.moved_at + 5000 * TICK, "deadlock"
            return
        self.moved_at, self.position = self.clock.now, position
        if self.faults and self.rng.random() < 0.1:
            self.faults -= 1
            self.rng.choice([self.killed, self.frozen]).add(self.rng.choice(list(self._roles)))


class DyingEvaluator(LocalPeer):
    """It dies of the first policy that it is given."""

    is_dead = False

    def send(self, method, *args):
        self.is_dead |= method == "submit"
        if not self.is_dead:
            return super().send(method, *args)
        reply = Future()
        reply.set_exception(ConnectionError("its process died"))
        return reply


class FatalEvaluations(LocalRuntime):
    def __init__(self, plan, clock, rng, faults):
        super().__init__(plan, fake_factories(clock))

    def launch(self, name, start, initial_state):
        super().launch(name, start, initial_state)
        if name == "evaluator":
            self.peers.link(name, DyingEvaluator(self._roles[name], start))
        return True


def simulate(s, placement, seed, faults, out, runtime_type=Hostile, max_failures=100):
    clock = SimulatedClock()
    layout = data_mode(s).layout(SPEC)
    env_info = EnvInfo(SPEC, layout, 0, 0, 10, 1, {}, False, exploration=deterministic(POLICY.spec))
    plan = Plan(s, env_info, placement, Engine(EngineKind.XLA), 0, time.time(), time.time())
    with ExitStack() as stack:
        lock = stack.enter_context(closing(Lock(out)))
        log = stack.enter_context(closing(RunLog(out, lock, 0)))
        summary = Summary()
        writer = CheckpointWriter(out, lock, s, summary, log.files.upload)
        stack.callback(writer.close)
        runtime = runtime_type(plan, clock, random.Random(seed), faults)
        stack.callback(runtime.close)
        saved_replay = SavedReplay(out, s.replay_capacity, placement.shards, 0, lock.confirm)
        check = KernelCheck(plan.engine, poll_verdict=None)

        def emit(event):
            for sink in (summary, writer, log):
                sink.handle(event)

        parts = check, writer, saved_replay, emit, Signals()
        Supervisor(plan, runtime, None, *parts, clock=clock, max_failures=max_failures).run()
        return summary.as_json()


@settings(max_examples=40, phases=[Phase.generate])  # shrinking would take many minutes
@given(
    algo=st.sampled_from(["sac", "sac", "ppo"]),
    envs=st.integers(10, 60),
    batch=st.integers(20, 200),
    prefetch=st.integers(1, 3),
    actors=st.integers(1, 3),
    shards=st.integers(1, 3),
    capacity=st.integers(400, 3000),
    ratio=st.sampled_from([0.1, 1.0, 4.0, "off"]),
    warmup=st.integers(0, 400),
    n_step=st.integers(1, 4),
    max_lag=st.integers(0, 2),
    priority=st.sampled_from([0, 0.5]),
    replay_seconds=st.sampled_from([1.0, 1.0, "off"]),
    faults=st.integers(0, 8),
    seed=st.integers(0, 10**6),
)
def test_any_sizes_ratios_and_failures_finish(
    algo, envs, batch, prefetch, actors, shards, capacity, ratio, warmup, n_step, max_lag,
    priority, replay_seconds, faults, seed,
):  # fmt: skip
    s = Settings(
        algo=algo,
        steps=2000,
        in_process=True,
        envs_per_actor=envs,
        chunk_steps=2,
        batch_size=batch,
        updates_per_call=2,
        prefetch=prefetch,
        replay_capacity=capacity,
        samples_per_insert=2 if algo == "ppo" else ratio,
        warmup_steps=warmup,
        n_step=n_step,
        max_lag=max_lag,
        priority_exponent=priority,
        eval_every=700,
        eval_episodes=1,
        checkpoint_seconds=3,
        replay_seconds=replay_seconds,
        silent_seconds=4,
    )
    with tempfile.TemporaryDirectory(dir=SCRATCH) as out:
        result = simulate(s, Placement(actors, shards, "cpu", 1, 0), seed, faults, Path(out))
        assert_no_step_is_doubled(Path(out))
    assert result["env_steps"] >= 2000
    assert result["eval_return"] == 1
    assert result["gradient_steps"] > 0
    if s.ratio and not s.on_policy:
        assert result["samples_per_insert"] >= s.ratio


def test_an_evaluator_that_dies_at_every_evaluation_ends_the_run_early_and_saved(tmp_path):
    sizes = {"envs_per_actor": 10, "chunk_steps": 2, "batch_size": 20, "updates_per_call": 2}
    data = {"replay_capacity": 1000, "samples_per_insert": 1, "warmup_steps": 0, "n_step": 1}
    s = Settings(steps=5000, eval_every=500, eval_episodes=1, in_process=True, **sizes, **data)
    with pytest.raises(headrace.RunFailed, match="evaluator was lost 4 times"):
        simulate(s, Placement(1, 1, "cpu", 1, 0), 0, 0, tmp_path, FatalEvaluations, max_failures=4)
    assert 0 < checkpoints.load(tmp_path).env_steps < 2500
