"""A seeded simulated world whose truth is known."""

from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from idtrail.errors import InputError
from idtrail.sandbox import archives, geography
from idtrail.sandbox.changes import Changes, NothingToChangeError, Where
from idtrail.sandbox.checklists import COL_XR, Checklist
from idtrail.sandbox.geography import ELSEWHERE, Region
from idtrail.sandbox.index import Index
from idtrail.sandbox.occurrences import Occurrence
from idtrail.sandbox.species import TARGET_GROUP
from idtrail.sandbox.truth import truth_table


class World(Changes):
    """Observers, identifiers and surveyors in three regions, and what both services show of them."""

    target_group = TARGET_GROUP

    @property
    def species(self) -> list[str]:
        """The study's states, under today's names."""
        return sorted(self.taxonomy.today(taxon).name for taxon in self._study)

    @property
    def places(self) -> tuple[Region, ...]:
        return (*self.regions, ELSEWHERE)

    def truth(self) -> pl.DataFrame:
        """One row for each observation ever made."""
        return truth_table(self._ledger)

    def occupancy(self) -> pl.DataFrame:
        """One row for each survey site and species."""
        return self._survey.occupancy()

    def advance(
        self,
        days: float = 1,
        events: int = 50,
        region: Where = None,
        *,
        kinds: Collection[str] | None = None,
        export: bool = True,
    ) -> Counter[str]:
        """Spread random changes over `days`, and count them by kind. With `region`, no other changes."""
        mix = self._mix(self._region(region) if region else None)
        if unknown := set(kinds or ()) - set(mix):
            raise InputError(f"Cannot make the changes {sorted(unknown)} here; choose among {sorted(mix)}.")
        names = [name for name in mix if kinds is None or name in kinds]
        start, seconds = self.now, round(days * 86_400)
        done: Counter[str] = Counter()
        for number, name in enumerate(self._rng.choices(names, [mix[name][0] for name in names], k=events)):
            self.now = max(self.now, start + timedelta(seconds=seconds * number // events))
            with suppress(NothingToChangeError):
                mix[name][1]()
                done[name] += 1
        self.now = max(self.now, start + timedelta(seconds=seconds))
        if export:
            self.export_to_gbif()
        return done

    def observations(self) -> list[dict[str, Any]]:
        """Every surviving observation as version 1 of the API shows it, by id."""
        return [msgspec.json.decode(each.json) for _, each in sorted(self.index().observations.items())]

    def index(self) -> Index:
        return self._ledger.index()

    def occurrences(self) -> list[Occurrence]:
        return list(self._gbif.by_occurrence_id.values())

    def write_rainfall(self, path: Path | str) -> Path:
        geography.write_rainfall(Path(path))
        return Path(path)

    def write_api_json(self, path: Path | str) -> Path:
        """Write every surviving observation as one page of version 1 search results."""
        records = self.observations()
        page = {"total_results": len(records), "page": 1, "per_page": len(records), "results": records}
        Path(path).write_bytes(msgspec.json.encode(page))
        return Path(path)

    def write_dwca(self, path: Path | str) -> Path:
        """Write all that GBIF shows as a Darwin Core download."""
        checklist = Checklist(COL_XR, self.taxonomy)
        Path(path).write_bytes(archives.darwin_core(self.occurrences(), checklist, "0000000-simulated"))
        return Path(path)

    def _mix(self, region: Region | None) -> dict[str, tuple[float, Callable[[], object]]]:
        """Each kind of change, with its weight."""
        local: dict[str, tuple[float, Callable[..., object]]] = {
            "add_observation": (22, self.add_observation),
            "identify": (34, self.identify),
            "observer_identifies": (4, partial(self.identify, by_observer=True)),
            "withdraw": (5, self.withdraw),
            "hide_identification": (1, self.hide_identification),
            "delete_identification": (3, self.delete_identification),
            "delete_observation": (3, self.delete_observation),
            "move_out": (3, self.move),
            "obscure": (3, self.obscure),
            "relicense": (2, self.relicense),
            "silent_relicense": (2, partial(self.relicense, silent=True)),
            "flip_captive": (2, self.flip_captive),
            "silent_flip_captive": (2, partial(self.flip_captive, silent=True)),
            "late_arrival": (3, self.late_arrival),
            "reassign_gbif_id": (2, self.reassign_gbif_id),
            "add_target_records": (3, self.add_target_records),
            "remove_target_record": (2, self.remove_target_record),
        }
        mix: dict[str, tuple[float, Callable[[], object]]] = {
            name: (weight, partial(change, region=region)) for name, (weight, change) in local.items()
        }
        mix["move_in"] = (2, lambda: self.move(to=self._region(region), region=ELSEWHERE))
        if region is None:
            mix["move_between"] = (1, lambda: self.move(to=self._region(None)))
            mix["swap_taxon"] = (1, self.swap_taxon)
        return mix
