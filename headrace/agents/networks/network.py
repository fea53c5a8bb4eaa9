"""A flax module with the size of its inputs, made symmetric if the run asks for that."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from headrace.agents.networks.mlp import Mlp, MlpRunner
from headrace.agents.networks.tying import before_tying, tied_mlp
from headrace.policies.symmetry import Reflection

Variables = dict[str, Any]  # a flax module's, as its `init` returns them


class Network:
    """Maps [B, input_size] to [B, outputs].

    With `reflections`, one of the inputs and one of the outputs, it maps a mirrored input to the
    mirrored output. The built-in MLP does that by tied weights. Any other module runs twice.
    """

    def __init__(
        self,
        module: nn.Module,
        input_size: int,
        outputs: int,
        reflections: tuple[Reflection, Reflection] | None,
        runner: MlpRunner | None = None,
    ) -> None:
        self.module = module
        self.input_size = input_size
        self.outputs = outputs
        self._reflections = reflections
        self._runner = runner

    def init(self, key: Array) -> Variables:
        variables = {"params": {}, **self.module.init(key, jnp.zeros((1, self.input_size)))}
        if self._reflections and isinstance(self.module, Mlp):
            return {"params": before_tying(variables["params"])}
        return variables

    def apply(self, variables: Variables, x: Array) -> Array:
        """Only the collection `params` learns. Any other stays as `init` made it."""
        variables = {**jax.lax.stop_gradient(variables), "params": variables["params"]}
        if self._reflections is None:
            return self._run(variables, x)
        inputs, outputs = self._reflections
        if isinstance(self.module, Mlp):
            return self._run({"params": tied_mlp(variables["params"], inputs, outputs)}, x)
        return (self._run(variables, x) + outputs(self._run(variables, inputs(x)))) / 2

    def _run(self, variables: Variables, x: Array) -> Array:
        if self._runner and isinstance(self.module, Mlp):
            return self.module.run_by(self._runner, variables["params"], x)
        outputs: Any = self.module.apply(variables, x)
        return outputs.astype(jnp.float32)
