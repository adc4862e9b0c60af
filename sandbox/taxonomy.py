"""iNaturalist's taxon tree: lineages, retired taxa and their successors."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from idtrail.errors import InputError

LIFE_ID = 48460
SPECIES_LEVEL = 10


@dataclass(slots=True, eq=False)
class Taxon:
    name: str
    rank: str
    rank_level: float
    lineage: tuple[int, ...]  # from the root down, ending in the taxon itself
    is_active: bool = True
    successor_ids: tuple[int, ...] = ()

    @classmethod
    def from_json(cls, taxon: Mapping[str, Any]) -> Self:
        # `ancestor_ids` ends in the taxon itself on an observation, but not on an identification.
        ancestors = [each for each in taxon.get("ancestor_ids") or () if each != taxon["id"]]
        return cls(
            name=taxon.get("name", ""),
            rank=taxon.get("rank", ""),
            rank_level=taxon.get("rank_level") or 0,
            lineage=(*ancestors, taxon["id"]),
            is_active=taxon.get("is_active", True),
            successor_ids=tuple(taxon.get("current_synonymous_taxon_ids") or ()),
        )

    @property
    def id(self) -> int:
        return self.lineage[-1]

    def contains(self, other: Taxon) -> bool:
        """Whether `other` is this taxon or lies below it."""
        return self.id in other.lineage

    def conflicts_with(self, other: Taxon) -> bool:
        return not self.contains(other) and not other.contains(self)

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "name": self.name,
            "rank": self.rank,
            "rank_level": self.rank_level,
            "parent_id": self.lineage[-2] if len(self.lineage) > 1 else None,
            "ancestor_ids": list(self.lineage),
            "is_active": self.is_active,
            "current_synonymous_taxon_ids": None if self.is_active else list(self.successor_ids),
        }


class Taxonomy:
    def __init__(self) -> None:
        self.by_id = {LIFE_ID: Taxon("Life", "stateofmatter", 100, (LIFE_ID,))}

    def __iter__(self) -> Iterator[Taxon]:
        return iter(self.by_id.values())

    def __getitem__(self, taxon_id: int) -> Taxon:
        return self.by_id[taxon_id]

    def put(self, taxon: Taxon) -> Taxon:
        self.by_id[taxon.id] = taxon
        return taxon

    def add(self, name: str, rank: str, rank_level: float, parent: Taxon) -> Taxon:
        return self.put(Taxon(name, rank, rank_level, (*parent.lineage, max(self.by_id) + 1)))

    def named(self, name: str) -> Taxon:
        """The finest active taxon of that name: a complex shares its name with one of its species."""
        found = [taxon for taxon in self if taxon.name == name and taxon.is_active]
        if not found:
            raise InputError(f'No active taxon is named "{name}"; choose one of `world.taxonomy`.')
        return min(found, key=lambda taxon: taxon.rank_level)

    def known_lineage(self, taxon: Taxon) -> list[Taxon]:
        """Recorded observations name their ancestors by id only, so some may be missing."""
        return [self[each] for each in taxon.lineage if each in self.by_id]

    def children(self, parent: Taxon) -> list[Taxon]:
        return [taxon for taxon in self if taxon.is_active and taxon.lineage[-2:-1] == (parent.id,)]

    def today(self, taxon: Taxon) -> Taxon:
        """The taxon itself, or its one successor once it is retired."""
        return self.by_id.get(taxon.successor_ids[0], taxon) if len(taxon.successor_ids) == 1 else taxon

    def lifted(self, taxon: Taxon) -> Taxon:
        return self[taxon.lineage[-2]] if taxon.rank_level < SPECIES_LEVEL else taxon

    def swap(self, old: Taxon, name: str, parent: Taxon | None = None) -> Taxon:
        """Retire a taxon and those below it in favour of new ones, and return its successor."""
        new = self.add(name, old.rank, old.rank_level, parent or self[old.lineage[-2]])
        for child in self.children(old):
            self.swap(child, child.name.replace(old.name, name), new)
        old.is_active = False
        for taxon in self:
            if taxon is old or taxon.successor_ids == (old.id,):
                taxon.successor_ids = (new.id,)
        return new
