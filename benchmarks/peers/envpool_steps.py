"""EnvPool's port of a Playground task, on one thread, with random actions. It resets by itself."""

import json
import sys

import envpool
import numpy as np
import turns

settings = json.loads(sys.argv[1])
count = settings["envs"]
envs = envpool.make_gymnasium(f"{settings['task']}-v1", num_envs=count, num_threads=1)
shape = (count, *envs.action_space.shape)
rng = np.random.default_rng(0)


def step():
    envs.step(rng.random(shape) * 2 - 1)
    return count


envs.reset()
for _ in range(settings["first_steps"]):
    step()
turns.serve({"steps": step}, settings["seconds"])
