"""What a service lists for one of our searches (a scope): its items, each with the observation that it calls for."""

from collections.abc import Collection, Iterable

import polars as pl

from idtrail.database import literal
from idtrail.ingest.pulling.mirror import Mirror
from idtrail.store.kinds import LISTINGS
from idtrail.store.reading import newest

_ITEM = {"item_id": pl.Int64, "observation_id": pl.Int64}


class Listing:
    """Read through SQL, as of the last checkpoint, since a target group can list tens of millions."""

    def __init__(self, mirror: Mirror, scope: str) -> None:
        self.scope = scope
        self._mirror = mirror
        self.history = newest(LISTINGS, f"(from stored_listings where scope = {literal(scope)})")
        self.sql = f"(select item_id, observation_id from {self.history} where is_listed)"

    def __len__(self) -> int:
        return int(self._mirror.query(f"select count(*) from {self.sql}").item())

    def observation_ids(self) -> set[int]:
        return set(self._mirror.query(f"select observation_id from {self.sql} where observation_id > 0").to_series())

    def erased_count(self) -> int:
        return int(self._mirror.query(f"select count(*) from {self.sql} where item_id < 0").item())

    def put(self, items: pl.DataFrame, *, is_listed: bool = True) -> None:
        self._mirror.keep(LISTINGS, items.with_columns(scope=pl.lit(self.scope), is_listed=is_listed))


class HeldListing(Listing):
    """Also held in memory, and so up to date between checkpoints."""

    def __init__(self, mirror: Mirror, scope: str) -> None:
        super().__init__(mirror, scope)
        self.items: dict[int, int | None] = dict(mirror.query(f"from {self.sql}").iter_rows())
        # Erased records are listed under sealed ids. They are opened in memory only, and sealed again when put.
        unseal = mirror.tombstones.unseal
        for sealed in [item for item in self.items if item < 0]:
            wanted = self.items.pop(sealed)
            self.items[unseal(sealed)] = wanted and unseal(wanted)

    def __len__(self) -> int:
        return len(self.items)

    def add(self, items: dict[int, int | None]) -> None:
        new = {item: wanted for item, wanted in items.items() if self.items.get(item, 0) != wanted}
        self.items |= new
        self.put(pl.DataFrame(list(new.items()), _ITEM, orient="row"))

    def remove(self, items: Iterable[int]) -> None:
        self.put(pl.DataFrame([(item, self.items.pop(item)) for item in items], _ITEM, orient="row"), is_listed=False)


def retire_other_scopes(mirror: Mirror, scopes: Collection[str]) -> None:
    """Unlist what only searches that the settings no longer ask for had listed. Nothing keeps those up to date."""
    others = f"(from stored_listings where scope not in ({', '.join(map(literal, scopes))}))"
    rows = mirror.query(f"select scope, item_id, observation_id from {newest(LISTINGS, others)} where is_listed")
    mirror.keep(LISTINGS, rows.with_columns(is_listed=False))
