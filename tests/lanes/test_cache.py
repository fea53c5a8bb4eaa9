"""Kernels and their verdicts are made once, and a bad cache only costs time."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import filelock
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from headrace.lanes import cache, machine
from headrace.lanes.program import Program
from headrace.lanes.thresholds import Thresholds

pytestmark = pytest.mark.usefixtures("empty_cache")
ROW = jax.ShapeDtypeStruct((2000,), np.float32)


def program(weights=None, inner=jnp.sin):
    weights = np.ones(2000, np.float32) if weights is None else weights
    return Program(lambda x: jax.jit(lambda v: jax.nn.relu(inner(v @ weights)))(x), ROW)


def build(programs=None, **options):
    """The build, and whether it had to be compiled."""
    phases = []
    return cache.build({"fn": programs or program()}, phases.append, **options), bool(phases)


def test_code_and_verdict_are_made_once(empty_cache):
    first, was_compiled = build()
    assert was_compiled
    assert not first.checked
    cache.verify(first, lambda: "it is wrong")
    again, was_compiled = build()
    assert not was_compiled
    assert again == dataclasses.replace(first, checked=True, mismatch="it is wrong")
    assert cache.verify(first, pytest.fail).mismatch == "it is wrong"
    assert empty_cache.stat().st_mode & 0o077 == 0


def test_other_thresholds_make_another_kernel():
    in_small_pieces = program().with_thresholds(Thresholds(piece_nodes=50))
    assert build(in_small_pieces)[0].kernels != build()[0].kernels


def test_the_key_sees_constants_nested_code_flags_and_the_cpu():
    changed = np.ones(2000, np.float32)
    changed[1000] = 2  # hidden in the "..." of a printed array
    keys = [build(p)[0].key for p in (program(), program(changed), program(inner=jnp.cos))]
    with jax.threefry_partitionable(False):
        keys.append(build()[0].key)
    other = dataclasses.replace(machine.native_target(), cpu="generic")
    keys.append(build(target=other)[0].key)
    assert len(set(keys)) == 5


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b.replace(b"AAAA", b"AAAB")]
)
def test_a_corrupt_entry_is_compiled_again(empty_cache, damage):
    path = empty_cache / build()[0].key
    path.write_bytes(damage(path.read_bytes()))
    again, was_compiled = build()
    assert was_compiled
    assert again.kernels["fn"]([np.full((1, 2000), 1 / 2000)])[0] == pytest.approx(np.sin(1), 1e-4)
    assert not build()[1]


def test_a_failed_verdict_does_not_outlast_an_edit_of_the_numbers():
    def scaled(factor):
        return build(Program(lambda x: x[0] * factor, ROW, folded=()))

    cache.verify(scaled(2.0)[0], lambda: "it is wrong")
    edited, was_compiled = scaled(3.0)
    assert (was_compiled, edited.checked, edited.mismatch) == (False, False, None)
    assert scaled(2.0)[0].mismatch == "it is wrong"


def test_a_cache_that_cannot_be_written_only_costs_time(empty_cache):
    empty_cache.parent.write_text("a file where the folder should be")
    assert cache.verify(build()[0], lambda: None).checked
    assert build()[1]


def test_code_in_a_folder_that_others_can_write_is_not_run(empty_cache):
    build()
    empty_cache.chmod(0o777)
    assert build()[1]


def test_one_compiles_while_the_others_wait():
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(build, [program() for _ in range(3)]))
    assert sum(was_compiled for _, was_compiled in results) == 1


def test_the_wait_has_a_deadline(empty_cache):
    path = empty_cache / build()[0].key
    path.unlink()
    with filelock.FileLock(path.with_suffix(".lock")):
        assert build(lock_seconds=0.1)[1]


def test_the_ir_is_dumped_on_request_even_for_a_cached_kernel(tmp_path, monkeypatch):
    kernel = build()[0].kernels["fn"]
    monkeypatch.setenv("HEADRACE_DUMP_IR", str(tmp_path / "ir"))
    assert not build()[1]
    llvm_file, scalar_file = sorted((tmp_path / "ir").glob("fn-*"))
    assert machine.assemble(llvm_file.read_text(), machine.native_target()) == kernel.code
    assert scalar_file.read_text().startswith(f"; {kernel.operations} operations")


def test_a_dump_that_cannot_be_written_does_not_stop_the_build(tmp_path, monkeypatch, caplog):
    (tmp_path / "ir").write_text("a file where the folder should be")
    monkeypatch.setenv("HEADRACE_DUMP_IR", str(tmp_path / "ir"))
    assert build()[1]
    assert "HEADRACE_DUMP_IR" in caplog.text
