"""EnvPool's port of a Playground task, on one thread, with random actions. It resets by itself."""

import json
import sys

import envpool
import numpy as np
from turns import serve


def main(task, envs, first_steps, seconds):
    pool = envpool.make_gymnasium(f"{task}-v1", num_envs=envs, num_threads=1)
    shape = (envs, *pool.action_space.shape)
    rng = np.random.default_rng(0)

    def step():
        pool.step(rng.random(shape) * 2 - 1)
        return envs

    pool.reset()
    for _ in range(first_steps):
        step()
    serve({"steps": step}, seconds)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
