"""The search: Optuna proposes trials and prunes them, and its journal lets them go on later."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from headrace.config.settings import Settings
from headrace.core.errors import RunFailed
from headrace.core.events import MetricsLine
from headrace.core.messages import Score
from headrace.monitor.display import say
from headrace.report.sweep import Status, TrialResult
from headrace.runs import folder
from headrace.tools.sweep.space import Space
from headrace.tools.sweep.workers import Job

JOURNAL = "study.journal"
_STUDY = "sweep"
_STAGES = 10  # trials are compared at each tenth of their length
_FIRST_PRUNING_STAGE = 3
_UNPRUNED_TRIALS = 4  # must have finished before any is pruned
_RANDOM_TRIALS = 8  # before the sampler models the returns
_MOST_FIRST_FAILURES = 5
_STATUSES = {
    TrialState.COMPLETE: Status.DONE,
    TrialState.PRUNED: Status.PRUNED,
    TrialState.FAIL: Status.FAILED,
}


class Search:
    """One study in a sweep's folder. `settings` are a trial's, for its limits and its preset."""

    def __init__(self, path: Path, space: Space, settings: Settings) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
        self._path = path
        self._space = space
        self._settings = settings
        # The folder's own lock keeps other writers out. Optuna's would outlast a kill.
        self._storage = JournalStorage(JournalFileBackend(str(path / JOURNAL), _NoLock()))
        self._study = optuna.create_study(
            storage=self._storage,
            study_name=_STUDY,
            direction="maximize",
            load_if_exists=True,
            pruner=optuna.pruners.MedianPruner(_UNPRUNED_TRIALS, _FIRST_PRUNING_STAGE),
        )
        # A resumed sweep needs another seed, or it would propose its first trials again.
        self._study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS,
            seed=(settings.seed + len(self._study.trials)) % 2**32,
            constant_liar=True,
        )
        if not self._study.trials:
            self._study.enqueue_trial(self._parameters_of_preset())

    def _parameters_of_preset(self) -> dict[str, Any]:
        """The first trial has the preset's values, where the ranges hold them."""
        values = asdict(self._settings)
        ranges = self._space.ranges
        found = {name: ranges[name].parameter_for(values[name]) for name in ranges.keys() & values}
        return {name: parameter for name, parameter in found.items() if parameter is not None}

    def jobs(self, trials: int) -> Iterator[Job]:
        """First the trials that were cut short, and then new ones until there are `trials`."""
        study_id = self._storage.get_study_id_from_name(_STUDY)
        for begun in self._study.get_trials(states=[TrialState.RUNNING]):
            trial_id = self._storage.get_trial_id_from_study_id_trial_number(study_id, begun.number)
            yield self._job(optuna.Trial(self._study, trial_id))
        while sum(each.state != TrialState.WAITING for each in self._study.trials) < trials:
            yield self._job(self._study.ask())

    def _job(self, trial: optuna.Trial) -> Job:
        values = self._space.suggest(trial)
        trial.set_user_attr("values", values)
        overrides = self._space.overrides(values)
        overrides["seed"] = (self._settings.seed + trial.number) % 2**32
        if self._settings.steps:
            overrides.setdefault("eval_every", max(1, self._settings.steps // _STAGES))
        path = self._path / f"trial-{trial.number}"
        return Job(path, overrides, partial(self._tell, trial), partial(self._is_poor, trial))

    def _is_poor(self, trial: optuna.Trial, evaluation: MetricsLine) -> bool:
        settings = self._settings
        progress = max(
            evaluation["eval_env_steps"] / (settings.steps or math.inf),
            evaluation["eval_wall_seconds"] / (settings.seconds or math.inf),
        )
        stage = int(progress * _STAGES)
        reported = self._study.trials[trial.number].intermediate_values
        if stage >= _STAGES or stage in reported or "eval_return" not in evaluation:
            return False
        trial.report(evaluation["eval_return"], stage)
        return trial.should_prune()

    def _tell(self, trial: optuna.Trial, job: Job, error: str | None) -> None:
        score = final_return(job.path)
        if score is not None:
            self._study.tell(trial, score)
        elif job.was_stopped:
            self._study.tell(trial, state=TrialState.PRUNED)
        else:
            trial.set_user_attr("error", error or "its last evaluation gave NaN or huge numbers")
            self._study.tell(trial, state=TrialState.FAIL)
        results = self.results()
        say(next(each for each in results if each.number == trial.number).in_words)
        if len(results) >= _MOST_FIRST_FAILURES and all(each.error for each in results):
            raise RunFailed(f"the first {len(results)} trials failed. The last: {error}")

    def results(self) -> list[TrialResult]:
        """The trials that have ended, in order."""
        return [
            TrialResult(
                number=trial.number,
                status=_STATUSES[trial.state],
                eval_return=trial.value,
                values=trial.user_attrs["values"],
                curve={stage / _STAGES: x for stage, x in trial.intermediate_values.items()},
                error=trial.user_attrs.get("error"),
            )
            for trial in self._study.get_trials(states=list(_STATUSES))
        ]


class _NoLock(optuna.storages.journal.JournalFileOpenLock):
    def __init__(self) -> None:
        pass

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


def final_return(run: Path) -> float | None:
    """None unless the run is done, and no episode of its last evaluation was bad."""
    summary = folder.read_json(run / folder.SUMMARY, {})
    return Score.of_run(summary).ranked_return if summary.get("status") == "done" else None
