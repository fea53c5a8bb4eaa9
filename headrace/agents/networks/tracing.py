"""Derives a list of layers from a flax module, by intercepting the calls of its submodules."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np
from flax.linen.module import InterceptorContext

from headrace.agents.networks.mlp import Activation
from headrace.policies.layers import DENSE, Arrays, Layer, layers_of

Variables = Mapping[str, Any]  # a flax module's, as its `init` returns them


class FlaxLayer(NamedTuple):
    """How one class of flax module maps to an entry of `policies.layers.OPERATIONS`."""

    operation: Callable[[Any], str]  # from the module to the entry's key
    params: tuple[str, ...] = ()  # flax's names for the operation's weights, in the same order


FLAX_LAYERS: dict[type[nn.Module], FlaxLayer] = {
    nn.Dense: FlaxLayer(lambda module: DENSE, ("kernel", "bias")),
    Activation: FlaxLayer(lambda module: module.function),
}


class TracedNetwork(NamedTuple):
    """A flax module as a list of layers."""

    layers: tuple[Layer, ...]
    widths: tuple[int, ...]  # of each layer's outputs
    param_paths: dict[str, tuple[str, ...]]  # where each of the layers' weights is among `params`

    def arrays(self, variables: Variables) -> Arrays:
        """The module's parameters, under the names that the layers read."""
        arrays = {}
        for name, path in self.param_paths.items():
            node = variables["params"]
            for key in path:
                node = node[key]
            arrays[name] = node
        return arrays


class _Call(NamedTuple):
    operation: str
    width: int
    param_paths: list[tuple[str, ...]]


class _Recorder:
    """A flax interceptor that lists the layers called, and checks that they form one chain."""

    def __init__(self, inputs: jax.Array) -> None:
        self.calls: list[_Call] = []
        self._latest = inputs

    def __call__(
        self, method: Callable[..., Any], args: Any, kwargs: Any, context: InterceptorContext
    ) -> Any:
        outputs = method(*args, **kwargs)
        if context.method_name != "__call__":
            return outputs
        module = context.module
        if type(module) in FLAX_LAYERS:
            self._record(module, args[0], outputs)
        elif outputs is not self._latest:
            raise ValueError(
                f"{type(module).__name__} computes something that is not a layer of FLAX_LAYERS, "
                "so a policy cannot be derived from it."
            )
        return outputs

    def _record(self, module: nn.Module, inputs: jax.Array, outputs: jax.Array) -> None:
        flax_layer = FLAX_LAYERS[type(module)]
        if inputs is not self._latest:
            raise ValueError(
                f"{module.name} does not take the outputs of the layer before it, so a policy "
                "cannot be derived from its network. Make each step a layer of FLAX_LAYERS."
            )
        params = sorted(module.variables.get("params", ()))
        if params != sorted(flax_layer.params):
            raise ValueError(
                f"{module.name} has the parameters {params}, and its entry in FLAX_LAYERS has "
                f"{sorted(flax_layer.params)}."
            )
        param_paths = [(*module.path, name) for name in flax_layer.params]
        self.calls.append(_Call(flax_layer.operation(module), outputs.shape[-1], param_paths))
        self._latest = outputs


def trace_network(module: nn.Module, input_size: int) -> TracedNetwork:
    """Lists a module's layers, without computing. Raises ValueError if it does anything else."""
    calls: list[_Call] = []

    def initialise(key: jax.Array, inputs: jax.Array) -> None:
        recorder = _Recorder(inputs)
        with nn.intercept_methods(recorder):
            module.init(key, inputs)
        calls.extend(recorder.calls)

    jax.eval_shape(initialise, np.zeros(2, np.uint32), np.zeros((1, input_size), np.float32))
    layers = layers_of(call.operation for call in calls)
    param_paths: dict[str, tuple[str, ...]] = {}
    for layer, call in zip(layers, calls, strict=True):
        param_paths.update(zip(layer.weights, call.param_paths, strict=True))
    return TracedNetwork(layers, tuple(call.width for call in calls), param_paths)
