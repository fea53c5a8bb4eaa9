"""`--teacher`: loads the policy that a student imitates, and refuses one that does not fit."""

from collections.abc import Mapping
from typing import Any

from headrace.config.settings import Settings
from headrace.core.errors import BadInput
from headrace.launch.prepare.same_spaces import space_mismatch
from headrace.policies.policy import Policy
from headrace.policies.spaces import EnvSpec
from headrace.runs import checkpoints, folder, teacher_copy
from headrace.runs.store import Place


def load(
    overrides: Mapping[str, Any], resumed: Place | None
) -> tuple[dict[str, Any], Policy | None]:
    """The overrides with the teacher's full path, and its policy. A resume uses the run's copy."""
    if "teacher" not in overrides:
        return dict(overrides), None
    if resumed:
        with folder.using(resumed):
            if copy := teacher_copy.load(resumed):
                return dict(overrides), copy
    try:
        run = folder.open_run(overrides["teacher"])
        policy = checkpoints.load(run).policy
    except BadInput as error:
        raise BadInput(f"teacher: {error}") from None
    if policy.spec.carry_size:
        raise BadInput(
            f"teacher: the policy of {run} has memory, and a teacher is asked about single steps. "
            "Train one with no --memory, which sees what it needs: --policy-obs."
        )
    return {**overrides, "teacher": str(run.absolute())}, policy


def refuse_other_device(teacher: Policy, device: str) -> None:
    """The learner runs the teacher, and a program for XLA is stored for the CPU alone."""
    if device == "gpu" and (unsupported := teacher.spec.network.unsupported):
        raise BadInput(f"teacher: it uses {unsupported}, so it runs only with --device cpu.")


def refuse_other_spaces(teacher: Policy, spec: EnvSpec, settings: Settings) -> None:
    """Raises unless the teacher can act in the student's env, and its actions mean the same."""
    if mismatch := space_mismatch(teacher.spec, spec, settings.env):
        raise BadInput(f"teacher: {mismatch}")
    bounds = teacher.spec.action_low, teacher.spec.action_high
    if spec.action_bounds and spec.action_bounds != bounds:
        raise BadInput(
            f"teacher: its actions run from {bounds[0]} to {bounds[1]}, and those of "
            f"{settings.env} from {spec.action_bounds[0]} to {spec.action_bounds[1]}."
        )
    if teacher.spec.control_period != spec.control_period:
        raise BadInput(
            f"teacher: it acts every {teacher.spec.control_period} s, and the student would every "
            f"{spec.control_period} s. Give the teacher's --action-repeat and --env-args."
        )
