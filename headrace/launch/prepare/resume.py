"""`resume`: what a stored run goes on from, and which of its settings may change."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from headrace.config import conflicts, loader
from headrace.config.settings import CHANGEABLE, SETTINGS, Settings
from headrace.core.errors import BadInput
from headrace.core.messages import Checkpoint
from headrace.envs import sources
from headrace.launch.plan import EnvInfo
from headrace.launch.prepare import warm_start
from headrace.launch.prepare.request import RESUME_MARK, RunRequest
from headrace.runs import checkpoints, folder, origin, store
from headrace.runs.logs import read_metrics
from headrace.runs.seeds import SeedsFolder

_LIMITS = ("steps", "seconds", "target_return")
_ENV = ("env", "env_args", "randomize")
_NOT_COMPARED = (*CHANGEABLE, "out", "resume", "init_from", "checkpoint")


def request_for(path: Any, given: Mapping[str, Any]) -> RunRequest:
    """The request of `resume`, for a run or for a folder of seeds."""
    out = loader.parse("DIR", path if store.is_local(path) else str(path), SETTINGS["out"].kind)
    overrides = loader.clean(given) | {"out": out, "resume": True}
    conflicts.refuse_two_runtimes(overrides)
    if group := SeedsFolder.open(out):
        overrides["seeds"] = tuple(group.seeds)
    else:
        folder.open_run(out)
    return RunRequest(overrides, is_resume_command=True)


def choices(path: Any, given: Mapping[str, Any]) -> dict[str, Any]:  # TRANSITIONAL
    return {**request_for(path, given).overrides, RESUME_MARK: True}


def for_seeds(group: SeedsFolder, request: RunRequest) -> dict[int, RunRequest]:
    """Each seed's request. Under `resume`, a seed that has not begun copies the first that has."""
    common = {name: value for name, value in request.overrides.items() if name != "seeds"}
    overrides = {seed: common | {"seed": seed, "out": str(group.run(seed))} for seed in group.seeds}
    begun = [seed for seed in group.seeds if store.exists(group.run(seed) / folder.CONFIG)]
    if request.is_resume_command and len(begun) < len(overrides):
        if not begun:
            raise BadInput(f"no seed of {group.path} has begun. Repeat its command, with --resume.")
        shared = StoredRun(RunRequest(overrides[begun[0]])).overrides
        overrides |= {seed: shared | own for seed, own in overrides.items() if seed not in begun}
    return {seed: replace(request, overrides=own) for seed, own in overrides.items()}


def find_stored_run(request: RunRequest) -> "StoredRun | None":
    """The run that the request resumes. None if it asks for no resume, or the run has not begun."""
    overrides = request.overrides
    if overrides.get("resume") and folder.holds(overrides["out"], folder.MARK):
        return StoredRun(request)
    return None


class StoredRun:
    """A run as its folder has it, with the changes that are asked for."""

    def __init__(self, request: RunRequest) -> None:
        self.given = given = request.overrides
        self.path = folder.open_run(given["out"])
        self._seconds_count_from_now = request.is_resume_command
        self.checkpoint: Checkpoint | None = None
        self.notes: list[str] = []
        with folder.using(self.path):
            self.summary: dict[str, Any] = folder.read_json(self.path / folder.SUMMARY, {})
            is_bare = "env" in given and not store.exists(self.path / folder.CONFIG)
            last = read_metrics(self.path)[-1:]
        self.wall_seconds = max(facts.get("wall_seconds", 0) for facts in (self.summary, *last))
        if is_bare:  # it was killed between its first two files
            self.overrides, self._stored = dict(given), None
            return
        self._stored = stored = folder.stored_settings(self.path)
        self._refuse_changes(stored)
        changes = {name: given[name] for name in (*CHANGEABLE, "out") if name in given}
        if "address" in changes:
            changes.setdefault("in_process", False)
        overrides = loader.as_choices(stored) | changes | self._limits(stored)
        self.overrides = {name: value for name, value in overrides.items() if value is not None}

    def _reached(self, limits: Mapping[str, Any]) -> set[str]:
        now = (self.summary.get("env_steps"), self.wall_seconds, self.summary.get("eval_return"))
        pairs: Any = zip(_LIMITS, now, map(limits.get, _LIMITS), strict=True)
        return {name for name, at, limit in pairs if None not in (at, limit) and at >= limit}

    def _limits(self, stored: Settings) -> dict[str, Any]:
        """A new limit lifts the stored ones that would end the run at once."""
        limits = {name: getattr(stored, name) for name in _LIMITS}
        asked = {name: self.given[name] for name in _LIMITS if name in self.given}
        if "seconds" in asked and self._seconds_count_from_now:
            asked["seconds"] = round(asked["seconds"] + self.wall_seconds, 2)
        if asked.keys() & {"steps", "seconds"}:
            limits |= dict.fromkeys(("seconds", *self._reached(limits)))
        return limits | asked

    @property
    def is_finished(self) -> bool:
        return self.summary.get("status") == "done" and bool(self._reached(self.overrides))

    def _refuse_changes(self, stored: Settings) -> None:
        given = {k: v for k, v in self.given.items() if k not in _NOT_COMPARED and v != "auto"}
        if "env" in self.given:
            env = sources.locate(Settings(env=self.given["env"])).env
            if sources.backends(env) is not None or sources.backends(stored.env) is not None:
                given = {"env": env} | given  # only a user's own may move or be renamed
        for name in [name for name in given if name not in loader.unread(given, stored.algo)]:
            if given[name] != (had := getattr(stored, name)):
                raise BadInput(
                    f"{name}: {given[name]} was given, and the run in {self.path} has {had}, which "
                    "cannot change. Leave it out, or start a new run with --init-from."
                )

    def refuse_format_1(self) -> None:
        if folder.read_json(self.path / folder.MARK)["format"] == 1:
            raise BadInput(
                f"{self.path} has format 1, which saved the policy alone. It cannot go on."
            )

    def load(self) -> None:
        """The newest checkpoint that is sound, if the run got as far as one."""
        if not checkpoints.any_saved(self.path):
            self.notes.append("The run had not reached a checkpoint, so it starts again.")
            return
        self.checkpoint = saved = checkpoints.load(self.path, whole=True, warn=self.notes.append)
        if saved.totals is None and (s := self._stored):
            self.notes.append("Format 2 saved no optimisers or replay, so those start afresh.")
            samples = saved.gradient_steps * s.batch_size
            rows = round(samples / s.ratio) if s.ratio else saved.env_steps
            totals = {"env_steps": saved.env_steps, "samples": samples, "rows_stored": rows}
            self.checkpoint = saved._replace(totals=totals)

    def refuse_missing_env(self) -> None:
        try:
            sources.locate(Settings(**{k: v for k, v in self.overrides.items() if k in _ENV}))
        except BadInput as error:
            copy = self.path / folder.SOURCE
            kept = f" The run has a copy of its source under {copy}." * store.exists(copy)
            advice = " If it has moved, name it with the flag." * ("no file" in str(error))
            raise BadInput(f"{error}{advice}{kept}") from None

    def compare(self, settings: Settings, env_info: EnvInfo) -> None:
        """Refuses an env that no longer fits, and notes any other change."""
        assert env_info.origin is not None
        with folder.using(self.path):
            then = origin.latest(self.path)
        if self.checkpoint and self.checkpoint.networks:
            shapes = {name: array.shape for name, array in self.checkpoint.networks.items()}
            misfit = then and warm_start.misfit(then.row, env_info.origin.row)
            if misfit := misfit or warm_start.misfit(shapes, env_info.network_shapes):
                raise BadInput(
                    f"env: {settings.env} has other observations or actions than the run in "
                    f"{self.path}: {misfit}. It cannot go on with them."
                )
        self.notes += self._changes(settings)
        self.notes += origin.differences(then, env_info.origin) if then else ()

    def _changes(self, settings: Settings) -> Iterator[str]:
        for name in (*_ENV, "learning_rate", "precision"):
            then, now = (getattr(s or settings, name) for s in (self._stored, settings))
            if then != now:
                yield f"{name} was {then}, and is {now}."
