"""Finds the runs in the folders given, and groups those that differ only in their seed."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from headrace.config.settings import Settings
from headrace.core.errors import BadInput
from headrace.report.reading import Run, read_run
from headrace.runs import folder, store
from headrace.runs.store import Place

Folder = str | os.PathLike[str]


@dataclass
class Group:
    """Runs that differ only in their seed. The report draws them as one line in a band."""

    index: int  # its place among the groups, which gives it its colour
    common_settings: Settings
    labels: list[str] = field(default_factory=list)  # of the folders that its runs came from
    runs: list[Run] = field(default_factory=list)

    @property
    def name(self) -> str:
        if len(self.labels) <= 2:
            return ", ".join(self.labels)
        return f"{self.labels[0]} and {len(self.labels) - 1} more"


def read_groups(folders: Sequence[Folder]) -> list[Group]:
    """Read run folders and `--seeds` folders. A run that is named twice counts once."""
    groups: list[Group] = []
    seen_paths = set()
    for label, place in _labelled(folders):
        for name, path in _runs_in(place, label).items():
            if str(path) not in seen_paths:
                seen_paths.add(str(path))
                _add_run(groups, read_run(folder.open_run(path), name), label)
    return groups


def _labelled(folders: Sequence[Folder]) -> list[tuple[str, Place]]:
    """Each distinct folder with a label: its name, or its whole path if the name is ambiguous."""
    places = {str(place): place for place in map(store.locate, folders)}
    name_counts = Counter(place.name for place in places.values())
    labelled = []
    for whole_path, place in places.items():
        has_own_name = place.name and name_counts[place.name] == 1
        labelled.append((place.name if has_own_name else whole_path, place))
    return labelled


def _runs_in(place: Place, label: str) -> dict[str, Place]:
    """By name: the seeds of a `--seeds` folder that have begun, or else the folder itself."""
    try:
        holds_seeds = store.exists(place / folder.SEEDS)
    except OSError:  # `open_run` will say why
        holds_seeds = False
    if not holds_seeds:
        return {label: place}
    paths = [place / name for name in store.names(place) if name.startswith("seed-")]
    paths = [path for path in paths if folder.has_begun(path)]
    if not paths:
        raise BadInput(f"{place} holds no run yet: its first seed has not begun.")
    paths.sort(key=lambda path: (len(path.name), path.name))  # seed-9 before seed-10
    return {f"{label}/{path.name}": path for path in paths}


def _add_run(groups: list[Group], run: Run, label: str) -> None:
    settings = replace(run.settings, seed=0, seeds=None)
    group = next((group for group in groups if group.common_settings == settings), None)
    if group is None:
        group = Group(len(groups), settings)
        groups.append(group)
    if label not in group.labels:
        group.labels.append(label)
    group.runs.append(run)
