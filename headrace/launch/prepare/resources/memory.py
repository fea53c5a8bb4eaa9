"""Estimates the memory that a run needs, and explains a run that does not fit."""

import sys
from dataclasses import dataclass
from typing import NamedTuple

from headrace.config.formatting import short
from headrace.config.settings import DataSettings, Settings
from headrace.core.roles import ACTOR, LEARNER, SHARD
from headrace.data_mode import data_mode
from headrace.launch.plan import EnvInfo
from headrace.system.machine import Machine

_MB = 10**6
# Resident memory before any data, measured on Ant and rounded up.
_BASE_BYTES = 1500 * _MB  # the driver, Ray's daemons, the learner and the evaluator
_LEARNER_BYTES = 500 * _MB  # the learner's part of that
_ACTOR_BYTES = 300 * _MB
_SHARD_BYTES = 80 * _MB
_SMALLEST_OBJECT_STORE_BYTES = 100 * _MB
_LARGEST_MACOS_OBJECT_STORE_BYTES = 2 * 2**30  # Ray refuses more
_GPU_CONTEXT_BYTES = 500 * _MB  # what CUDA takes for a process; not measured
_LARGE_BYTES = 1000 * _MB  # a smaller use is not worth naming in a refusal
_FLOAT_BYTES = 4
_MASS_COPIES = 3  # the stored one, and those that a draw works on


class _Use(NamedTuple):
    """One use of memory, with the words for a message about it."""

    size: int  # in bytes
    settings: str  # the names of those that decide it
    what: str


@dataclass(frozen=True)
class MemoryEstimate:
    """The memory of a run with this many actors and shards."""

    settings: Settings
    env_info: EnvInfo
    actors: int
    shards: int
    device: str = "cpu"  # the learner's

    @property
    def total_bytes(self) -> int:
        return _BASE_BYTES + sum(use.size for use in self._uses())

    def bytes_by_role(self) -> dict[str, int]:
        """What one role of each kind needs, for placing it on a cluster's node."""
        return {
            LEARNER: _LEARNER_BYTES + sum(use.size for use in self._learner_uses()),
            SHARD: _SHARD_BYTES + self._replay().size // self.shards,
            ACTOR: _ACTOR_BYTES + self._envs().size // self.actors,
        }

    def bytes_on_each_gpu(self, cards: int) -> int:
        """What the learner needs on each of the cards that share its batch, without a mirror."""
        blocks = _blocks_bytes(self.settings, self.env_info, self.shards)
        states = 3 * self.env_info.state_bytes  # the one in training, and two that were published
        return _GPU_CONTEXT_BYTES + states + (blocks + self._activation_bytes()) // cards

    def mirror_row_bytes(self, cards: int) -> float:
        """What a mirrored row takes on each card. Every card has all the rows' masses."""
        masses = _MASS_COPIES * _FLOAT_BYTES if self.settings.prioritised else 0
        return self.env_info.layout.row_bytes / cards + masses

    def explain_shortage(self, machine: Machine) -> str:
        """The message that refuses the run. It names the largest uses of memory."""
        largest, *others = sorted(self._uses(), reverse=True)
        total = self.total_bytes
        room = machine.free_bytes - (total - largest.size)
        way_out = "Ask for less, or free some memory."
        if largest.settings == "replay_capacity" and room > 0:
            fitting_rows = 0.9 * room / largest.size * self.settings.replay_capacity
            way_out = f"Lower it to {short(fitting_rows)}."
        for use in others:  # wide rows, such as images, make several uses too large at once
            if room <= 0 and use.size > _LARGE_BYTES:
                way_out += f" Lower {use.settings} too: {use.what} need {use.size / 1e9:,.1f} GB."
                room += use.size
        return (
            f"{largest.settings}: {largest.what} need {largest.size / 1e9:,.1f} GB, the whole run "
            f"{total / 1e9:,.1f} GB, and {machine.name} has {machine.free_bytes / 1e9:,.1f} GB "
            f"free. {way_out}"
        )

    def _uses(self) -> list[_Use]:
        uses = [self._replay(), self._envs(), *self._learner_uses()]
        if not self.settings.in_process:
            uses.append(_Use(self.actors * _ACTOR_BYTES, "actors", f"{self.actors} actors"))
            uses.append(_Use(self.shards * _SHARD_BYTES, "shards", f"{self.shards} shards"))
        return uses

    def _learner_uses(self) -> list[_Use]:
        settings = self.settings
        uses = [self._blocks(), self._networks()]
        if self.device == "cpu" and settings.device_replay == "on" and not settings.on_policy:
            size = int(settings.replay_capacity * self.mirror_row_bytes(cards=1))
            uses.append(_Use(size, "device_replay", "the mirror's rows"))
        return uses

    def _replay(self) -> _Use:
        mode = data_mode(self.settings)
        rows = self.settings.replay_rows
        row_bytes = self.env_info.layout.row_bytes
        size = rows * (row_bytes + mode.index_bytes_per_row)
        return _Use(size, mode.capacity_setting, f"{short(rows)} rows of {row_bytes} B")

    def _envs(self) -> _Use:
        settings = self.settings
        states = settings.envs_per_actor * self.env_info.episode_bytes
        each_actor = 3 * states + 6 * _chunk_bytes(settings, self.env_info)
        return _Use(
            self.actors * each_actor,
            "envs_per_actor, chunk_steps",
            f"chunks of {settings.envs_per_actor:,} envs x {settings.chunk_steps:,} steps",
        )

    def _blocks(self) -> _Use:
        settings = self.settings
        return _Use(
            3 * _blocks_bytes(settings, self.env_info, self.shards),
            "batch_size, updates_per_call, prefetch",
            f"prefetched blocks of {settings.updates_per_call:,} x {settings.batch_size:,} rows",
        )

    def _networks(self) -> _Use:
        size = 2 * self.env_info.state_bytes + self._activation_bytes()
        return _Use(size, "policy_layers, critic_layers", "the networks")

    def _activation_bytes(self) -> int:
        settings = self.settings
        widths = (*settings.policy_layers, *settings.critic_layers)
        in_an_update = 6 * settings.batch_size * (sum(widths) + settings.critic_atoms)
        before_a_block = 2 * data_mode(settings).rows_prepared_at_once * max(widths)
        return _FLOAT_BYTES * (in_an_update + before_a_block)


def object_store_bytes(
    settings: DataSettings,
    env_info: EnvInfo,
    actors: int,
    shards: int,
    platform: str = sys.platform,
) -> int:
    """The size of Ray's object store: four times the blocks and chunks that can be in flight."""
    blocks = _blocks_bytes(settings, env_info, shards)
    chunks = actors * _chunk_bytes(settings, env_info)
    size = max(_SMALLEST_OBJECT_STORE_BYTES, 4 * (blocks + chunks))
    return min(size, _LARGEST_MACOS_OBJECT_STORE_BYTES) if platform == "darwin" else size


def _chunk_bytes(settings: DataSettings, env_info: EnvInfo) -> int:
    steps = settings.chunk_steps + settings.n_step
    return settings.envs_per_actor * steps * env_info.layout.row_bytes


def _blocks_bytes(settings: DataSettings, env_info: EnvInfo, shards: int) -> int:
    blocks = data_mode(settings).blocks_in_flight(shards)
    return blocks * settings.block_rows * env_info.layout.row_bytes
