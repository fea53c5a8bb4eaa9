"""The compiler makes object code for CPUs other than this machine's."""

import jax
import jax.numpy as jnp
import pytest

from headrace.lanes import machine
from tests.lanes.harness import floats, traced


@pytest.mark.parametrize(
    ("target", "elf_machine"),
    [
        (machine.Target("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon", 4), 183),
        (machine.Target("x86_64-unknown-linux-gnu", "skylake-avx512", "", 16), 62),
        (machine.Target("x86_64-unknown-linux-gnu", "x86-64", "", 4), 62),
    ],
)
def test_it_compiles_for_other_cpus(target, elf_machine):
    def fn(x):
        return jax.lax.while_loop(lambda v: v < 9, lambda v: jnp.exp(v) + jnp.sin(v) // 1, x)

    code = traced(fn, floats(1)).compile(target).code
    assert code[:4] == b"\x7fELF"
    assert int.from_bytes(code[18:20], "little") == elf_machine
