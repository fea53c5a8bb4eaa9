"""Loads a task together with the record of what it was made from."""

import json

from headrace.config import keywords
from headrace.config.settings import TaskSettings
from headrace.envs import sources, task_files
from headrace.envs.api import Task
from headrace.envs.loading import load_task
from headrace.envs.sources.code_folders import code_folders
from headrace.runs.origin import Origin, versions


def load_with_origin(settings: TaskSettings) -> tuple[Task, Origin]:
    """Only a user's own task has its trace recorded, since versions identify the rest.

    The origin's `row` is empty: it depends on the algorithm.
    """
    with task_files.recording(settings) as files:
        task = load_task(settings)
    is_own = bool(files.texts) or any(code_folders(sources.locate(settings)))
    trace = task.digest if is_own else None
    env_args = json.loads(keywords.as_text(settings.env_args))
    return task, Origin(versions(), files.texts, trace, {}, files.digests, env_args)
