"""How a function is compiled for a GPU, as far as a CPU can show it."""

import jax

from headrace.learner.devices import compiler_options, matmul_precision


def test_a_gpu_multiplies_in_full_float32_unless_the_user_has_chosen():
    assert matmul_precision(is_gpu=True) == "highest"
    assert matmul_precision(is_gpu=False) is None
    with jax.default_matmul_precision("tensorfloat32"):
        assert matmul_precision(is_gpu=True) == "tensorfloat32"


def test_xla_knows_the_option_that_makes_a_gpu_repeatable():
    options = compiler_options(is_gpu=True, repeatable=True)
    assert options
    assert jax.jit(lambda x: x + 1).lower(1).compile(options)(1) == 2
    assert not compiler_options(is_gpu=True, repeatable=False)
