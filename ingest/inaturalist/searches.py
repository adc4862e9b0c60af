"""A scope as iNaturalist's filters, and as SQL that applies the same filters to stored records."""

from datetime import datetime

from idtrail.database import literal
from idtrail.ingest.inaturalist.api import Located, joined
from idtrail.ingest.pulling.http import Params
from idtrail.ingest.pulling.scopes import Scope
from idtrail.store.kinds import OBSERVATIONS, TAXA
from idtrail.store.reading import newest


def observation_search(scope: Scope) -> Params:
    search: dict[str, str | int | float] = {"ident_taxon_id": joined(scope.taxon_ids)}
    if scope.area.place_id:
        search["place_id"] = scope.area.place_id
    if scope.area.is_drawn and scope.area.box:
        search |= dict(zip(("swlng", "swlat", "nelng", "nelat"), scope.area.box, strict=True))
    return search | in_years(scope.years)


def withdrawn_search(scope: Scope, predecessors: list[int]) -> Params:
    """Retired taxa keep their withdrawn identifications, and some current ones, which the other search misses."""
    search: dict[str, str | int] = {
        "taxon_id": joined([*scope.taxon_ids, *predecessors]),
        "without_observation_taxon_id": joined(scope.taxon_ids),
        "current": "any" if predecessors else "false",
    }
    if scope.area.place_id:
        search["place_id"] = scope.area.place_id
    return search | in_years(scope.years, "observed_")


def in_years(years: tuple[int, int] | None, prefix: str = "") -> dict[str, str]:
    return {f"{prefix}d1": f"{years[0]}-01-01", f"{prefix}d2": f"{years[1]}-12-31"} if years else {}


def changed_since(time: datetime) -> Params:
    # A time that iNaturalist cannot parse is ignored without a word, so this one has no "+" to escape.
    return {"updated_since": f"{time:%Y-%m-%dT%H:%M:%SZ}"}


def is_in_box(scope: Scope, record: Located) -> bool:
    """The search for identifications takes no bounding box, so it is applied here."""
    if not (scope.area.is_drawn and scope.area.box):
        return True
    west, south, east, north = scope.area.box
    latitude, longitude = map(float, (record.location or "nan,nan").split(","))
    return west <= longitude <= east and south <= latitude <= north


def predecessors_sql(scope: Scope) -> str:
    """Retired taxa whose one successor lies in a state."""
    return f"""
        with taxa as materialized (from {newest(TAXA)})
        select retired.taxon_id
        from taxa as retired
        left join taxa as successor on successor.taxon_id = retired.successor_ids[1]
        where not retired.is_active and len(retired.successor_ids) = 1
            and list_has_any(list_concat(retired.successor_ids, successor.ancestor_ids), [{joined(scope.taxon_ids)}])
        order by 1
    """


def study_identifications_sql(scope: Scope, versions: str) -> str:
    """The identifications of a study taxon on those of some stored observations that lie in the area and years."""
    area, tests = scope.area, ["true"]
    if area.place_id:
        country = literal(area.country) if area.country else "null"
        tests.append(
            f"coalesce(list_contains(place_ids, {area.place_id}), country_code = {country}, {not area.country})"
        )
    if area.box:
        west, south, east, north = area.box
        tests.append(f"longitude between {west} and {east} and latitude between {south} and {north}")
    if scope.years:
        tests.append(f"year(observed_on) between {scope.years[0]} and {scope.years[1]}")
    return f"""(
        select observation_id, i.*
        from (
            select observation_id, unnest(identifications) as i
            from {newest(OBSERVATIONS, versions)}
            where {" and ".join(tests)}
        )
        where not i.is_hidden and i.taxon_id in (
            select taxon_id from stored_taxa
            where list_has_any(list_concat([taxon_id], ancestor_ids, successor_ids), [{joined(scope.taxon_ids)}])
        )
    )"""
