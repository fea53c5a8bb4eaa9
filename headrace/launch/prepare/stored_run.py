"""A run that is to be resumed: what it goes on from, and which of its settings may change."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from headrace.config import algorithms, keywords, loader
from headrace.config.declaration import Mark
from headrace.config.settings import ALGOS, SETTINGS, Settings, agent_code, marked
from headrace.core.errors import BadInput, MissingFile
from headrace.core.messages import Checkpoint, Score
from headrace.envs import sources
from headrace.envs.sources import user_code
from headrace.launch.plan import EnvInfo
from headrace.launch.prepare.request import RunRequest
from headrace.launch.prepare.warm_start import network_mismatch, shape_mismatch
from headrace.runs import checkpoints, folder, origin, store
from headrace.runs.logs import last_metrics
from headrace.runs.origin import Origin

# The ledger's samples give the gradient steps only with the same `batch_size`.
_BOUND_TO_CHECKPOINTS = (*marked(Mark.SHAPES_NETWORKS | Mark.INHERITED), "batch_size")
# A resume refuses these as flags, but takes them from an edited config.toml.
_SHAPING_RETURNS = ("backend", "episode_length", "action_repeat")


class StoredRun:
    """A run as its folder has it, with the changes that a request asks for.

    Making one reads only small files, and refuses a change that is not allowed.
    `load_checkpoint` reads the rest.
    """

    def __init__(self, request: RunRequest) -> None:
        given = request.overrides
        self._request = request
        self.path = folder.open_run(given["out"])
        self.checkpoint: Checkpoint | None = None
        self.warnings: list[str] = []  # held back until the run is accepted
        self.has_other_task = False  # than its checkpoints were scored in. `compare` sets it
        with folder.using(self.path):
            self.summary: dict[str, Any] = folder.read_summary(self.path)
            has_begun = folder.has_begun(self.path)
            last_line = last_metrics(self.path)
        # A killed run's metrics reach further than its summary.
        self.wall_seconds: float = max(
            self.summary.get("wall_seconds", 0), last_line.get("wall_seconds", 0)
        )
        self.config_warnings: list[str] = []  # they may explain a refusal, so they go with it
        self._stored: Settings | None = None
        self._edited: dict[str, Any] = {}  # what the run wrote, where config.toml now differs
        if "env" in given and not has_begun:  # it was killed between its first two files
            self.overrides = dict(given)
        else:
            self._stored = folder.stored_settings(self.path, self.config_warnings.append)
            self.warnings += self.config_warnings
            self._edited = folder.edited_settings(self.path, self._stored)
            self._refuse_unfit_edits(self._stored)
            self._refuse_fixed_changes(self._stored)
            self.overrides = self._with_changes(self._stored)

    @property
    def is_finished(self) -> bool:
        """Whether the run is done, and the request gives it nothing more to do."""
        return self.summary.get("status") == "done" and bool(self._reached_limits(self.overrides))

    def refuse_format_1(self) -> None:
        if folder.read_json(self.path / folder.MARK)["format"] == 1:
            raise BadInput(
                f"{self.path / folder.MARK} has format 1, which saved the policy alone. "
                "The run cannot go on."
            )

    def refuse_missing_code(self) -> None:
        """Raises if the user's code cannot be found, and says how to get it back."""
        names = [name for name in marked(Mark.NAMES_ENV) if name in self.overrides]
        try:
            sources.locate(Settings(**{name: self.overrides[name] for name in names}))
            for setting, name in agent_code(Settings(**self.overrides)).items():
                user_code.locate(setting, name)
        except BadInput as error:
            sentences = [str(error)]
            if isinstance(error, MissingFile):
                sentences.append("If it has moved, name it with the flag.")
            copy = self.path / folder.SOURCE
            if store.exists(copy):
                sentences.append(f"The run has a copy of its source under {copy}.")
            raise BadInput(" ".join(sentences)) from None

    def load_checkpoint(self) -> None:
        """Sets `checkpoint` to the newest that is sound, if the run got as far as one."""
        if not checkpoints.any_saved(self.path):
            checkpoints.refuse_if_lost(self.path)
            self.warnings.append("The run had not reached a checkpoint, so it starts again.")
            return
        saved = checkpoints.load(self.path, whole=True, warn=self.warnings.append)
        if saved.totals is None and self._stored:
            self.warnings.append("Format 2 saved no optimisers or replay, so those start afresh.")
            saved = saved._replace(totals=_estimated_totals(saved, self._stored))
        self.checkpoint = saved

    def compare(self, settings: Settings, env_info: EnvInfo) -> None:
        """Refuses an env that no longer fits the run, and adds a warning for any other change."""
        assert env_info.origin is not None
        with folder.using(self.path):
            old_origin = origin.latest(self.path, self.warnings.append)
        if mismatch := self._shape_mismatch(old_origin, env_info):
            other_cause = f"the run's {folder.CONFIG} or {folder.ORIGIN} is damaged"
            if agent_code(settings):
                other_cause = f"your algorithm or network has changed: see {folder.SOURCE}"
            raise BadInput(
                f"env: {settings.env} has other observations or actions than the run in "
                f"{self.path}: {mismatch}. It cannot go on with them. If the env is the same, "
                f"then {other_cause}."
            )
        if self._stored:
            for name in marked(Mark.CHANGE_NOTED):
                old = getattr(self._stored, name)
                new = getattr(settings, name)
                if old != new:
                    self.warnings.append(f"{name} was {old}, and is {new}.")
        if old_origin:
            self.warnings += origin.differences(old_origin, env_info.origin)
        if self.checkpoint and self._is_other_task(settings, old_origin, env_info.origin):
            self.has_other_task = True
            warning = (
                "The task has changed, so `best` starts afresh. The earlier checkpoints are kept, "
                "by their steps."
            )
            if not settings.on_policy:
                warning += " Saved replay keeps its old rewards until it is overwritten."
            self.warnings.append(warning)

    @property
    def has_new_keywords(self) -> bool:
        """Whether the request changes `env_args` or `eval_env_args`."""
        stored = self._stored or Settings()
        return any(
            keywords.as_text(getattr(stored, name)) != keywords.as_text(self.overrides.get(name))
            for name in ("env_args", "eval_env_args")
        )

    def _is_other_task(self, settings: Settings, old: Origin | None, new: Origin) -> bool:
        """Whether an evaluation may now give a policy another return than it did."""
        stored = self._stored
        if stored is None or (old and origin.have_same_trace(old, new)):
            return False
        if any(name in self._edited for name in _SHAPING_RETURNS):
            return True
        stored = replace(stored, **self._edited)  # what ran
        old_keywords = old.env_args if old and old.env_args is not None else stored.env_args
        if keywords.as_text(old_keywords) != keywords.as_text(settings.env_args):
            return True
        if keywords.as_text(stored.eval_env_args) != keywords.as_text(settings.eval_env_args):
            return True
        for name in marked(Mark.USER_CODE):
            if _function_name(getattr(stored, name)) != _function_name(getattr(settings, name)):
                return True
        return old is not None and origin.have_other_contents(old, new)

    def _shape_mismatch(self, old_origin: Origin | None, env_info: EnvInfo) -> str | None:
        """Describes a field of a saved row, or else a saved array, that the env no longer fits."""
        if not (self.checkpoint and self.checkpoint.networks):
            return None
        in_rows = None
        if old_origin and env_info.origin:
            in_rows = shape_mismatch(old_origin.row, env_info.origin.row)
        return in_rows or network_mismatch(self.checkpoint, env_info)

    def _refuse_unfit_edits(self, stored: Settings) -> None:
        """Raises if config.toml has changed in a setting that gives a checkpoint its meaning."""
        for name, written in self._edited.items():
            if name in _BOUND_TO_CHECKPOINTS:
                raise BadInput(
                    f"{self.path / folder.CONFIG} has changed: {name} was {written}, and is "
                    f"{getattr(stored, name)}, but it cannot change. Put it back, or delete that "
                    "file to use the run's own copy."
                )

    def _refuse_fixed_changes(self, stored: Settings) -> None:
        """Raises if the request gives another value to a setting that cannot change."""
        given = self._request.overrides
        fixed = {}
        if "env" in given:
            env = sources.locate(Settings(env=given["env"])).env
            if not (_is_users_env(env) and _is_users_env(stored.env)):  # those may move
                fixed["env"] = env
        stored_code = agent_code(stored)
        for name in given.keys() & marked(Mark.AGENT_CODE):  # so may these
            if not (name in stored_code and algorithms.is_same(stored_code[name], given[name])):
                fixed[name] = given[name]
        free = marked(Mark.CHANGEABLE | Mark.START_ONLY)
        for name, value in loader.over(vars(stored), given).items():
            if name not in free and (value != "auto" or name in marked(Mark.SHAPES_NETWORKS)):
                fixed[name] = value
        unused = self._unread(fixed, stored)
        for name, value in fixed.items():
            stored_value = getattr(stored, name)
            if name not in unused and value != stored_value:
                raise BadInput(
                    f"{name}: {value} was given, and the run in {self.path} has {stored_value}, "
                    "which cannot change. Leave it out, or start a new run with --init-from."
                )

    def _unread(self, names: Iterable[str], stored: Settings) -> list[str]:
        """A user's algorithm has yet to be loaded, but its config has only what it reads."""
        if stored.algo in ALGOS:
            return loader.unread(names, stored.algo)
        written = folder.written_names(self.path)
        return [name for name in names if SETTINGS[name].only_for and name not in written]

    def _with_changes(self, stored: Settings) -> dict[str, Any]:
        """Overrides that give the stored settings, but for what the request changes."""
        given = self._request.overrides
        changes = {name: given[name] for name in (*marked(Mark.CHANGEABLE), "out") if name in given}
        if "address" in changes:
            changes.setdefault("in_process", False)
        stored_keywords = {"env_args": stored.env_args, "eval_env_args": stored.eval_env_args}
        changes = loader.over(stored_keywords, changes)
        overrides = loader.as_overrides(stored) | changes | self._new_limits(stored)
        return {name: value for name, value in overrides.items() if value is not None}

    def _new_limits(self, stored: Settings) -> dict[str, Any]:
        """New `steps` or `seconds` lift the stored `seconds`, and every limit that is reached."""
        given = self._request.overrides
        limits = {name: getattr(stored, name) for name in marked(Mark.LIMIT)}
        asked = {name: given[name] for name in limits if name in given}
        if "seconds" in asked and self._request.is_resume_command:
            asked["seconds"] = round(asked["seconds"] + self.wall_seconds, 2)
        if "steps" in asked or "seconds" in asked:
            for name in ("seconds", *self._reached_limits(limits)):
                limits[name] = None
        return limits | asked

    def _reached_limits(self, limits: Mapping[str, Any]) -> list[str]:
        so_far = {
            "steps": self.summary.get("env_steps"),
            "seconds": self.wall_seconds,
            "target_return": Score.of_run(self.summary).ranked_return,
        }
        return [
            name
            for name, value in so_far.items()
            if value is not None and limits.get(name) is not None and value >= limits[name]
        ]


def _is_users_env(env: str) -> bool:
    return sources.backends(env) is None


def _function_name(name: str | None) -> str:
    """The last part of `file.py:function` or `<function>`, which stays when the code moves."""
    return (name or "").rpartition(":")[2].strip("<>")


def _estimated_totals(saved: Checkpoint, stored: Settings) -> dict[str, int]:
    """The ledger's counters for a checkpoint of format 2, which did not save them."""
    samples = saved.gradient_steps * stored.batch_size
    rows = round(samples / stored.ratio) if stored.ratio else saved.env_steps
    return {"env_steps": saved.env_steps, "samples": samples, "rows_stored": rows}
