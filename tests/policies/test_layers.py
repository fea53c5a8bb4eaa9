"""The list of layers, and its stored form in policy.json."""

import pytest

from headrace.policies.layers import Layer, decode_layers, encode_activation, layers_of


def test_the_stored_form_stands_for_layers_that_read_the_stored_names():
    assert decode_layers(2, "relu") == (
        Layer("dense", ("kernel_0", "bias_0")),
        Layer("relu", ()),
        Layer("dense", ("kernel_1", "bias_1")),
        Layer("relu", ()),
        Layer("dense", ("kernel_2", "bias_2")),
    )


@pytest.mark.parametrize("activation", ["relu", "tanh", "relu+tanh"])
@pytest.mark.parametrize("hidden_count", [1, 3])
def test_encoding_inverts_decoding(hidden_count, activation):
    assert encode_activation(decode_layers(hidden_count, activation)) == activation


@pytest.mark.parametrize(
    "operations",
    ["dense relu dense tanh dense", "dense relu", "relu dense", "dense dense", "tanh"],
)
def test_layers_that_the_stored_form_cannot_hold_are_refused(operations):
    with pytest.raises(ValueError, match="cannot describe the layers"):
        encode_activation(layers_of(operations.split()))


def test_an_unknown_operation_is_named():
    with pytest.raises(ValueError, match="cannot run the layer 'mystery'"):
        decode_layers(1, "mystery")
