"""What a JAX env's episodes keep. tests/actors/test_episodes.py holds how they begin and end."""

from headrace.envs.tasks.jax_task import JaxTask
from tests import toys


def test_state_that_no_step_reads_is_not_kept():
    episode = JaxTask(toys.OwnInfo()).reset.result
    assert (episode.state.obs, set(episode.state.info)) == (None, {"count", "steps"})
    assert None not in episode.state.info.values()
