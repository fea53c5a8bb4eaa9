"""`headrace.make_vec_env`: the simulator alone, as a Gymnasium `VectorEnv`."""

from gymnasium.vector import VectorEnv

from headrace.config.settings import Settings
from headrace.envs.tasks.gymnasium_task import GymnasiumTask
from headrace.tools.simulator import prepare
from headrace.tools.vector_env.gymnasium_envs import GymnasiumVectorEnv
from headrace.tools.vector_env.jax_envs import JaxVectorEnv


def open_vector_env(settings: Settings) -> VectorEnv:
    """Loads and checks the env as a run does, and opens `envs_per_actor` of it."""
    task, engine = prepare(settings)
    envs: VectorEnv
    if isinstance(task, GymnasiumTask):
        envs = GymnasiumVectorEnv(task, settings.envs_per_actor)
    else:
        envs = JaxVectorEnv(task, engine, settings.envs_per_actor)
    envs.metadata = envs.metadata | {"engine": engine.name}
    return envs
