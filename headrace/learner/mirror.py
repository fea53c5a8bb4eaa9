"""A copy of the shards' newest rows on the learner's devices, and compiled draws from it."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from headrace.config.settings import DataSettings
from headrace.core.messages import DeviceBatch, Piece
from headrace.learner.devices import BATCH_AXIS, DeviceMesh
from headrace.replay_server.prioritised import PRIORITY_RANGE

_BRANCHES = 16  # of the tree of masses; a float32 running sum over all rows would round some away


class Page(NamedTuple):
    """Up to a chunk of one shard's consecutive rows, on the devices, padded to one shape."""

    rows: jax.Array
    masses: jax.Array | None
    place: jax.Array  # the shard's index, the first row's place in its ring, and the row count


class Mirror:
    """One ring of `ring_rows` for each shard, in one array that is split among the devices.

    The row at position p of shard s is in slot `s * ring_rows + p % ring_rows`. The caller keeps
    track of which positions each ring holds.

    The prefetch thread calls only `put`. The step thread makes every compiled call, as it does the
    updates, since devices that are given collective work by two threads can deadlock.
    """

    def __init__(
        self,
        settings: DataSettings,
        width: int,
        rows: int,
        shards: int,
        mesh: DeviceMesh,
        key: NDArray[np.uint32],
    ) -> None:
        self.shards = shards
        self.ring_rows = math.ceil(rows / shards)
        self.width = width
        self.bytes_put = 0  # from the host to the devices, by `put`
        self._settings = settings
        self._mesh = mesh
        self._slots = mesh.rounded_up(shards * self.ring_rows)
        self._page_rows = mesh.rounded_up(settings.chunk_rows)
        by_row = mesh.sharding(BATCH_AXIS)
        masses_sharding = mesh.replicated if settings.prioritised else None
        self._page_shardings = (by_row, masses_sharding, mesh.replicated)
        self._rows = jnp.zeros((self._slots, width), jnp.float32, device=by_row)
        self._masses = None
        if settings.prioritised:
            self._masses = jnp.zeros(self._slots, jnp.float32, device=mesh.replicated)
        self._key = jax.device_put(key, mesh.replicated)
        self._compile()

    def put(self, shard_index: int, first: int, piece: Piece) -> list[Page]:
        """Start a shard's rows on their way to the devices. `first` is the first one's position."""
        pages = []
        chunk_rows = self._settings.chunk_rows
        for start in range(0, len(piece.rows), chunk_rows):
            part = piece.part(slice(start, start + chunk_rows))
            place = np.array([shard_index, (first + start) % self.ring_rows, len(part.rows)], "i4")
            masses = None if part.masses is None else self._padded(part.masses.astype(np.float32))
            arrays = (self._padded(part.rows), masses, place)
            self.bytes_put += sum(array.nbytes for array in jax.tree.leaves(arrays))
            pages.append(Page(*jax.device_put(arrays, self._page_shardings)))
        return pages

    def write(self, page: Page) -> None:
        """Queue a page's copy into its ring, in place."""
        self._rows, self._masses = self.compiled_write(self._rows, self._masses, page)

    def draw(self, held: list[range]) -> tuple[DeviceBatch, jax.Array]:
        """Queue the draw of a block from these positions of each shard. Also gives its slots."""
        windows = np.array([(each.start % self.ring_rows, len(each)) for each in held], "i4")
        on_devices = jax.device_put(windows, self._mesh.replicated)
        self._key, block, slots = self.compiled_draw(
            self._rows, self._masses, self._key, on_devices
        )
        return block, slots

    def set_priorities(self, slots: jax.Array, priorities: jax.Array) -> None:
        """Queue the new priorities of a block's rows. Both arrays stay on the devices."""
        self._masses = self._compiled_set_priorities(self._masses, slots, priorities)

    def _padded(self, array: NDArray[np.float32]) -> NDArray[np.float32]:
        if len(array) == self._page_rows:
            return array
        padded = np.zeros((self._page_rows, *array.shape[1:]), np.float32)
        padded[: len(array)] = array
        return padded

    def _compile(self) -> None:
        mesh = self._mesh
        replicated = mesh.replicated
        by_row, masses_sharding, _ = self._page_shardings
        by_sample = mesh.sharding(None, BATCH_AXIS)
        block_shape = (self._settings.updates_per_call, self._settings.batch_size)

        def like(shape: tuple[int, ...], dtype: str, sharding: Any = replicated) -> Any:
            return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)

        page = Page(
            rows=like((self._page_rows, self.width), "f4", by_row),
            masses=like((self._page_rows,), "f4") if masses_sharding else None,
            place=like((3,), "i4"),
        )
        self.compiled_write = mesh.compile(
            self._write,
            (self._rows, self._masses, page),
            donate_argnums=(0, 1),
            out_shardings=(by_row, replicated),
        )
        self.compiled_draw = mesh.compile(
            self._draw,
            (self._rows, self._masses, self._key, like((self.shards, 2), "i4")),
            out_shardings=(replicated, by_sample, replicated),
        )
        if self._settings.prioritised:
            self._compiled_set_priorities = mesh.compile(
                self._set_priorities,
                (self._masses, like(block_shape, "i4"), like(block_shape, "f4")),
                donate_argnums=0,
                out_shardings=replicated,
            )

    # The functions that are compiled.

    def _write(
        self, rows: jax.Array, masses: jax.Array | None, page: Page
    ) -> tuple[jax.Array, jax.Array | None]:
        shard, start, count = page.place
        offsets = jnp.arange(self._page_rows)
        slots = shard * self.ring_rows + (start + offsets) % self.ring_rows
        slots = jnp.where(offsets < count, slots, self._slots + offsets)  # padding is dropped
        rows = rows.at[slots].set(page.rows, mode="drop", unique_indices=True)
        if masses is not None:
            masses = masses.at[slots].set(page.masses, mode="drop", unique_indices=True)
        return rows, masses

    def _draw(
        self, rows: jax.Array, masses: jax.Array | None, key: jax.Array, windows: jax.Array
    ) -> tuple[jax.Array, DeviceBatch, jax.Array]:
        """`windows` is [shards, 2]: where each ring's rows start, and how many it holds."""
        next_key, draw_key = jax.random.split(key)
        starts, counts = windows.T
        shape = (self._settings.updates_per_call, self._settings.batch_size)
        weights = None
        if masses is None:
            slots = self._uniform_slots(draw_key, starts, counts, shape)
        else:
            masses = jnp.where(self._is_held(starts, counts), masses, 0)
            slots = _slots_by_mass(draw_key, masses, shape)
            probabilities = masses[slots] / masses.sum()
            weights = (counts.sum() * probabilities) ** -self._settings.importance_exponent
        mesh = self._mesh
        by_row = mesh.sharding(BATCH_AXIS)
        by_sample = mesh.sharding(None, BATCH_AXIS)
        gather = mesh.on_each_device(_gather, (by_row, mesh.replicated), by_sample)
        return next_key, DeviceBatch(gather(rows, slots), weights), slots

    def _uniform_slots(
        self, key: jax.Array, starts: jax.Array, counts: jax.Array, shape: tuple[int, int]
    ) -> jax.Array:
        ends = jnp.cumsum(counts)
        ranks = jax.random.randint(key, shape, 0, ends[-1])
        shard = jnp.searchsorted(ends, ranks, side="right", method="compare_all")
        offsets = ranks - (ends - counts)[shard]
        return shard * self.ring_rows + (starts[shard] + offsets) % self.ring_rows

    def _is_held(self, starts: jax.Array, counts: jax.Array) -> jax.Array:
        offsets = (jnp.arange(self.ring_rows) - starts[:, None]) % self.ring_rows
        is_held = (offsets < counts[:, None]).ravel()
        return jnp.pad(is_held, (0, self._slots - len(is_held)))

    def _set_priorities(
        self, masses: jax.Array, slots: jax.Array, priorities: jax.Array
    ) -> jax.Array:
        """A row that was drawn twice gets the greater, so that every device's copy is the same."""
        new = jnp.nan_to_num(priorities).clip(*PRIORITY_RANGE) ** self._settings.priority_exponent
        return masses.at[slots].set(0).at[slots].max(new)


def _gather(own_rows: jax.Array, slots: jax.Array) -> jax.Array:
    """One device's share of the rows in [K, B] `slots`. Each device sends those that it holds.

    Left to itself, XLA may copy the whole mirror to every device.
    """
    if jax.lax.axis_size(BATCH_AXIS) == 1:
        return own_rows[slots]
    own_slots = slots - len(own_rows) * jax.lax.axis_index(BATCH_AXIS)
    found = own_rows.at[own_slots].get(mode="fill", fill_value=0, wrap_negative_indices=False)
    # As a float, an integer field is subnormal, and a sum would make it 0.
    words = jax.lax.psum_scatter(
        found.view(jnp.uint32), BATCH_AXIS, scatter_dimension=1, tiled=True
    )
    return words.view(jnp.float32)


def _slots_by_mass(key: jax.Array, masses: jax.Array, shape: tuple[int, int]) -> jax.Array:
    """Draws indices in proportion to `masses`, by descending a tree of their sums."""
    levels = []
    while len(masses) > 1:
        padded = jnp.pad(masses, (0, -len(masses) % _BRANCHES))
        levels.append(padded.reshape(-1, _BRANCHES))
        masses = levels[-1].sum(1)
    nodes = jnp.zeros(shape, jnp.int32)
    for level, level_key in zip(reversed(levels), jax.random.split(key, len(levels)), strict=True):
        nodes = nodes * _BRANCHES + jax.random.categorical(level_key, jnp.log(level[nodes]))
    return nodes
