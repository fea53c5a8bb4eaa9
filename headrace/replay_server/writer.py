"""An actor's end of replay: chunks on their way to the shards."""

import time
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.core.messages import Receipt
from headrace.core.roles import SHARD, Peers

MAX_IN_FLIGHT = 2
_ATTEMPTS = 2


@dataclass
class _Parcel:
    receipt: Receipt
    rows: NDArray[np.float32]
    reply: Future[Any]
    deadline: float
    attempts: int = 1


class Writer:
    """A chunk is retried only to its first shard, which knows its id; after that it is lost."""

    def __init__(self, peers: Peers, patience: float = 30.0) -> None:
        self._peers, self._patience = peers, patience
        self._in_flight: list[_Parcel] = []

    @property
    def full(self) -> bool:
        return len(self._in_flight) >= MAX_IN_FLIGHT

    def send(self, receipt: Receipt, rows: NDArray[np.float32]) -> None:
        """The lease is the chunk's id, and deals the chunks round the shards."""
        shards = self._peers.names(SHARD)
        receipt = receipt._replace(shard=shards[receipt.lease.number % len(shards)])
        self._in_flight.append(_Parcel(receipt, rows, *self._post(receipt, rows)))

    def _post(self, receipt: Receipt, rows: NDArray[np.float32]) -> tuple[Future[Any], float]:
        reply = self._peers.call(receipt.shard, "insert", receipt.lease, rows)
        return reply, time.monotonic() + self._patience

    def settled(self) -> Iterator[Receipt]:
        """The receipts of the chunks that have since been stored or given up."""
        for parcel in list(self._in_flight):
            receipt, reply, count = parcel.receipt, parcel.reply, parcel.rows[..., 0].size
            if reply.done() and reply.exception() is None:
                receipt = receipt._replace(rows=count, level=reply.result())
            elif not reply.done() and time.monotonic() < parcel.deadline:
                continue
            elif parcel.attempts < _ATTEMPTS:
                parcel.attempts += 1
                parcel.reply, parcel.deadline = self._post(receipt, parcel.rows)
                continue
            else:
                receipt = receipt._replace(lost_rows=count)
            self._in_flight = [other for other in self._in_flight if other is not parcel]
            yield receipt
