"""`headrace eval --record`: keeps every step of an evaluation, for a NumPy archive."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.actors.collectors import Chunk
from headrace.envs.api import Task
from headrace.envs.tasks.gymnasium_task import GymnasiumTask
from headrace.policies.spaces import STATE

Columns = dict[str, NDArray[Any]]


class EpisodeRecorder:
    """Records one episode in each env, from the chunks that an evaluator plays."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._chunks: list[Columns] = []  # each [T, N, ...]
        self._counted: list[NDArray[np.bool_]] = []

    def add(self, chunk: Chunk, counted: NDArray[np.bool_]) -> None:
        """Copies a chunk. `counted` marks the [T, N] steps that belong to the episodes."""
        columns = {name: np.array(values) for name, values in self._columns(chunk).items()}
        for values in columns.values():
            values[~counted] = 0
        self._chunks.append(columns)
        self._counted.append(counted)

    def archive(self) -> bytes:
        """An .npz file of [episode, step, ...] arrays, with zeros past each episode's `length`."""
        lengths = np.concatenate(self._counted).sum(0)
        arrays: dict[str, Any] = {"length": lengths}
        for name in self._chunks[0]:
            steps = np.concatenate([columns[name] for columns in self._chunks])
            arrays[name] = np.ascontiguousarray(steps[: lengths.max()].swapaxes(0, 1))
        file = io.BytesIO()
        np.savez(file, allow_pickle=False, **arrays)
        return file.getvalue()

    def _columns(self, chunk: Chunk) -> Columns:
        spec = self._task.spec
        if spec.plain_obs:
            columns = {"obs": chunk.obs[STATE]}
        else:
            columns = {f"obs/{key}": values for key, values in chunk.obs.items()}
        columns["action"] = self._env_actions(chunk.action)
        columns["reward"] = chunk.result.reward
        columns["terminated"] = chunk.result.terminated
        columns["truncated"] = chunk.result.truncated
        for index, name in enumerate(spec.metrics):
            columns[f"metrics/{name}"] = chunk.result.metrics[..., index]
        return columns

    def _env_actions(self, actions: NDArray[np.float32]) -> NDArray[Any]:
        """[T, N, action] in [-1, 1], as the env takes them."""
        if not isinstance(self._task, GymnasiumTask):
            return actions
        return np.array([self._task.actions.for_env(step) for step in actions])
