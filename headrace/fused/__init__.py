"""Internal: an MLP's forward and backward pass as our own machine code, for a CPU learner.

XLA runs each layer over the whole batch, with a pass through memory for every elementwise step.
Here a block of rows goes through all the layers while it is in the cache, and threads share the
blocks. `mlp.FusedMlp` is the entry point. See docs/architecture.md.
"""
