"""A student run's copy of its teacher's policy, with which it goes on if the teacher is gone."""

import hashlib
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import safetensors.numpy

from headrace.policies.policy import Policy
from headrace.runs import folder, records, store
from headrace.runs.store import Place

_ARRAYS = "policy.safetensors"
_RECORD = "teacher.json"  # written last


@dataclass(frozen=True)
class _Record:
    policy: dict[str, Any]  # as in policy.json
    sha256: str  # of the arrays' file


def save(run: Place, teacher: Policy) -> None:
    data = safetensors.numpy.save(teacher.arrays)
    store.write(run / folder.TEACHER / _ARRAYS, data)
    record = _Record(teacher.description(), hashlib.sha256(data).hexdigest())
    records.write_sealed(run / folder.TEACHER / _RECORD, asdict(record))


def load(run: Place) -> Policy | None:
    """None if the copy is missing or damaged."""
    with suppress(FileNotFoundError, records.Damaged):
        record = records.read_sealed(run / folder.TEACHER / _RECORD, _Record)
        data = store.read(run / folder.TEACHER / _ARRAYS)
        if hashlib.sha256(data).hexdigest() == record.sha256:
            return Policy.from_description(record.policy, safetensors.numpy.load(data))
    return None
