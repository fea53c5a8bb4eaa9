"""Works out from a robot's file what a walking task must know of it. It needs MuJoCo and no JAX."""
