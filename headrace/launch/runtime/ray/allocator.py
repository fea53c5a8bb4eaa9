"""Which node of a cluster each role goes to. It keeps the books, and never talks to Ray."""

from dataclasses import dataclass, field

from headrace.core.roles import ACTOR, LEARNER, SHARD, kind_of
from headrace.launch.plan import Placement


@dataclass
class Site:
    id: str
    address: str
    cores: int  # that other jobs leave us
    memory_bytes: int
    gpus: int
    is_stable: bool
    is_usable: bool = True
    roles: set[str] = field(default_factory=set)

    def count(self, kind: str) -> int:
        return sum(kind_of(name) == kind for name in self.roles)


class Sites:
    """With `crowd`, actors may take the cores that are set aside for the learner."""

    def __init__(self, placement: Placement, crowd: bool) -> None:
        self._placement, self._crowd = placement, crowd
        self.sites: dict[str, Site] = {}
        self._homes: dict[str, Site] = {}

    def home(self, name: str) -> Site | None:
        return self._homes.get(name)

    def place(self, name: str) -> Site | None:
        """None if no node has room."""
        usable = [site for site in self.sites.values() if site.is_usable]
        kind = kind_of(name)
        fitting = [site for site in usable if self._fits(kind, site)]
        if kind == ACTOR and not fitting and (self._crowd or not self._actors()):
            fitting = [site for site in usable if site.count(ACTOR) < site.cores]
        if site := max(fitting, key=lambda site: self._merit(kind, site), default=None):
            site.roles.add(name)
            self._homes[name] = site
        return site

    def release(self, name: str) -> Site:
        site = self._homes.pop(name)
        site.roles.remove(name)
        return site

    def _actors(self) -> int:
        return sum(site.count(ACTOR) for site in self.sites.values())

    def _spare_cores(self, site: Site) -> int:
        # As on one machine, one core in eight is left for Ray and the shards.
        kept = self._placement.learner_threads + site.cores // 8 if LEARNER in site.roles else 0
        return site.cores - kept - site.count(ACTOR)

    def _fits(self, kind: str, site: Site) -> bool:
        needs = self._placement.role_bytes
        spare = site.memory_bytes - sum(needs.get(kind_of(name), 0) for name in site.roles)
        if kind == LEARNER:
            return self._placement.device == "cpu" or site.gpus >= 1
        return spare >= needs.get(kind, 0) and (kind != ACTOR or self._spare_cores(site) > 0)

    def _merit(self, kind: str, site: Site) -> tuple[int, ...]:
        has_learner = LEARNER in site.roles
        if kind == ACTOR:  # it fills a node before it starts on the next, so that idle ones can go
            return not has_learner, site.count(ACTOR), self._spare_cores(site)
        if kind == LEARNER:
            return site.is_stable, site.count(SHARD), site.cores
        return has_learner, site.is_stable, site.memory_bytes

    def misplaced(self) -> str | None:
        """An actor that is beside the learner, though another node has room for it."""
        if (centre := self.home(LEARNER)) is None:
            return None
        others = (site for site in self.sites.values() if site.is_usable and site is not centre)
        if centre.count(ACTOR) and any(self._fits(ACTOR, site) for site in others):
            return max(name for name in centre.roles if kind_of(name) == ACTOR)
        return None
